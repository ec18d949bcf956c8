"""Renders the report. Jinja escapes every name, and the content policy blocks requests."""

from __future__ import annotations

import datetime
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from standcount.edge.model import is_weed
from standcount.review.agronomy.zones import REPLANT_CLASSES, WEED_CLASSES
from standcount.review.analysis import Analysis
from standcount.review.headline_metrics import build_headline_metrics
from standcount.review.prescription_text import describe_prescription
from standcount.review.report.chart_data import build_chart_data
from standcount.review.report.map_data import build_map_data
from standcount.review.report.snapshots import build_snapshots, format_class_colours
from standcount.review.units import Units, format_percent

_PACKAGE_DIRECTORY = Path(__file__).parent
_THRESHOLD_KEYS = ("replant_below_per_ha", "keep_above_per_ha")
_REPLANT_COLOURS = ("#4c9f70", "#f2c14e", "#d1495b")
_WEED_COLOURS = ("#8fc79b", "#4f94cd", "#f2c14e", "#d1495b")  # green, blue, yellow and red


def write_report(path: Path, analysis: Analysis, summary: dict[str, Any]) -> None:
    units, classes = Units(analysis.settings.units == "us"), analysis.field.classes
    data = {
        "map": build_map_data(analysis),
        "charts": build_chart_data(analysis, units),
        "units": {
            "area": units.area_unit,
            "length": units.length_unit,
            "haPerArea": units.ha_per_unit,
            "metresPerLength": units.metres_per_unit,
        },
        "classes": [{"name": name, "weed": is_weed(name)} for name in classes],
        "replant": {"names": REPLANT_CLASSES, "colours": _REPLANT_COLOURS},
        "weeds": {"names": WEED_CLASSES, "colours": _WEED_COLOURS},
        "thresholds": [summary["advice"].get(key) for key in _THRESHOLD_KEYS],
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(format_number=_format_number, format_percent=format_percent)
    page = templates.get_template("report.html").render(
        **{**summary, "rows": summary["rows"] if analysis.spacing else None},
        has_rows=analysis.rows is not None,
        data=data,
        describe_prescription=describe_prescription,
        units=units,
        has_boundary=analysis.boundary is not None,
        class_counts=analysis.field.count_by_class(),
        flight_date=_format_flight_date(analysis),
        headline_metrics=build_headline_metrics(summary, units),
        snapshots=build_snapshots(analysis),
        legend=list(zip(classes, format_class_colours(classes))),
        plotly=get_plotlyjs(),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _format_number(value: float | None, spec: str = ",.0f") -> str:
    return "–" if value is None else format(value, spec)


def _format_flight_date(analysis: Analysis) -> str | None:
    """Return the local date of the first frame, estimating the time zone from the longitude."""
    first = min(analysis.field.unix_times, default=None)
    if first is None:
        return None
    local_time = first + 240 * analysis.field.plane.lon
    day = datetime.datetime.fromtimestamp(local_time, datetime.timezone.utc)
    return f"{day.day} {day:%B %Y}"
