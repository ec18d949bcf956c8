from __future__ import annotations

import argparse
import re
from pathlib import Path

from standcount.cli import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subjects = parser.add_subparsers(dest="subject", required=True, metavar="lens | mount")
    lens = subjects.add_parser("lens", help="from images of a chessboard or ChArUco board")
    lens.add_argument("images", nargs="+", type=Path, metavar="PATH", help="files or directories")
    lens.add_argument("--out", type=Path, required=True, metavar="FILE", help="OpenCV YAML")
    add_board = lens.add_mutually_exclusive_group().add_argument
    add_board(
        "--board", type=_parse_grid, metavar="9x6", help="chessboard inner corners (optional)"
    )
    add_board("--charuco", type=_parse_grid, metavar="7x5", help="a ChArUco board's squares")

    mount = subjects.add_parser("mount", help="angles and latency, from a flight with turns")
    mount.add_argument("flight", type=Path, metavar="FLIGHT", help="what `run` or `count` wrote")
    for add_flag in (lens.add_argument, mount.add_argument):
        add_flag("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def execute(args: argparse.Namespace) -> CommandResult:
    return _run_lens(args) if args.subject == "lens" else _run_mount(args)


def _run_lens(args: argparse.Namespace) -> CommandResult:
    from standcount.calibration.board import Board
    from standcount.calibration.lens import calibrate_lens, save_calibration

    result = calibrate_lens(args.images, Board(args.board, args.charuco))
    path = args.out / "camera.yaml" if args.out.is_dir() else args.out
    save_calibration(result, path)
    text = (
        f"Focal length {result.lens.focal_px:.1f} px (± {result.focal_uncertainty:.2%}),"
        f" reprojection error {result.reprojection_error_px:.2f} px,"
        f" from {len(result.views)} images.\nWrote {path}"
    )
    return CommandResult({**result.to_dict(), "out": str(path)}, text)


def _run_mount(args: argparse.Namespace) -> CommandResult:
    from standcount.calibration.mount import check_mount_estimate, format_mount_config
    from standcount.edge.flightlog import open_flight
    from standcount.review.refinement import refine_flight

    flight = open_flight(args.flight)
    refinement = refine_flight(flight.header, flight.records)
    check_mount_estimate(refinement)
    return CommandResult(refinement.to_dict(), format_mount_config(refinement))


def _parse_grid(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)
    if not match or not all(3 <= int(side) <= 40 for side in match.groups()):
        raise argparse.ArgumentTypeError(f"expected COLUMNSxROWS, each 3 to 40, got {text!r}")
    return int(match[1]), int(match[2])
