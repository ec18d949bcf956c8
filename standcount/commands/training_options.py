"""The flags that `train`, `prune` and `distill` share."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from standcount.cli import CommandResult
from standcount.commands.options import add_gsd_flag, parse_positive_float, parse_positive_int
from standcount.training.settings import LOSSES, TrainSettings


def parse_fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be in [0, 1], got {text}")
    return float(text)


def parse_crop_px(text: str) -> int:
    if int(text) < 64 or int(text) % 32:
        raise argparse.ArgumentTypeError(f"must be a multiple of 32 and >= 64, got {text}")
    return int(text)


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="YOLO, PASCAL VOC or COCO labels")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    flag = parser.add_argument_group("training").add_argument
    flag("--minutes", type=parse_positive_float, help="how long to train (default: 10)")
    flag(
        "--steps", type=parse_positive_int, help="train this many steps instead; repeatable by seed"
    )
    add_gsd_flag(flag)
    flag("--resume", action="store_true", help="continue the run in DIR")
    flag("--seed", type=int)
    flag("--batch", type=parse_positive_int, help="crops per step (default: 16)")
    flag("--crop-px", type=parse_crop_px, help="side of a training crop (default: 192)")
    flag("--learning-rate", type=parse_positive_float)
    flag("--loss", choices=LOSSES, help="for centres (default: quality focal)")
    flag("--mosaic", type=parse_fraction, metavar="FRACTION", help="fraction of four-image crops")
    flag("--mixup", type=parse_fraction, metavar="FRACTION", help="fraction of blended crops")
    flag("--paper-augmentations", action="store_true", help="add equalisation and noise")
    flag("--threads", type=parse_positive_int, help="CPU threads (default: every core)")


def build_settings(args: argparse.Namespace) -> TrainSettings:
    names = [field.name for field in dataclasses.fields(TrainSettings)]
    values = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    return TrainSettings(**values)


def build_outcome(result: dict[str, Any]) -> CommandResult:
    from standcount.training.evaluation import format_metrics

    text = f"{format_metrics(result)}\nWrote {result['model']}"
    return CommandResult(result, text, not result["problems"])
