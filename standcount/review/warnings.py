"""Warnings about conditions that limit the reliability of a review."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, Sequence

import shapely

from standcount.review.analysis import Analysis
from standcount.review.units import Units, format_percent

_FAILURE_PHRASES = {
    "uncountable": "could not be counted",
    "no_pose": "had no valid position",
    "unreadable": "could not be read",
}
_NARROW_PLOT_M = 10
_MAX_OFF_ROW = 0.04


def collect_warnings(analysis: Analysis, units: Units) -> list[str]:
    return [
        *_check_flights(analysis, units),
        *_check_frames(analysis),
        *_check_coverage(analysis),
        *_check_field(analysis, units),
        *analysis.outline_warnings,
    ]


def _join_truncated(items: Sequence[str]) -> str:
    return "; ".join(items[:3]) + (f"; and {len(items) - 3} more" if len(items) > 3 else "")


def _check_flights(analysis: Analysis, units: Units) -> Iterator[str]:
    for error in analysis.flights.read_errors:
        yield f"Left out: {error}"
    for name, flight in analysis.flights.by_name.items():
        yield from (f"{name}: {warning}" for warning in flight.warnings)
        if not (flight.clean_end or flight.warnings):
            yield f"{name} did not end cleanly. All that reached its log is counted."
        if warning := (analysis.flights.details[name]["refinement"] or {}).get("warning"):
            yield f"{name}: {warning}"
        merge = analysis.flights.details[name].get("merge")
        if merge and merge["offset_m"] is None and merge["shared_m2"] >= 1:
            yield (
                f"{name} shares {units.format_area(merge['shared_m2'])} with another flight, but"
                " their plants could not be matched. GNSS alone placed the seam, so counts, rows"
                " and gaps along it may be off."
            )


def _check_frames(analysis: Analysis) -> Iterator[str]:
    frames = analysis.field.frames
    for status, phrase in _FAILURE_PHRASES.items():
        reasons = [frame.reason for frame in frames if frame.status == status]
        if reasons and (len(reasons) > 0.05 * len(frames) or analysis.stand is None):
            # Group the reasons that differ only in their numbers.
            templates = [re.sub(r"[\d.]+", "", reason) for reason in reasons]
            common = reasons[templates.index(Counter(templates).most_common(1)[0][0])].rstrip(".")
            yield f"{len(reasons):,} of {len(frames):,} frames {phrase}{common and ': '}{common}."
    # The first frame of a flight has no earlier frame to register against.
    placed = [
        frame
        for flight in analysis.flights.by_name.values()
        for frame in [record for record in flight.records if record.coverage][1:]
    ]
    unregistered_m2 = sum(frame.area_m2 for frame in placed if frame.registration == "telemetry")
    fraction = unregistered_m2 / max(sum(frame.area_m2 for frame in frames), 1e-9)
    if analysis.samples is None and fraction > 0.25:
        yield (
            f"{fraction:.0%} of the ground was placed by telemetry alone. Density holds there, but"
            " rows and gaps may break where frames meet."
        )


def _check_coverage(analysis: Analysis) -> Iterator[str]:
    if analysis.boundary is not None and analysis.samples is None:
        fraction = analysis.field.coverage.area / analysis.boundary.area
        if fraction < 0.95:
            yield f"Only {format_percent(fraction)} of the field was seen. The rest is unknown."
    if analysis.neighbour_names:
        yield f"Fields left out, as barely seen: {_join_truncated(analysis.neighbour_names)}."


def _check_field(analysis: Analysis, units: Units) -> Iterator[str]:
    if analysis.stand is None:
        return
    if analysis.boundary is not None and analysis.settings.boundary is None:
        yield "The ground between the plots is bare, so every figure is of the plots alone."
    off_row = analysis.rows.off_row_fraction if analysis.rows else 0
    if off_row > _MAX_OFF_ROW and "hand_counts" not in analysis.stand["corrections"]:
        yield (
            f"{off_row:.0%} of the crop plants stand in no row, and may be weeds taken for crop."
            " The interval allows for that, and --hand-counts corrects it."
        )
    if analysis.rows and analysis.spacing is None and analysis.hand_counts:
        yield "Gaps and spacing are withheld: the hand counts show too many missed or false plants."
    if analysis.settings.row_spacing_cm and analysis.scale is None:
        yield "No rows were found, so --row-spacing could not correct the scale."
    if analysis.hand_counts and (lines := analysis.hand_counts.skipped):
        yield f"Hand counts left out: {_join_truncated(lines)}."
    if analysis.invalid_names:
        yield f"Left out, with no valid outline: {_join_truncated(analysis.invalid_names)}."
    if analysis.plot_shift_m:
        east, north = (units.format_length(abs(metres)) for metres in analysis.plot_shift_m)
        yield (
            f"The map was moved {east} {'east' if analysis.plot_shift_m[0] >= 0 else 'west'} and"
            f" {north} {'north' if analysis.plot_shift_m[1] >= 0 else 'south'}, so that its rows"
            " fall in the plots. --shift replaces that."
        )
    elif analysis.plots is not None and analysis.may_be_offset:
        shapes = analysis.plots.shapes
        if (4 * shapely.area(shapes) / shapely.length(shapes)).min() < _NARROW_PLOT_M:
            yield (
                "Without RTK the map may lie a metre or so off the plots. Zoom in to check that"
                " rows fall in their plots, and correct it with --shift."
            )
