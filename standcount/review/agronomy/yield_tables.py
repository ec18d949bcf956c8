"""Relative yield by sowing date and stand: the published tables, and a user's own."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.tables import Row, read_table
from standcount.review.units import HA_PER_ACRE, parse_density

_YEAR = 2001  # any year that is not a leap year
_MAX_DAYS_EARLY = 30  # a date this far before the first row takes that row
_DATE_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%d-%b", "%d %b", "%b %d", "%d %B", "%B %d")
_TABLE_REMEDY = "Use a column `sown` of dates such as 30-Apr, and columns such as 20000/acre."


@dataclass(frozen=True)
class YieldTable:
    source: str
    dates: tuple[datetime.date, ...]  # in order of season; the year is ignored
    plants_per_ha: np.ndarray  # ascending
    percent: np.ndarray  # of full yield, with shape (dates, densities)

    def count_days(self, date: datetime.date) -> int:
        """Return the days from the first row to `date`; negative if `date` is a little earlier."""
        days = (_drop_year(date) - _drop_year(self.dates[0])).days % 365
        is_early = days > self.count_span_days() and days >= 365 - _MAX_DAYS_EARLY
        return days - 365 * is_early

    def count_span_days(self) -> int:
        return (_drop_year(self.dates[-1]) - _drop_year(self.dates[0])).days % 365

    def interpolate_row(self, date: datetime.date) -> np.ndarray:
        """Return the fraction of full yield at each of `plants_per_ha`, if sown on `date`."""
        if (day := self.count_days(date)) > self.count_span_days():
            cause = f"the yield table covers {self.dates[0]:%d %b} to {self.dates[-1]:%d %b} only"
            raise StandcountError(str(date), cause, "Give a --yield-table that covers this date.")
        days = [self.count_days(row_date) for row_date in self.dates]
        return np.array([np.interp(day, days, column) for column in self.percent.T]) / 100

    def estimate_yield(
        self, date: datetime.date, plants_per_ha: np.ndarray | float, exponent: float = 0.5
    ) -> np.ndarray:
        """Return the fraction of full yield, which under the table is a power law of `exponent`."""
        ratio = np.minimum(plants_per_ha / self.plants_per_ha[0], 1)
        row = self.interpolate_row(date)
        return np.interp(plants_per_ha, self.plants_per_ha, row) * ratio**exponent

    def find_best_date(self) -> datetime.date:
        return self.dates[int(self.percent.sum(axis=1).argmax())]


def _drop_year(date: datetime.date) -> datetime.date:
    return datetime.date(_YEAR, date.month, min(date.day, 28) if date.month == 2 else date.day)


# docs/review.md links the sources.
YIELD_TABLES = {
    "maize": YieldTable(
        "Nafziger (1994), as tabulated by Purdue University",
        tuple(datetime.date(_YEAR, 4, 10) + datetime.timedelta(5 * row) for row in range(13)),
        np.arange(10_000, 36_001, 2000) / HA_PER_ACRE,
        np.array(
            [
                [62, 68, 73, 78, 82, 85, 88, 91, 92, 93, 94, 94, 93, 91],
                [65, 71, 76, 81, 85, 88, 91, 94, 95, 96, 97, 96, 96, 94],
                [67, 73, 78, 83, 87, 90, 93, 96, 97, 98, 99, 98, 98, 96],
                [68, 74, 79, 84, 88, 92, 94, 97, 98, 99, 100, 100, 99, 97],
                [68, 74, 79, 84, 88, 92, 95, 97, 99, 100, 100, 100, 99, 97],
                [67, 73, 79, 83, 87, 91, 94, 96, 98, 99, 99, 99, 98, 97],
                [65, 71, 77, 82, 86, 89, 92, 94, 96, 97, 97, 97, 96, 95],
                [63, 69, 74, 79, 83, 87, 89, 92, 93, 94, 95, 95, 94, 92],
                [59, 65, 71, 75, 80, 83, 86, 88, 90, 91, 91, 91, 90, 89],
                [55, 61, 66, 71, 75, 79, 81, 84, 85, 86, 87, 87, 86, 84],
                [49, 55, 61, 65, 70, 73, 76, 78, 80, 81, 81, 81, 80, 79],
                [43, 49, 54, 59, 63, 67, 70, 72, 74, 75, 75, 75, 74, 73],
                [36, 42, 47, 52, 56, 60, 62, 65, 66, 67, 68, 68, 67, 65],
            ]
        ),
    ),
    # The source gives the effects of date and of stand separately; this is their product.
    "soybean": YieldTable(
        "Lebanon Crop Management (Pennsylvania), effect of date times effect of stand",
        tuple(datetime.date(_YEAR, *day) for day in ((5, 10), (5, 20), (5, 30), (6, 10), (6, 20))),
        np.array([46_000, 70_000, 100_000, 171_000]) / HA_PER_ACRE,
        np.outer([100, 98, 95, 88, 76], [0.83, 0.925, 1, 1]),
    ),
}


def read_yield_table(path: Path) -> YieldTable:
    """Read a row for each sowing date, and a column of per cent for each stand."""
    rows = read_table(path, ["sown"], aliases={"sown": ("date", "planting date", "sowing date")})
    headings = [name for name in rows[0].cells if name and name != "sown"] if rows else []
    if len(rows) < 2 or len(headings) < 2:
        raise StandcountError(path, "expected at least two dates and two stands", _TABLE_REMEDY)
    try:
        headings.sort(key=parse_density)
    except StandcountError as error:
        cause = f"expected a stand with its unit in each heading, got {', '.join(headings)}"
        raise StandcountError(path, cause, _TABLE_REMEDY) from error
    table = YieldTable(
        path.name,
        tuple(map(_parse_date, rows)),
        np.array([parse_density(heading) for heading in headings]),
        np.array([[row.parse_number(heading) for heading in headings] for row in rows]),
    )
    days = [table.count_days(date) for date in table.dates]
    if (np.diff(days) <= 0).any() or days[-1] > 270 or (np.diff(table.plants_per_ha) <= 0).any():
        cause = "the dates are not in ascending order, or a date or stand is repeated"
        raise StandcountError(path, cause, "Put the earliest date first, and list each once.")
    if table.percent.min() < 0 or not 50 <= table.percent.max() <= 110:
        cause = f"yields range from {table.percent.min():g} to {table.percent.max():g}"
        raise StandcountError(path, cause, "Give each as a per cent of full yield, such as 92.")
    return table


def _parse_date(row: Row) -> datetime.date:
    for date_format in _DATE_FORMATS:
        try:
            return datetime.datetime.strptime(row["sown"], date_format).date()
        except ValueError:
            continue
    raise row.create_error(f"sown is {row['sown']!r}, which is not a date", _TABLE_REMEDY)
