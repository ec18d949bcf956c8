from __future__ import annotations

import argparse

from standcount.cli import CommandResult
from standcount.commands.options import parse_positive_float
from standcount.commands.training_options import add_training_flags, build_outcome, build_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_flags(parser)
    initial_weights = parser.add_mutually_exclusive_group()
    initial_weights.add_argument("--preset", help="the architecture (default: lean)")
    initial_weights.add_argument(
        "--from", dest="start_from", metavar="CHECKPOINT", help="adapt a checkpoint, or 'default'"
    )
    parser.add_argument(
        "--width", type=parse_positive_float, help="multiplies the preset's channels"
    )


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.run import train

    return build_outcome(train(args.data, args.out, build_settings(args)))
