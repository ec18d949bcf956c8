"""Count hangs and crashes in the first multi-tile frame, each run in a new process."""

from __future__ import annotations

import argparse
import collections
import json
import subprocess
import sys

from standcount.edge.detection.settings import BACKENDS

_FIRST_FRAME_SCRIPT = """
import sys
import numpy as np
from standcount import Detector, DetectorSettings

with Detector(DetectorSettings(backend=sys.argv[1], threads=int(sys.argv[2]))) as detector:
    detector.detect(np.full((1024, 2304, 3), 110, np.uint8))  # two tiles of one shape
"""


def run_first_frame(backend: str, thread_count: int, timeout_s: float) -> str:
    """Return "completed", "failed" or "hung". A process is killed after `timeout_s`."""
    command = [sys.executable, "-c", _FIRST_FRAME_SCRIPT, backend, str(thread_count)]
    try:
        return "failed" if subprocess.run(command, timeout=timeout_s).returncode else "completed"
    except subprocess.TimeoutExpired:
        return "hung"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--backend", choices=BACKENDS, default="openvino")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each process")
    args = parser.parse_args()
    counts = collections.Counter(completed=0, failed=0, hung=0)
    counts.update(
        run_first_frame(args.backend, args.threads, args.timeout) for _ in range(args.runs)
    )
    print(json.dumps({"backend": args.backend, **counts}))
    return int(counts["completed"] != args.runs)


if __name__ == "__main__":
    sys.exit(main())
