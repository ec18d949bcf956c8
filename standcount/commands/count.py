from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from standcount.cli import CommandResult
from standcount.commands.options import (
    add_detector_flags,
    build_detector_settings,
    parse_positive_float,
)

if TYPE_CHECKING:
    from standcount.ingest.result import CountResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag(
        "paths", nargs="+", type=Path, metavar="PATH", help="images, video, mosaics or directories"
    )
    flag("--out", type=Path, required=True, metavar="DIR", help="earlier results are kept in it")
    flag("--annotate", action="store_true", help="also draw the detections on each image")
    flag("--labels", action="store_true", help="also write them as labels to correct in CVAT")
    flag("--scheduler", metavar="ADDRESS", help="run inference on this Dask cluster")

    flag = parser.add_argument_group("scale and position").add_argument
    flag(
        "--gsd",
        type=parse_positive_float,
        metavar="CM",
        help="ground sample distance, cm per pixel",
    )
    flag("--height", type=parse_positive_float, metavar="M", help="camera height above the ground")
    flag("--lens", type=Path, metavar="FILE", help="OpenCV YAML (default: the photos' tags)")
    flag("--config", type=Path, metavar="FILE", help="the daemon's TOML config")
    flag("--separate", action="store_true", help="no two images show one plant: do not map them")

    flag = parser.add_argument_group("photos or video with an autopilot's log").add_argument
    flag(
        "--log",
        "--mavlink",
        type=Path,
        metavar="FILE",
        help=".tlog, .bin, .ulg, DJI .srt or a table of geotags",
    )
    flag("--start", type=float, metavar="S", help="the first image's seconds into the log")
    flag("--time-offset", type=float, metavar="S", help="the log's clock minus the camera's")
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> CommandResult:
    from standcount.counting import CountSettings, count

    config_detector = None
    if args.config:
        from standcount.edge.config import load_config

        config_detector = load_config(args.config).detector
    settings = CountSettings(
        detector=build_detector_settings(args, config_detector),
        gsd_cm=args.gsd,
        height_m=args.height,
        lens=args.lens,
        config=args.config,
        log=args.log,
        start_s=args.start,
        time_offset_s=args.time_offset,
        separate=args.separate,
        annotate=args.annotate,
        labels=args.labels,
        scheduler=args.scheduler,
    )
    result = count(args.paths, args.out, settings)
    return CommandResult(result.to_dict(), _format_result(result), ok=not result.problems)


def _format_result(result: CountResult) -> str:
    lines = [_format_total(vars(result))]
    sources = [part for part in result.parts if part["source"] not in ("unreadable", "omitted")]
    if len(sources) > 1:
        lines += [f"  {source['name']}: {_format_total(source)}" for source in sources]
    lines += result.notes
    if result.problems:
        lines.append(f"Problems, named above: {len(result.problems):,}")
    if result.written:
        lines.append(f"Results: {result.out}")
    lines += [
        f"Next: standcount review {shlex.quote(str(result.out / source['flight']))} --out REPORT"
        for source in result.parts
        if source["flight"] and source["plants"] is not None
    ]
    return "\n".join(lines)


def _format_total(values: dict[str, Any]) -> str:
    plants, by_class, area_m2 = values["plants"], values["by_class"], values["area_m2"]
    if plants is None:
        return "No plant count."
    classes = ", ".join(f"{count:,} {name}" for name, count in by_class.items() if count)
    area = f" on {area_m2:,.1f} m2" if area_m2 else ""
    return f"{plants:,} plants{area}" + (f" ({classes})" if classes else "")
