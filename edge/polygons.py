"""Polygon operations that shapely lacks."""

from __future__ import annotations

from typing import Iterator

import shapely


def split_at_holes(geometry: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """Yield polygons without holes whose union is the polygonal part of `geometry`."""
    for part in shapely.get_parts(geometry):
        if not part.area:
            continue
        if not isinstance(part, shapely.Polygon):
            yield from split_at_holes(part)
        elif not part.interiors:
            yield part
        else:
            holes_x = sorted(shapely.Polygon(ring).point_on_surface().x for ring in part.interiors)
            split_x = holes_x[len(holes_x) // 2]
            min_x, min_y, max_x, max_y = part.bounds
            for left, right in ((min_x, split_x), (split_x, max_x)):
                yield from split_at_holes(part.intersection(shapely.box(left, min_y, right, max_y)))
