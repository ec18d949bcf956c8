"""Parsing and formatting of lengths, densities and application rates, always with a unit."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, Sequence

from standcount.edge.errors import StandcountError, check_type

HA_PER_ACRE = 0.40468564224
LITRES_PER_US_GALLON = 3.785411784
_KG_PER_POUND = 0.45359237
_HA_PER_AREA = {"ha": 1.0, "hectare": 1.0, "acre": HA_PER_ACRE, "ac": HA_PER_ACRE, "m2": 1e-4}
_DENSITY = re.compile(
    r"(?P<int>[1-9]\d{0,2}([ ,._']\d{3})+|\d+)(?P<decimals>[.,]\d{1,2})?\s*(?P<kilo>k)?"
    r"\s*(seeds?|plants?)?\s*(/|per)\s*(?P<area>[a-z]+2?)"
)
_METRES_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **{"cm": 0.01, "mm": 0.001},
    **dict.fromkeys(("ft", "foot", "feet", "'", "\u2019", "\u2032"), 0.3048),
    **dict.fromkeys(("in", "inch", "inches", '"', "''", "\u201d", "\u2033"), 0.0254),
}
# Three digits after a comma could be decimals or thousands.
_LENGTH_TERM = r"(\d{1,6}(?:\.\d+|,\d{1,2})?|\.\d+)\s*([^\d\s.,-]*)\.?"
_LENGTH = re.compile(rf"{_LENGTH_TERM}(?:(?<!\d)[\s,-]*{_LENGTH_TERM})?")
PLAUSIBLE_PER_HA = (1_000, 20_000_000)


class RateUnit(NamedTuple):
    """The ISO 11783-11 encoding of a rate: its data dictionary identifier and resolution."""

    ddi: int
    steps_per_unit: float


RATE_UNITS = {
    "L/ha": RateUnit(0x1, 10_000),  # steps of 0.01 mm³/m²
    "gal/acre": RateUnit(0x1, 10_000 * LITRES_PER_US_GALLON / HA_PER_ACRE),
    "mL/ha": RateUnit(0x1, 10),
    "qt/acre": RateUnit(0x1, 10_000 * LITRES_PER_US_GALLON / 4 / HA_PER_ACRE),
    "pt/acre": RateUnit(0x1, 10_000 * LITRES_PER_US_GALLON / 8 / HA_PER_ACRE),
    "oz/acre": RateUnit(0x1, 10_000 * LITRES_PER_US_GALLON / 128 / HA_PER_ACRE),  # fluid ounces
    "kg/ha": RateUnit(0x6, 100),  # steps of 1 mg/m²
    "lb/acre": RateUnit(0x6, 100 * _KG_PER_POUND / HA_PER_ACRE),
    "seeds/ha": RateUnit(0xB, 0.1),  # steps of 0.001/m²
    "seeds/acre": RateUnit(0xB, 0.1 / HA_PER_ACRE),
}
VOLUME_UNITS = tuple(name for name, unit in RATE_UNITS.items() if unit.ddi == 0x1)


@dataclass(frozen=True)
class Rates:
    by_class: tuple[float, ...]
    unit: str  # a key of RATE_UNITS
    unseen: float  # the rate for ground without coverage

    def __post_init__(self) -> None:
        check_type("by_class", self.by_class, Collection)
        check_type("unit", self.unit, str)
        if self.unit not in RATE_UNITS:
            remedy = f"Use one of {', '.join(RATE_UNITS)}."
            raise StandcountError("unit", f"{self.unit!r} is not a unit of rate", remedy)
        for name, rate in (*(("by_class", x) for x in self.by_class), ("unseen", self.unseen)):
            check_type(name, rate, Real)
            if not 0 <= rate * RATE_UNITS[self.unit].steps_per_unit < 2**31:
                cause = "a rate must be >= 0 and fit ISOXML's 32-bit integer"
                raise StandcountError(f"{rate:g} {self.unit}", cause, "Check the rate and unit.")


def parse_rates(kind: str, rates: Sequence[str] | None, unit: str, unseen: str) -> Rates | None:
    """Parse the three flags of the `kind` prescription. Return None if none is given."""
    if rates and unit and unseen:
        return Rates(tuple(map(parse_rate, rates)), parse_rate_unit(unit), parse_rate(unseen))
    if rates or unit or unseen:
        remedy = f"Give all of --{kind}, --{kind}-unit and --{kind}-unseen."
        raise StandcountError(f"{kind} map", "rates and units are never guessed", remedy)
    return None


def parse_rate_unit(text: str) -> str:
    """Return the key of RATE_UNITS that `text` spells, or `text` if there is none."""
    normalised = re.sub(r"/ac?$", "/acre", re.sub(r" |^fl\.?", "", text.lower()))
    return next((unit for unit in RATE_UNITS if unit.lower() == normalised), text)


def parse_rate(text: str) -> float:
    """Parse `text`, rejecting forms such as 1,500 and 1.500 whose value depends on the locale."""
    if not re.fullmatch(r"\d*\.?\d+", text) or re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        remedy = "Use a decimal point and no thousands separator, as in 1.5 or 60000."
        raise StandcountError(text, "expected an unambiguous, non-negative rate", remedy)
    return float(text)


def parse_amount(text: str) -> tuple[float, str]:
    """Return the number and unit of `text` such as '200 bu', '$4.50' or '1000L'."""
    match = re.fullmatch(r"[$€£]?\s*([\d.,]+)\s*([^\d\s/][^\d/]*)?", text.strip())
    if not match:
        remedy = "Use a form such as 200bu/acre, 4.50 or 1000L."
        raise StandcountError(text, "expected a non-negative number", remedy)
    return parse_rate(match[1]), match[2] or ""


def parse_amount_per_ha(text: str) -> tuple[float, str]:
    """Return the amount per hectare and its unit, for `text` such as '200bu/acre' or '95/ha'."""
    amount, _, area = text.replace(" per ", "/").partition("/")
    if (area := area.strip().lower().replace("²", "2")) not in _HA_PER_AREA:
        remedy = "Use a form such as 200bu/acre, 12.5t/ha or 95/acre."
        raise StandcountError(text, "expected a number with a unit of area", remedy)
    number, unit = parse_amount(amount)
    return number / _HA_PER_AREA[area], unit


def convert_to_litres(number: float, unit: str) -> float:
    if unit.lower() not in ("l", "gal"):
        raise StandcountError(unit or "volume", "expected a unit of volume", "Use L or gal.")
    return number * (LITRES_PER_US_GALLON if unit.lower() == "gal" else 1)


def parse_density(text: str) -> float:
    """Return plants per hectare for `text` such as '130,000/acre', '321k/ha' or '7.9/m2'."""
    match = _DENSITY.fullmatch(text.strip().lower().replace("²", "2"))
    if not match or match["area"] not in _HA_PER_AREA:
        remedy = "Use a form such as 130000/acre, 321000/ha or 7.9/m2."
        raise StandcountError(text, "expected a number with a unit of area", remedy)
    number = float(re.sub(r"\D", "", match["int"]) + (match["decimals"] or "").replace(",", "."))
    per_ha = number * (1000 if match["kilo"] else 1) / _HA_PER_AREA[match["area"]]
    if not PLAUSIBLE_PER_HA[0] <= per_ha <= PLAUSIBLE_PER_HA[1]:
        cause = f"density must be 1,000 to 20,000,000/ha, got {per_ha:,.0f}/ha"
        raise StandcountError(text, cause, "Check the number and its unit.")
    return per_ha


def parse_length_m(text: str, default_unit: str | None = None) -> float:
    """Return metres for `text` such as 76cm, 30in or 17' 5". A bare number is in `default_unit`."""
    if match := _LENGTH.fullmatch(text.strip().lower()):
        number, unit, inches, inch_unit = match.groups()
        metres = _METRES_PER_UNIT.get(unit or default_unit or "")
        if metres and inches is None:
            return float(number.replace(",", ".")) * metres
        if unit and metres == 0.3048 and _METRES_PER_UNIT.get(inch_unit or "in") == 0.0254:
            return 0.0254 * (12 * float(number.replace(",", ".")) + float(inches.replace(",", ".")))
    remedy = "Use a form such as 76cm, 5.3m, 30in or 17' 5\"."
    raise StandcountError(text, "expected a length with its unit", remedy)


class Units:
    """Formats quantities in metric or US units."""

    def __init__(self, is_us: bool) -> None:
        self.is_us = is_us
        self.area_unit, self.ha_per_unit = ("acre", HA_PER_ACRE) if is_us else ("ha", 1.0)
        self.length_unit, self.metres_per_unit = ("ft", 0.3048) if is_us else ("m", 1.0)

    def format_density(self, per_ha: float) -> str:
        value = per_ha * self.ha_per_unit
        return f"{round(value, -2 if value >= 10_000 else 0):,.0f}"

    def format_area(self, m2: float, total_m2: float = 0) -> str:
        """Format `m2` in the unit that suits `total_m2`, so that related areas share a unit."""
        if max(m2, total_m2) < (1000 if self.is_us else 10_000):
            return f"{_round_significant(m2 / self.metres_per_unit**2)} {self.length_unit}²"
        return (
            f"{_round_significant(m2 / 1e4 / self.ha_per_unit)} {'acres' if self.is_us else 'ha'}"
        )

    def format_length(self, m: float) -> str:
        return f"{_round_significant(round(m / self.metres_per_unit, 1))} {self.length_unit}"

    def format_spacing(self, cm: float) -> str:
        value, unit = (cm / 2.54, "in") if self.is_us else (cm, "cm")
        return f"{round(value, 1):g} {unit}"


def format_percent(fraction: float) -> str:
    """Format `fraction` without rounding it to 0% or 100%."""
    return "<1%" if 0 < fraction < 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def format_amount(value: float) -> str:
    """Format `value` to within 0.5%."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _round_significant(value: float) -> str:
    if 0 < value < 0.005:
        return "<0.01"
    decimals = min(2, max(0, 2 - math.floor(math.log10(value)))) if value > 0 else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
