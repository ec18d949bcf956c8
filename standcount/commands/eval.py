from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    add_gsd_flag,
    build_detector_settings,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("data", type=Path, metavar="DATA", help="YOLO, PASCAL VOC or COCO labels")
    flag("--out", type=Path, metavar="DIR", help="write eval.json and three plots here")
    flag("--any-class", action="store_true", help="score plants regardless of class")
    add_gsd_flag(flag)
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.evaluation import format_metrics
    from standcount.training.evaluation_command import evaluate_dataset, write_evaluation

    inputs = build_detector_settings(args), args.data, args.any_class, args.gsd_cm
    metrics = write_evaluation(args.out, *inputs) if args.out else evaluate_dataset(*inputs)[0]
    lines = [format_metrics(metrics), *(f"Wrote {path}" for path in metrics.get("plots", ()))]
    if metrics["problems"]:
        lines.append(f"Problems in the data set: {len(metrics['problems'])}. The rest was scored.")
    return CommandResult(metrics, "\n".join(lines), not metrics["problems"])
