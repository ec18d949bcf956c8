"""Test fields in metres, their input files, and a simulated flight of a mission file."""

import json

import numpy as np
import shapely
from pymavlink import mavwp
from pymavlink.dialects.v20 import common as mavlink

from standcount.edge.lens import Lens
from standcount.planning.settings import PlanSettings
from standcount.planning.survey import plan_survey
from standcount.review.plane import Plane
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.simulation.track import Waypoint
from tests.doubles.replay import Replay, SownFlight

PLANE = Plane(*FlightPlan.origin)
FIELDS = {
    "L-shaped": shapely.box(0, 0, 80, 60) - shapely.box(35, 28, 80, 60),
    "with a hole": shapely.box(0, 0, 80, 60) - shapely.Point(42, 30).buffer(11),
}


def write_inputs(directory, field, size_wh=(3072, 2048), plane=PLANE):
    """Write `field` and the simulator's lens; return both paths."""
    boundary, lens = directory / "field.geojson", directory / "lens.yaml"
    boundary.write_text(json.dumps(plane.shapes_to_lon_lat(field).__geo_interface__))
    ideal = Lens.from_focal(8.0, 7400 / size_wh[0], size_wh)
    Lens(size_wh, ideal.matrix, np.array([-0.06, 0.01, 0, 0, 0])).save(lens)
    return boundary, lens


def write_plan(directory, field, size_wh=(3072, 2048), crop="maize", **settings):
    boundary, lens = write_inputs(directory, field, size_wh)
    return plan_survey(boundary, directory / "out", PlanSettings(lens, crop, **settings))


def read_items(path):
    """Read a .waypoints file with pymavlink. Item 0 is home."""
    loader = mavwp.MAVWPLoader()
    return [loader.wp(index) for index in range(loader.load(str(path)))]


def read_route(path, plane=PLANE):
    """Return the waypoint items of a .waypoints file, and their positions in metres."""
    items = [item for item in read_items(path)[1:] if item.command == mavlink.MAV_CMD_NAV_WAYPOINT]
    return items, plane.from_lat_lon(np.array([(item.x, item.y) for item in items]))


class SteeredFlight(SownFlight):
    """The autopilot steers by GNSS, so the position error displaces the true track."""

    def __init__(self, **plan):
        super().__init__(**plan)
        error = self._reported[:, :3] - self._true[:, :3]
        self._true[:, :3] -= error
        self._reported[:, :3] -= error


def fly_mission(path, field, size_wh=(3072, 2048), seed=0):
    """Fly the mission at `path` through the counting pipeline, with a detector that misses none."""
    items, xy = read_route(path)
    (speed_m_s,) = (
        i.param2 for i in read_items(path) if i.command == mavlink.MAV_CMD_DO_CHANGE_SPEED
    )
    probe = SimulatedFlight(FlightPlan(size_wh, length_m=1, passes=1))
    height = items[0].z / (probe.lens.focal_px * probe.plan.gsd_cm / 100)
    flight = SteeredFlight(
        sown=lambda north, east: shapely.contains_xy(field, east, north),
        size_wh=size_wh,
        crop="maize",
        route=tuple(Waypoint(y, x, height, item.param1) for item, (x, y) in zip(items, xy)),
        speed_m_s=speed_m_s,
        bearing_deg=0,
        seed=seed,
    )
    replay = Replay(flight, misses=0)
    border = flight.lens.project_rays(flight.lens.outline)
    outlines = np.array(
        [flight.locate_pixels(replay.times[r.index], border) for r in replay.counted]
    )
    seen = shapely.union_all(shapely.polygons(np.stack([outlines.imag, outlines.real], axis=-1)))
    poses = map(flight.get_true_pose, flight.frame_times)
    track = shapely.LineString(PLANE.from_lat_lon(np.array([(p.lat, p.lon) for p in poses])))
    return {
        "seen": (seen & field).area / field.area,
        "plants_found": len(set(replay.identities)) / len(flight.field.plants),
        "duplicates": replay.duplicate_fraction,
        "outside_m": (track - field).length,
        "min_clearance_m": track.distance(field.boundary),
    }
