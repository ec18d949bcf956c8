"""Time every interface, including start-up, on a small input and on one ten times as large."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks import peers
from benchmarks.common import CommandCost, time_command
from benchmarks.interface_inputs import SCALES, write_inputs
from standcount.bench import describe_computer

_REPLAY_FLAGS = "--camera {0}/frames.csv --mavlink {0}/flight.tlog --lens {0}/camera.yaml"
_RUN_COMMAND = "run --out {out} " + _REPLAY_FLAGS.format("{inputs}/recording")
COMMANDS = {
    "run, replayed": _RUN_COMMAND,
    "run, at the recorded pace": _RUN_COMMAND + " --realtime",
    "count, images": "count {inputs}/images --out {out}",
    "count, video": "count {inputs}/video.mp4 --out {out}",
    "count, orthomosaic": "count {inputs}/ortho.tif --out {out}",
    "review": "review {inputs}/flight --out {out}",
    "rows": "rows {inputs}/rows --json",
    "train": "train {inputs}/labelled --out {out} --steps {steps}",
    "export, INT8": "export --precision int8 --calibration {inputs}/labelled/images --out {out}",
}
_API_SCRIPT = """
import pathlib, sys
from standcount import Detector, read_image
with Detector() as detector:
    for path in pathlib.Path(sys.argv[1]).iterdir():
        detector.detect(read_image(path))
"""


def time_standcount(template: str, **values: object) -> CommandCost:
    with tempfile.TemporaryDirectory() as directory:
        arguments = [token.format(out=directory, **values) for token in template.split()]
        return time_command("-m", "standcount", *arguments)


def time_start_up(root: Path) -> dict[str, float]:
    variants = {
        "import numpy": lambda: time_command("-c", "import numpy"),
        "--help": lambda: time_standcount("--help"),
        "count": lambda: time_standcount("count {root}/small.jpg --out {out}", root=root),
    }
    rounds = [
        {name: run_variant().seconds for name, run_variant in variants.items()} for _ in range(7)
    ]
    return {
        name: round(statistics.median(timings[name] for timings in rounds), 3) for name in variants
    }


def print_row(name: str, small: CommandCost, large: CommandCost) -> None:
    seconds = f"{small.seconds:.2f} | {large.seconds:.2f} | {large.seconds / small.seconds:.1f}"
    print(f"| {name} | {seconds} | {small.peak_mb} | {large.peak_mb} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the first run writes the inputs here")
    parser.add_argument("--peers", nargs=3, type=Path, metavar=("DATA", "PYTHON", "WEIGHTS"))
    parser.add_argument("--model", nargs="+", default=[], help="Standcount models trained on DATA")
    args = parser.parse_args()
    if not (args.directory / "ready").exists():
        write_inputs(args.directory)
    print(json.dumps(describe_computer()), json.dumps(time_start_up(args.directory)), sep="\n")
    print("| Interface | Small, s | Large, s | Ratio | Small, MB | Large, MB |")
    inputs = {scale: args.directory / str(scale) for scale in SCALES}
    for name, command in COMMANDS.items():
        print_row(name, *(time_standcount(command, inputs=inputs[n], steps=30 * n) for n in SCALES))
    print_row(
        "Python API", *(time_command("-c", _API_SCRIPT, inputs[n] / "images") for n in SCALES)
    )
    if args.peers:
        peers.compare_with_peers(*args.peers, args.model)


if __name__ == "__main__":
    main()
