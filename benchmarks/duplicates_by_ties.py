"""Print the fraction of a counted flight's plants that two photos both count.

The ties are a JSON list with an entry for each overlapping pair: the names of the photos `from` and
`to`, the `homography` between their pixels, and matched `points` as (x, y) in each.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree

from standcount.edge.flightlog import open_flight

DUPLICATE_RADIUS_PX = 9
NEIGHBOUR_COUNT = 5  # of the matched points whose median residual corrects the homography


def transfer_pixels(xy, tie):
    homography, points = np.array(tie["homography"]), np.array(tie["points"])

    def project_pixels(pixels):
        return cv2.perspectiveTransform(pixels[None].astype(float), homography)[0]

    residuals = points[:, 2:] - project_pixels(points[:, :2])
    _, nearest = cKDTree(points[:, :2]).query(xy, min(NEIGHBOUR_COUNT, len(points)))
    return project_pixels(xy) + np.median(residuals[nearest], 1)


def count_duplicates(plants_xy, ties):
    duplicate_count = 0
    for tie in ties:
        source, target = plants_xy.get(tie["from"], ()), plants_xy.get(tie["to"], ())
        if len(source) and len(target):
            distances_px, _ = cKDTree(target).query(transfer_pixels(source, tie))
            duplicate_count += int(np.count_nonzero(distances_px < DUPLICATE_RADIUS_PX))
    return duplicate_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flight", type=Path, help="the directory that `standcount count` wrote")
    parser.add_argument("ties", type=Path)
    args = parser.parse_args()
    records = open_flight(args.flight).records
    plants_xy = {Path(record.name).name: record.plants.xy for record in records}
    ties = json.loads(args.ties.read_text())
    unknown_names = {tie[end] for tie in ties for end in ("from", "to")} - set(plants_xy)
    if unknown_names:
        raise SystemExit(f"{args.flight} lacks the photos {sorted(unknown_names)} of {args.ties}.")
    plant_count, duplicate_count = (
        sum(map(len, plants_xy.values())),
        count_duplicates(plants_xy, ties),
    )
    percentage = round(100 * duplicate_count / max(plant_count, 1), 2)
    print(json.dumps({"plants": plant_count, "twice": duplicate_count, "twice_pct": percentage}))


if __name__ == "__main__":
    main()
