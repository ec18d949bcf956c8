"""Checks the premises of replanting advice. Advice is withheld if one is doubtful."""

from __future__ import annotations

from typing import Iterator

from standcount.edge.model import is_weed
from standcount.review.agronomy.thresholds import list_sown_crops
from standcount.review.analysis import Analysis
from standcount.review.units import Units, format_percent

MIN_REPLANT_M2 = 4000  # an acre
_MIN_THIN_FRACTION = 0.01
_MAX_EMERGENCE = 1.05
_MIN_SAMPLE_SPAN = 0.3  # as a fraction of the boundary
_MAX_UNCOUNTABLE = 0.5  # as a fraction of the frames that the detector judged


def find_doubts(analysis: Analysis, decision: str, units: Units) -> Iterator[str]:
    """Yield the cause and remedy of each doubt about `decision`."""
    stand, field, boundary = analysis.stand or {}, analysis.field, analysis.boundary
    if (stand["emergence"] or 0) > _MAX_EMERGENCE:
        yield (
            f"There are more plants than seeds ({stand['emergence']:.0%}). Check the seeding rate"
            " and its unit; --row-spacing corrects the scale, and --hand-counts the count."
        )
    if decision != "replant":  # more bare ground cannot overturn that decision
        yield from _check_bare_ground(analysis, units)
    if analysis.samples is not None and boundary is not None:
        fraction = field.coverage.convex_hull.intersection(boundary).area / boundary.area
        if fraction < _MIN_SAMPLE_SPAN:
            yield (
                f"The samples span only {format_percent(fraction)} of the field."
                " Spread them over all of it."
            )
    # Frames are declined for closed rows or dense weeds, so the rest is no random sample.
    statuses = [str(frame.status) for frame in field.frames]
    declined, counted = statuses.count("uncountable"), statuses.count("counted")
    if declined > _MAX_UNCOUNTABLE * (declined + counted):
        yield (
            f"{declined:,} of {declined + counted:,} frames could not be counted, and the rest"
            " may not be typical of the field. Fly again, or count on foot."
        )
    # A full stand of maize that is classified as soybean looks like a failure.
    if decision != "keep" and is_crop_inferred(analysis):
        yield (
            f"The model took the crop for {' and '.join(list_sown_crops(field, None))}, and the"
            " thresholds depend on that. For replanting advice, give --crop."
        )


def _check_bare_ground(analysis: Analysis, units: Units) -> Iterator[str]:
    stand, zones = analysis.stand or {}, analysis.zones
    if extended := stand["with_bare_ground"]:
        bare_m2, low, high = (
            extended["area_m2"] - stand["area_m2"],
            extended["plants_per_ha"],
            stand["plants_per_ha"],
        )
    elif zones is not None and analysis.boundary is None and analysis.rows is None:
        # Without rows, nothing shows where the sown ground ends.
        bare, low = zones.bare_mask, stand["plants_per_ha"]
        bare_m2 = zones.covered_m2[bare].sum()
        plant_fraction = zones.crop_counts[~bare].sum() / max(stand["crop_plants"], 1)
        high = low * plant_fraction * zones.covered_m2.sum() / zones.covered_m2[~bare].sum()
    else:
        return
    if is_significant_area(bare_m2, stand["area_m2"]):
        yield (
            f"{units.format_area(bare_m2)} of bare ground may be failed crop, or never sown. The"
            f" stand is {units.format_density(low)} plants/{units.area_unit} with it and"
            f" {units.format_density(high)} without. Give --boundary."
        )


def is_significant_area(area_m2: float, field_m2: float) -> bool:
    """Return whether thin ground of `area_m2` changes the advice for a field of `field_m2`."""
    return area_m2 >= min(_MIN_THIN_FRACTION * field_m2, MIN_REPLANT_M2)


def is_crop_inferred(analysis: Analysis) -> bool:
    """Return whether the thresholds rest on the model's choice between crop classes."""
    settings = analysis.settings
    is_given = analysis.crop or settings.replant_below_per_ha or settings.yield_table
    return not is_given and sum(not is_weed(name) for name in analysis.field.classes) > 1
