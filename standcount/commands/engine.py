from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.export import add_calibration_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source = parser.add_mutually_exclusive_group().add_argument
    add_source("source", nargs="?", metavar="MODEL", help="ONNX model (default: the shipped one)")
    add_source("--model", metavar="FILE", help="the same as MODEL")
    add_source("--config", metavar="FILE", help="take the model from this config")
    add_flag = parser.add_argument
    add_flag(
        "--precision",
        type=str.lower,
        choices=("auto", "fp32", "fp16", "int8"),
        default="auto",
        help="default: the faster of FP16 and INT8 that counts as onnxruntime does",
    )
    add_flag("--rebuild", action="store_true", help="build even if the engine is cached")
    add_calibration_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.edge.config import load_config
    from standcount.edge.model import SHIPPED_MODEL
    from standcount.export.engine import ensure_engine, format_engine_report

    model = args.source or args.model or load_config(args.config).detector.model or SHIPPED_MODEL
    report = ensure_engine(Path(model), args.precision, args.calibration, args.gsd, args.rebuild)
    return CommandResult(report, format_engine_report(report))
