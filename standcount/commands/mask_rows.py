"""`standcount mask-rows`: a data set with the crop rows masked, for labelling weeds."""

from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    build_detector_settings,
    parse_positive_float,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("data", type=Path, metavar="DATA", help="a labelled data set, or nadir images")
    flag("--out", type=Path, required=True, metavar="DIR", help="a new directory")
    flag(
        "--masked-share",
        type=parse_positive_float,
        default=0.7,
        help="of the training images (0.7)",
    )
    flag("--seed", type=int, default=0, help="chooses which images are masked")
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.row_masking import mask_rows

    report = mask_rows(
        args.data, args.out, build_detector_settings(args), args.masked_share, abs(args.seed)
    )
    summary = "Wrote {original} original, {masked} masked and {val} validation images to {out}"
    before, after = report["before"], report["after"]
    lines = [
        summary.format(**report),
        f"Training {report['counted_from']}, before and after:",
        *(f"  {name}: {count} -> {after[name]}" for name, count in before.items()),
        *(f"Left out: {error}" for error in report["problems"]),
    ]
    return CommandResult(
        report, "\n".join(lines), ok=report["masked"] > 0 and not report["problems"]
    )
