"""Print each frame's registration method, residual and yaw correction.

Pass the flight directories that `standcount run` or `standcount count` wrote.
"""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path

from standcount.edge.flightlog import open_flight
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import wrap_radians
from standcount.review.refinement import refine_flight


def describe_registration(record):
    row = {"image": record.name, "status": record.status, "registration": record.registration}
    placement = Placement.from_record(record)
    if placement is None:
        return row
    view, error_m = placement.view, record.registration_error_m
    return {
        **row,
        "registered_to": list(placement.ties),
        "residual_cm": error_m and round(100 * error_m, 1),
        "residual_px": error_m and round(error_m / view.gsd_m, 1),
        "yaw_turned_deg": round(math.degrees(wrap_radians(view.yaw - record.pose.yaw))),
        "height_m": round(view.height_m, 1),
        "reported_height_m": round(record.pose.height_m, 1),
        "from_track_m": round(abs(view.position - view.telemetry.position), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", nargs="+", type=Path)
    for path in parser.parse_args().flights:
        flight = open_flight(path)
        refined = refine_flight(flight.header, flight.records)
        for record in refined.records:
            print(json.dumps(describe_registration(record)))
        print(json.dumps({"flight": path.name, **refined.to_dict()}))


if __name__ == "__main__":
    main()
