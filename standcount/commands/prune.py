from __future__ import annotations

import argparse
import dataclasses

from standcount.cli import CommandResult
from standcount.commands.options import parse_positive_float, parse_positive_int
from standcount.commands.training_options import add_training_flags, build_outcome, build_settings
from standcount.training.pruning.settings import FINE_TUNING, MEASURES, METHODS, PruneSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_flags(parser)
    parser.add_argument(
        "--from",
        "--model",
        dest="start_from",
        default="default",
        metavar="CHECKPOINT",
        help="a checkpoint or run directory (default: the shipped model)",
    )
    group = parser.add_argument_group("pruning")

    def add_flag(name: str, help_text: str, **options: object) -> None:
        group.add_argument(name, help=f"{help_text} (default: %(default)s)", **options)  # type: ignore[arg-type]

    add_flag("--method", "PAGCP, or ranking by batch-norm scale", choices=METHODS)
    add_flag("--ratio", "the minimum fraction to remove", type=parse_positive_float)
    add_flag("--measure", "what --ratio is a fraction of", choices=MEASURES)
    add_flag("--multiple", "layers keep a multiple of this many channels", type=parse_positive_int)
    add_flag(
        "--layer-tolerance", "PAGCP: loss increase for the first layer", type=parse_positive_float
    )
    add_flag(
        "--total-tolerance", "PAGCP: loss increase for a whole sweep", type=parse_positive_float
    )
    parser.set_defaults(**dataclasses.asdict(PruneSettings()), **FINE_TUNING)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.pruning.job import format_pruning_summary, prune_model

    values = {field.name: getattr(args, field.name) for field in dataclasses.fields(PruneSettings)}
    result = prune_model(args.data, args.out, build_settings(args), PruneSettings(**values))
    outcome = build_outcome(result)
    return outcome._replace(text=f"{format_pruning_summary(result)}\n{outcome.text}")
