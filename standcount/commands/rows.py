"""`standcount rows`: the weeder's navigation line, one result per frame."""

from __future__ import annotations

import argparse
import dataclasses
import json
import logging
from contextlib import ExitStack, closing
from pathlib import Path

from standcount.commands.options import add_detector_flags, build_detector_settings
from standcount.edge.errors import StandcountError
from standcount.edge.rows.settings import FITS, POINTS, GuidanceSettings

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SRC", help="an image, directory, video, frames.csv or camera")
    add("--overlay", type=Path, metavar="DIR", help="write images or video with lines here")
    add("--config", type=Path, metavar="FILE", help="the daemon's config; flags override it")
    add = parser.add_argument_group("camera (without these, estimated from the image)").add_argument
    add("--lens", metavar="FILE", help="from `calibrate lens`")
    add("--fov", dest="fov_deg", type=float, help="field of view across, if there is no lens file")
    add("--height", dest="height_m", type=float, help="of the lens above the ground")
    add("--pitch", dest="pitch_deg", type=float, help="below the horizon; 90 is straight down")
    add("--row-spacing", dest="row_spacing_cm", type=float, help="between neighbouring rows")
    add("--tool-offset", dest="tool_offset_cm", type=float, help="right of the camera")
    add = parser.add_argument_group("fitting").add_argument
    add("--points", choices=POINTS, help="what rows are fitted to (default: auto)")
    add("--fit", choices=FITS, help="default: robust")
    add("--min-confidence", type=float, help="below it there is no line (default: 0.5)")
    add("--curve-warning", dest="curve_warning_deg", type=float, help="default: 5")
    add("--smoothing", dest="smoothing_s", type=float, help="for video (default: 0.15)")
    add_detector_flags(parser)


def execute(args: argparse.Namespace) -> None:
    from standcount.edge.config import load_config
    from standcount.edge.detection.detector import Detector
    from standcount.edge.rows.job import follow_rows
    from standcount.edge.rows.overlay import format_guidance

    names = [field.name for field in dataclasses.fields(GuidanceSettings)]
    config = load_config(args.config).with_values("lens", file=args.lens)
    settings = config.with_values(
        "guidance", **{name: vars(args).get(name) for name in names}
    ).guidance
    error_count = 0
    with ExitStack() as stack:
        detector = None
        if settings.points != "vegetation":
            detector = stack.enter_context(
                closing(Detector(build_detector_settings(args, config.detector)))
            )
        results = follow_rows(
            args.source, detector, settings, config.open_lens, config.camera, args.overlay
        )
        for guidance, error in stack.enter_context(closing(results)):
            record = guidance.to_dict()
            if error:
                log.warning("%s", error)
                record["error"], error_count = str(error), error_count + 1
            text = f"{guidance.image or 'no image'}: {format_guidance(guidance)}"
            print(json.dumps(record) if args.json else text, flush=True)
    if error_count:
        cause = f"{error_count} image(s) could not be read"
        raise StandcountError(args.source, cause, "See the warnings above.")
