"""The settings of a review. The command line imports this module, so it has no heavy imports."""

from __future__ import annotations

import datetime
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from standcount.edge.errors import StandcountError, check_type, convert_path
from standcount.review.units import PLAUSIBLE_PER_HA, VOLUME_UNITS, Rates

_RANGES = {
    "row_spacing_cm": (5, 500),
    "gap_cm": (2, 10_000),
    "zone_m": (0.5, 1000),
    "seeding_rate_per_ha": PLAUSIBLE_PER_HA,
    "replant_below_per_ha": PLAUSIBLE_PER_HA,
    "keep_above_per_ha": PLAUSIBLE_PER_HA,
    "expected_yield_per_ha": (0.01, 1_000_000),
    "price": (0.0001, 100_000_000),
    "replant_cost_per_ha": (0, 1_000_000_000),
    "fill_in_cost_per_ha": (0, 1_000_000_000),
    "planter_width_m": (0.5, 50),
    "spot_threshold_per_m2": (0.01, 1000),
    "green_threshold": (0.01, 1),
    "spray_buffer_m": (0, 50),
    "section_width_m": (0.2, 60),
    "water_l_per_ha": (1, 5000),
    "tank_l": (1, 50_000),
}
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("name", "crop", "name_column"), (str, type(None))),
    **dict.fromkeys(("spray", "replant"), (Rates, type(None))),
    **dict.fromkeys(("sowing_date", "replant_date"), (datetime.date, str, type(None))),
    "yield_unit": (str,),
    **{"units": (str,), "shift_m": (Collection,), "geojson": (bool,), "refine": (bool,)},
}
_ECONOMIC_INPUTS = {
    "sowing_date": "--sowing-date",
    "replant_date": "--replant-date",
    "expected_yield_per_ha": "--expected-yield",
    "price": "--price",
    "replant_cost_per_ha": "--replant-cost",
}
MIX_UNITS = ("L/ha", "gal/acre")  # without `water_l_per_ha`, such a rate is that of the mix
_SPOT_OPTIONS = ("spot_threshold_per_m2", "section_width_m")
_SPRAY_OPTIONS = (*_SPOT_OPTIONS, "green_threshold", "spray_buffer_m", "water_l_per_ha", "tank_l")


@dataclass(frozen=True)
class ReviewSettings:
    name: str | None = None  # the report's title
    units: str = "metric"  # or "us"; data files stay metric
    crop: str | None = None  # selects the thresholds; default: the crop that was counted
    seeding_rate_per_ha: float | None = None
    row_spacing_cm: float | None = None  # as sown; corrects the map's scale
    gap_cm: float | None = None  # 30, or 1.5 seed spacings if that is more
    zone_m: float | None = None  # default: chosen from the field's area
    replant_below_per_ha: float | None = None
    keep_above_per_ha: float | None = None
    boundary: Path | None = None
    plots: Path | None = None
    name_column: str | None = None
    shift_m: tuple[float, float] = (0.0, 0.0)  # east and north, added to every position
    hand_counts: Path | None = None
    spray: Rates | None = None  # a rate for each of the four weed classes, or one to spot spray
    replant: Rates | None = None  # one rate, for the zones to replant
    geojson: bool = False
    refine: bool = True
    sowing_date: datetime.date | str | None = None  # a string is in ISO 8601 format
    replant_date: datetime.date | str | None = None
    expected_yield_per_ha: float | None = None  # of a full stand sown on the best date
    yield_unit: str = "units"  # labels the yields, such as "bu" or "t"
    price: float | None = None  # per unit of yield, in the currency of the costs
    replant_cost_per_ha: float | None = None
    fill_in_cost_per_ha: float | None = None  # soybean only
    yield_table: Path | None = None  # replaces the crop's table
    planter_width_m: float | None = None
    spot_threshold_per_m2: float | None = None  # weeds; default: 1
    green_threshold: float | None = None  # fraction of green outside the crop; default: 0.05
    spray_buffer_m: float | None = None  # default: 0.5 with RTK, else 2
    section_width_m: float | None = None
    water_l_per_ha: float | None = None  # the volume of mix at the highest rate
    tank_l: float | None = None

    @property
    def row_spacing_m(self) -> float | None:
        return self.row_spacing_cm and self.row_spacing_cm / 100

    def __post_init__(self) -> None:
        for name, expected_types in _TYPES.items():
            check_type(name, getattr(self, name), *expected_types)
        for name, (low, high) in _RANGES.items():
            check_type(name, value := getattr(self, name), Real, type(None))
            if value is not None and not low <= value <= high:
                remedy = f"Give a value from {low:,} to {high:,}."
                raise StandcountError(name, f"{value} is out of range", remedy)
        if self.units not in ("metric", "us"):
            raise StandcountError("units", f"{self.units!r} is not known", "Give metric or us.")
        for name in ("boundary", "plots", "hand_counts", "yield_table"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, convert_path(name, path))
        if [isinstance(x, Real) and abs(float(x)) <= 100 for x in self.shift_m] != [True, True]:
            cause = f"expected two numbers from -100 to 100, got {self.shift_m!r}"
            raise StandcountError("shift_m", cause, "Give metres east, then north.")
        if self.spray and (len(self.spray.by_class) not in (1, 4) or "seeds" in self.spray.unit):
            cause = f"expected a volume or mass for each of 4 weed classes, got {self.spray}"
            raise StandcountError("spray", cause, "Give four rates, lowest first, or one rate.")
        if self.replant and (len(self.replant.by_class) != 1 or self.replant.unit in VOLUME_UNITS):
            cause = f"expected one rate of seed, got {self.replant}"
            raise StandcountError("replant", cause, "Give seeds or a mass.")
        self._check_economic_inputs()
        self._check_spray_options()

    def _check_economic_inputs(self) -> None:
        for name in ("sowing_date", "replant_date"):
            if (value := getattr(self, name)) is not None:
                try:
                    date = datetime.date.fromisoformat(str(value).partition(" ")[0])
                except ValueError as error:
                    remedy = "Give year, month and day, as in 2026-04-30."
                    raise StandcountError(name, f"{value!r} is not a date", remedy) from error
                object.__setattr__(self, name, date)
        missing = {k: flag for k, flag in _ECONOMIC_INPUTS.items() if getattr(self, k) is None}
        # The sowing date alone is valid: it refines the yield potential.
        is_started = len(missing.keys() - {"sowing_date"}) < len(_ECONOMIC_INPUTS) - 1
        if missing and (is_started or self.fill_in_cost_per_ha is not None):
            remedy = f"Also give {', '.join(missing.values())}."
            raise StandcountError(", ".join(missing), "the net gain needs this input", remedy)
        if self.replant_date and str(self.replant_date) <= str(self.sowing_date):
            cause = f"{self.replant_date} is not after sowing_date {self.sowing_date}"
            raise StandcountError("replant_date", cause, "Check both dates.")

    def _check_spray_options(self) -> None:
        for name in (name for name in _SPRAY_OPTIONS if getattr(self, name) is not None):
            if self.spray is None or (name in _SPOT_OPTIONS and len(self.spray.by_class) != 1):
                flags = "--spot-spray" if name in _SPOT_OPTIONS else "--spray or --spot-spray"
                raise StandcountError(name, "no spray map uses this setting", f"Give {flags}.")
        is_mix_known = self.water_l_per_ha or (self.spray and self.spray.unit in MIX_UNITS)
        if self.tank_l and not is_mix_known:
            raise StandcountError("tank_l", "the volume of mix is not known", "Give --water.")
