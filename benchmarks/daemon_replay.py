"""Replay a recording with `run --send`, and report what a separate pymavlink client receives.

RECORDING contains frames.csv, flight.tlog and camera.yaml. Other flags are passed to `run`.
"""

from __future__ import annotations

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from standcount.edge.mapping.plane import LocalPlane


def replay_recording(
    recording: Path, flags: list[str]
) -> tuple[dict[str, Any], list[tuple[float, Any]]]:
    """Return the command's JSON result, and each received message with its arrival time."""
    client = mavutil.mavlink_connection("udpin:127.0.0.1:0")
    parser, received = common.MAVLink(None), []
    files = {"camera": "frames.csv", "mavlink": "flight.tlog", "lens": "camera.yaml"}
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "standcount", "run", "--json", "--out", directory, *flags]
        command += [f"--{flag}={recording / name}" for flag, name in files.items()]
        command += ["--send", f"udpout:127.0.0.1:{client.port.getsockname()[1]}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
            while (is_readable := client.select(0.2)) or daemon.poll() is None:
                messages = parser.parse_buffer(client.recv(4096)) if is_readable else None
                received += [(time.monotonic(), message) for message in messages or []]
            return json.loads(daemon.communicate()[0]), received


def measure_geotag_errors_m(recording: Path, geotags: list[Any]) -> list[float]:
    """Return each geotag's distance from the position in the log, as pymavlink parses it."""
    log, fixes = mavutil.mavlink_connection(str(recording / "flight.tlog")), []
    while (fix := log.recv_match(type="GLOBAL_POSITION_INT")) is not None:
        fixes.append((fix._timestamp, fix.lat / 1e7, fix.lon / 1e7))
    times, lats, lons = np.transpose(fixes)
    with (recording / "frames.csv").open() as table:
        capture_times = {row["image"]: float(row["unix_time"]) for row in csv.DictReader(table)}
    plane = LocalPlane(lats[0], lons[0])
    track = plane.to_points(lats, lons)
    return [
        abs(
            plane.to_points(tag.lat / 1e7, tag.lon / 1e7)
            - np.interp(capture_times[tag.file_url], times, track)
        )
        for tag in geotags
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    args, flags = parser.parse_known_args()
    result, received = replay_recording(args.recording, flags)
    values = {m.name: m.value for _, m in received if m.get_type() == "NAMED_VALUE_FLOAT"}
    geotags = [
        m for _, m in received if m.get_type() == "CAMERA_IMAGE_CAPTURED" and m.capture_result
    ]
    metrics = {
        **{key: result[key] for key in ("frames", "by_status", "plants", "area_m2")},
        "total_received": values["PLANTS"],
        "geotags_received": len(geotags),
        "furthest_off_track_m": round(max(measure_geotag_errors_m(args.recording, geotags)), 2),
        "mean_bytes_s": round(
            sum(len(m.get_msgbuf()) for _, m in received) / (received[-1][0] - received[0][0] + 1)
        ),
        "peak_memory_mb": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1.024e-3),
    }
    print(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main()
