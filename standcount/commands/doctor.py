from __future__ import annotations

import argparse
import dataclasses
import functools
import logging
from pathlib import Path

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    build_detector_settings,
    parse_positive_float,
)

SERVICE_CONFIG = Path("/etc/standcount/standcount.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("--config", metavar="FILE", help=f"default: {SERVICE_CONFIG}, if it exists")
    add_flag("--camera", metavar="SRC", help="as for run")
    add_flag("--mavlink", metavar="LINK", help="as for run")
    add_flag("--lens", metavar="FILE", help="as for run")
    add_flag("--out", metavar="DIR", help="as for run")
    add_number_flag = functools.partial(add_flag, type=parse_positive_float, metavar="N")
    add_number_flag("--height", help="planned metres above the crop (default: the model's best)")
    add_number_flag("--speed", default=5.0, help="planned metres a second (default: 5)")
    add_number_flag("--wait", default=5.0, help="seconds to wait for a fix (default: 5)")
    add_mode = functools.partial(parser.add_mutually_exclusive_group().add_argument, type=Path)
    add_mode(
        "--bundle",
        metavar="FILE",
        help="also write a diagnostic ZIP archive; it holds positions, images and the model",
    )
    add_mode("--replay", metavar="FILE", help="repeat a bundle's checks on its recorded inputs")
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.edge.config import load_config
    from standcount.edge.doctor import format_report, run_checks

    if args.replay:
        return _replay_bundle(args.replay)
    path = args.config or (SERVICE_CONFIG if SERVICE_CONFIG.is_file() else None)
    if path and not args.config:
        logging.getLogger(__name__).info("Checking %s", path)
    config = (
        load_config(path)
        .with_values("camera", source=args.camera)
        .with_values("link", mavlink=args.mavlink)
        .with_values("lens", file=args.lens)
        .with_values("log", out=args.out)
    )
    config = dataclasses.replace(config, detector=build_detector_settings(args, config.detector))
    if args.bundle is None:
        report = run_checks(config, args.height, args.speed, args.wait)
        return CommandResult(report, format_report(report), ok=report["ok"])
    from standcount.diagnostics.collection import collect_bundle
    from standcount.edge.doctor.bundle import NOTICE

    report = collect_bundle(args.bundle, config, args.height, args.speed, args.wait)
    text = f"{format_report(report)}\nWrote {args.bundle}. {NOTICE}"
    data = {**report, "bundle": str(args.bundle), "notice": NOTICE}
    return CommandResult(data, text, ok=report["ok"])


def _replay_bundle(path: Path) -> CommandResult:
    from standcount.diagnostics.replay import replay_bundle
    from standcount.edge.doctor import format_checks

    report = replay_bundle(path)
    verdict = "No check fails" if report["ok"] else "A check fails"
    text = f"{format_checks(report)}\n{verdict} here that did not fail on the aircraft."
    return CommandResult(report, text, ok=report["ok"])
