from __future__ import annotations

import argparse

from standcount.cli import CommandResult
from standcount.commands import train
from standcount.commands.options import parse_positive_float
from standcount.commands.training_options import build_outcome, build_settings, parse_fraction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    train.add_arguments(parser)  # they describe the student
    flag = parser.add_argument_group("distillation").add_argument
    flag("--teacher", required=True, metavar="CHECKPOINT", help="or a run directory")
    flag("--temperature", type=parse_positive_float, default=2.0, help="default: %(default)s")
    flag("--alpha", type=parse_fraction, default=0.5, help="soft loss weight (default: 0.5)")


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.distillation import distill_model

    settings = build_settings(args)
    result = distill_model(
        args.data, args.out, args.teacher, settings, args.temperature, args.alpha
    )
    return build_outcome(result)
