from __future__ import annotations

import argparse
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import add_gsd_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("paths", nargs="+", type=Path, metavar="PATH", help="images, or directories of them")
    flag("--out", type=Path, required=True, metavar="DIR")
    flag(
        "--model",
        default="default",
        metavar="FILE",
        help="a checkpoint, a run directory or its model.onnx (default: the shipped model)",
    )
    flag(
        "--layer",
        choices=("fine", "middle", "coarse", "neck", "head"),
        default="neck",
        help="the backbone at stride 8, 16 or 32, or a later layer (default: neck)",
    )
    flag("--class", dest="class_name", metavar="NAME", help="explain only plants of this class")
    flag("--pooled", action="store_true", help="average the gradients over the whole image")
    add_gsd_flag(flag)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.training.explanation import explain_images

    result = explain_images(
        args.paths, args.out, args.model, args.layer, args.class_name, args.gsd_cm, args.pooled
    )
    lines = [
        f"Wrote {overlay['picture']}" + " (blank: no positive activation)" * overlay["blank"]
        for overlay in result["pictures"]
    ]
    lines += [f"Left out: {error}" for error in result["problems"]]
    return CommandResult(result, "\n".join(lines), not result["problems"])
