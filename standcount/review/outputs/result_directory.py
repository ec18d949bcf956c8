"""The names of a review's results, and the checks on its output directory."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator, Sequence

from standcount.edge.errors import StandcountError
from standcount.edge.output_directory import OutputDirectory
from standcount.review.settings import ReviewSettings

_TABLES = ("plants", "zones", "rows", "gaps", "plots", "samples", "geotags")
_RESULT_NAMES = (
    *("summary.json", "report.html", "field.gpkg", "density.tif", "spray", "replant"),
    *(f"{name}.csv" for name in _TABLES),
    *(f"{name}.geojson" for name in (*_TABLES, "seen", "ground")),
)


@contextlib.contextmanager
def open_result_directory(
    path: Path, settings: ReviewSettings, flight_paths: Sequence[Path] = ()
) -> Iterator[OutputDirectory]:
    """Lock `path`, after which no result that `settings` requests collides with a user's file."""
    inputs = [*flight_paths, settings.boundary, settings.plots, settings.hand_counts]
    inputs.append(settings.yield_table)
    # Without a manifest, results are recognised by name, and an input may have such a name.
    input_paths = {input_path.resolve() for input_path in inputs if input_path}
    patterns = [name for name in _RESULT_NAMES if path.resolve() / name not in input_paths]
    summary_path = path / "summary.json"
    if summary_path.is_file() and b'"advice"' not in summary_path.read_bytes():
        cause = "this path exists, and is not the summary of a review"
        raise StandcountError(summary_path, cause, "Move it, or choose another output path.")
    unused = {
        name for name in ("plots", "spray", "replant", "geojson") if not getattr(settings, name)
    }
    with OutputDirectory(path, "review", patterns, inputs) as output:
        output.check_names(name for name in _RESULT_NAMES if unused.isdisjoint(name.split(".")))
        yield output
