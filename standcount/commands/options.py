"""Flags and flag types that several commands share."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import math
from typing import Callable

from standcount.edge.detection.settings import BACKENDS, SUPPRESSIONS, DetectorSettings


def parse_positive_float(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, got {text}")


def parse_positive_int(text: str) -> int:
    with contextlib.suppress(ValueError):
        if int(text) > 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"expected a positive integer, got {text}")


def add_gsd_flag(add_flag: Callable[..., object]) -> None:
    help_text = "the images' cm per pixel"
    add_flag("--gsd", dest="gsd_cm", type=parse_positive_float, metavar="CM", help=help_text)


def add_detector_flags(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument_group("detector").add_argument
    add_flag("--model", metavar="FILE", help="an ONNX model (default: the shipped one)")
    add_flag("--backend", choices=BACKENDS, help="default: the fastest available")
    add_flag("--crop", help="what was sown: soybean, maize, or maize+soybean for strips")
    add_flag(
        "--threshold", type=parse_positive_float, help="replaces the model's counting thresholds"
    )
    add_flag("--suppression", choices=SUPPRESSIONS, help="for duplicate boxes (default: soft)")
    add_flag(
        "--threads", type=parse_positive_int, help="CPU threads for inference (default: every core)"
    )


def build_detector_settings(
    args: argparse.Namespace, base: DetectorSettings | None = None
) -> DetectorSettings:
    """Return `base` (from a config file), overridden by the flags that are set in `args`."""
    flags = {
        field.name: getattr(args, field.name) for field in dataclasses.fields(DetectorSettings)
    }
    overrides = {name: value for name, value in flags.items() if value is not None}
    return dataclasses.replace(base or DetectorSettings(), **overrides)
