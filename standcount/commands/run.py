from __future__ import annotations

import argparse
import dataclasses

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    build_detector_settings,
    parse_positive_float,
)
from standcount.edge.daemon.settings import START_MODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--config", metavar="FILE", help="a TOML config; flags replace its values")
    flag(
        "--camera",
        metavar="SRC",
        help="aravis:, gentl:, /dev/videoN, a GStreamer pipeline, a video or a frames.csv",
    )
    flag(
        "--mavlink",
        metavar="LINK",
        help="the autopilot: /dev/ttyTHS0,921600, udpin:HOST:PORT, udpout:HOST:PORT, "
        "tcp:HOST:PORT, or a recorded .tlog",
    )
    flag("--lens", metavar="FILE", help="an OpenCV calibration file")
    flag("--out", metavar="DIR", help="each flight gets a new directory here (default: flights)")
    flag(
        "--send",
        metavar="LINK",
        help="also send the reports here, such as udpout:HOST:PORT, under a separate system id",
    )
    flag("--realtime", action="store_true", help="replay a recording at its recorded pace")
    flag("--start", choices=START_MODES, help="what begins a flight (default: armed)")
    flag("--guidance", action="store_const", const=True, help="report crop rows, not counts")
    flag(
        "--video-start",
        type=parse_positive_float,
        metavar="UNIX_TIME",
        help="the time of a video's first frame, on the clock of the tlog's records",
    )
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.edge.config import load_config
    from standcount.edge.daemon.totals import format_totals
    from standcount.flying import fly

    config = (
        load_config(args.config)
        .with_values("camera", source=args.camera, video_start_time=args.video_start)
        .with_values("link", mavlink=args.mavlink, send=args.send)
        .with_values("lens", file=args.lens)
        .with_values("log", out=args.out)
        .with_values("flight", start=args.start)
        .with_values("guidance", enabled=args.guidance)
    )
    config = dataclasses.replace(config, detector=build_detector_settings(args, config.detector))
    result = fly(config, args.realtime)
    return CommandResult(result, format_totals(result), ok=not result["log_errors"])
