"""Opens and refines flights, and merges those of each date into one plant map."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import LOG_NAME, Flight, find_flights, open_flight
from standcount.review.dates import get_date, group_by_date
from standcount.review.plane import Plane
from standcount.review.plant_map import PlantMap, build_plant_map, choose_plane
from standcount.review.settings import ReviewSettings

GROUND_STATION = "ground station"
MAX_SPAN_KM = 30  # from the origin of the plane
_MAX_FIELD_GAP_M = 50
_MAX_COUNT_DIFFERENCE = 0.15


@dataclass(frozen=True)
class Flights:
    by_name: dict[str, Flight]
    plant_map: PlantMap
    details: dict[str, dict[str, Any]]  # for summary.json, by name
    read_errors: list[str]  # one message for each path that could not be opened
    date: str | None = None  # ISO 8601; None if no flight has a clock
    earlier: tuple[Flights, ...] = ()  # the flights of each earlier date, oldest first

    @property
    def received_totals(self) -> dict[str, Any] | None:
        """The last totals in a ground station's log, which has no plant positions."""
        flight = next(iter(self.by_name.values()))
        if flight.header.source != GROUND_STATION:
            return None
        return flight.header.config.get("totals") or {}

    @property
    def area_error(self) -> float:
        """The relative standard error of the area by refinement, or 0 where none measured it."""
        errors = [
            (item["refinement"] or {}).get("area_error") or 0 for item in self.details.values()
        ]
        areas_m2 = [sum(r.area_m2 for r in flight.records) for flight in self.by_name.values()]
        return float(np.average(errors, weights=areas_m2)) if any(areas_m2) else 0.0

    def get_metrics(self, name: str) -> list[float] | None:
        """Return metric `name` of each flight's model, or None if any model lacks it."""
        models = (flight.header.model for flight in self.by_name.values())
        values: list[Any] = [(model.get("metrics") or {}).get(name) for model in models]
        return values if all(isinstance(value, (int, float)) for value in values) else None

    def get_min_metric(self, name: str) -> float | None:
        values = self.get_metrics(name)
        return min(values) if values else None


def load_flights(paths: Sequence[Path], settings: ReviewSettings) -> Flights:
    """Return the flights of the latest date. The order of `paths` does not affect the result."""
    opened, errors = {}, []
    members = {path: _expand_directory(path) for path in sorted(paths)}
    for path in dict.fromkeys(member for group in members.values() for member in group):
        try:
            flight = _open_path(path)
            is_tlog = flight.header.source == GROUND_STATION
            opened[(path if is_tlog else flight.directory).resolve()] = flight
        except StandcountError as error:
            errors.append(error)
    if not opened:
        raise errors[0]
    _check_sources(list(opened.values()))
    groups = group_by_date(_name_flights([opened[key] for key in sorted(opened)]))
    latest = list(groups.values())[-1]
    plane = choose_plane([record for flight in latest.values() for record in flight.records])
    *earlier, flights = (_merge_date(*group, plane, settings) for group in groups.items())
    for path, group in members.items():
        _check_one_field(path, [item for item in latest.values() if item.directory in group], plane)
    read_errors = [str(error) for error in errors]
    return dataclasses.replace(flights, read_errors=read_errors, earlier=tuple(earlier))


def _merge_date(
    date: str | None, flights: dict[str, Flight], plane: Plane, settings: ReviewSettings
) -> Flights:
    _check_classes(list(flights.values()))
    by_name: dict[str, Flight] = {}
    details = {}
    # The first flight is the position reference of a merge, so RTK flights sort first.
    for name, flight in sorted(flights.items(), key=lambda item: not has_rtk(item[1])):
        by_name[name], refinement = _refine_flight(flight) if settings.refine else (flight, None)
        details[name] = {**_describe_flight(name, by_name[name]), "refinement": refinement}
    plant_maps = [build_plant_map(name, flight, plane) for name, flight in by_name.items()]
    for flight, plant_map in zip(by_name.values(), plant_maps):
        _check_span(flight.directory, plant_map)
    plant_map = plant_maps[0]
    if len(plant_maps) > 1:
        from standcount.review.merging import merge_plant_maps

        plant_map, merges = merge_plant_maps(plant_maps)
        for name, merge in merges.items():
            details[name]["merge"] = merge
            if not all(detail["date"] for detail in details.values()):
                _check_same_stand(by_name[name].directory, *merge["shared_plants"])
    if any(settings.shift_m):
        plant_map = plant_map.transform_positions(lambda xy: xy + settings.shift_m)
    return Flights(by_name, plant_map, details, [], date)


def _expand_directory(path: Path) -> list[Path]:
    """Return the flights in the directory `path`, or else `path` itself."""
    return (not (path / LOG_NAME).exists() and find_flights(path)) or [path]


def _name_flights(flights: Sequence[Flight]) -> dict[str, Flight]:
    """Name each flight by its directory, with as many parents as make the name unique."""
    paths = [flight.directory.resolve() for flight in flights]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return dict(zip(names, flights))


def has_rtk(flight: Flight) -> bool:
    fixes = [record.pose.rtk for record in flight.records if record.pose]
    return sum(fixes) > 0.9 * len(fixes)


def _open_path(path: Path) -> Flight:
    if path.suffix.lower() == ".tlog" and not path.is_dir():
        from standcount.ingest.ground_station import read_ground_station

        return read_ground_station(path)
    flight = open_flight(path)
    if flight.header.source == "guidance":
        cause = "this row guidance log has no plant counts"
        raise StandcountError(path, cause, "Give a flight that counted.")
    return flight


def _refine_flight(flight: Flight) -> tuple[Flight, dict[str, Any] | None]:
    if not any(record.placement for record in flight.records):
        return flight, None
    from standcount.review.refinement import (
        refine_flight,  # slow to import, and a mosaic does not need it
    )

    refinement = refine_flight(flight.header, flight.records)
    return dataclasses.replace(flight, records=refinement.records), refinement.to_dict()


def _describe_flight(name: str, flight: Flight) -> dict[str, Any]:
    return {
        "name": name,
        "source": flight.header.source,
        "date": get_date(flight),
        "frames": len(flight.records),
        "plants": sum(len(record.counted) for record in flight.records),
        "clean_end": flight.clean_end,
        "model_sha256": flight.header.model.get("sha256"),
    }


def _check_sources(flights: Sequence[Flight]) -> None:
    for flight in flights:
        if flight.header.source == GROUND_STATION and len(flights) > 1:
            cause = "a ground station's log has no plant positions to merge by"
            raise StandcountError(flight.directory, cause, "Review it by itself.")


def _check_classes(flights: Sequence[Flight]) -> None:
    first = flights[0]
    for flight in flights[1:]:
        if flight.header.classes != first.header.classes:
            actual, expected = (", ".join(item.header.classes) for item in (flight, first))
            cause = f"the model classes are {actual}, but those of {first.directory} are {expected}"
            raise StandcountError(flight.directory, cause, "Review them one at a time.")


def _check_span(path: Path, plant_map: PlantMap) -> None:
    edges = np.abs(plant_map.coverage.bounds) if plant_map.coverage else [0]
    if (span_km := max(edges) / 1000) > MAX_SPAN_KM:
        cause = f"coverage extends {span_km:,.0f} km, past the limit of {MAX_SPAN_KM} km"
        raise StandcountError(path, cause, "Count and review each field by itself.")


def _check_same_stand(path: Path, first_count: int, second_count: int) -> None:
    """Refuse undated flights whose counts of the same ground differ, as those of two dates do."""
    tolerance = _MAX_COUNT_DIFFERENCE * max(first_count, second_count)
    if abs(first_count - second_count) > max(tolerance, 3 * (first_count + second_count) ** 0.5):
        cause = (
            f"it has {second_count:,} plants on ground where another flight has {first_count:,},"
            " and no date shows which is the later"
        )
        raise StandcountError(path, cause, "Review each date by itself.")


def _check_one_field(directory: Path, flights: Sequence[Flight], plane: Plane) -> None:
    """Refuse a `directory` whose `flights` cover separate fields."""
    if len(flights) < 2:
        return
    rings = ([ring for item in flight.records for ring in item.coverage] for flight in flights)
    points = [shapely.multipoints(plane.from_lat_lon(np.vstack(each))) for each in rings if each]
    extents = shapely.buffer(shapely.convex_hull(points), _MAX_FIELD_GAP_M / 2)
    if (field_count := len(shapely.get_parts(shapely.union_all(extents)))) > 1:
        cause = f"its flights cover {field_count} areas more than {_MAX_FIELD_GAP_M} m apart"
        remedy = f"Name the flights of one field; the latest is {flights[-1].directory}"
        raise StandcountError(directory, cause, remedy)
