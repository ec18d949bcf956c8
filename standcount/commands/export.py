from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import parse_positive_float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source = parser.add_mutually_exclusive_group().add_argument
    add_source(
        "source",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="a checkpoint, a training directory or an fp32 model (default: the shipped model)",
    )
    add_source("--model", type=Path, metavar="FILE", help="the same as MODEL")
    add_flag = parser.add_argument
    add_flag("--precision", type=str.lower, choices=("fp32", "fp16", "int8"), default="fp32")
    add_flag("--out", type=Path, help="file or directory (default: beside MODEL)")
    add_calibration_flags(parser)


def add_calibration_flags(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="images or a data set, to calibrate INT8 on and to measure the change",
    )
    add_flag(
        "--gsd", type=parse_positive_float, metavar="CM", help="their ground resolution in cm/px"
    )


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.export.models import export_model, format_export_report

    source = args.source or args.model
    report = export_model(source, args.precision, args.out, args.calibration, args.gsd)
    return CommandResult(report, format_export_report(report))
