from __future__ import annotations

import argparse
import re
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    build_detector_settings,
    parse_positive_float,
    parse_positive_int,
)

_MAX_SIDE_PX = 15_000


def parse_frame_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d+)\s*[x×*,]\s*(\d+)\s*", text, re.IGNORECASE)
    if not sides or not all(32 <= int(side) <= _MAX_SIDE_PX for side in sides.groups()):
        raise argparse.ArgumentTypeError(f"give WIDTHxHEIGHT, each from 32 to {_MAX_SIDE_PX}")
    return int(sides[1]), int(sides[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("paths", nargs="*", type=Path, metavar="PATH", help="images (default: a synthetic field)")
    flag(
        "--size",
        type=parse_frame_size,
        default=(3072, 2048),
        metavar="WxH",
        help="of the synthetic field",
    )
    flag("--frames", type=parse_positive_int, default=100, help="frames to time (default: 100)")
    flag(
        "--gsd",
        type=parse_positive_float,
        metavar="CM",
        help="ground sample distance, cm per pixel",
    )
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.bench import benchmark_detector, format_result, load_images

    images = load_images(args.paths, args.size)
    result = benchmark_detector(build_detector_settings(args), images, args.frames, args.gsd)
    return CommandResult(result, format_result(result))
