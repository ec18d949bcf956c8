from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import add_detector_flags, build_detector_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    out_help = "the output directory for the flight and its report (default: demo-out)"
    parser.add_argument("--out", type=Path, default=Path("demo-out"), metavar="DIR", help=out_help)
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.demo import format_result, run_demo

    result = run_demo(args.out, build_detector_settings(args))
    is_ok = result["area_m2"] > 0 and not result["log_errors"]
    return CommandResult(result, format_result(result), ok=is_ok)
