"""Samples a raster before it is counted."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, TypeVar

import numpy as np
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

_Patch = TypeVar("_Patch")


def read_patches(
    read_patch: Callable[[Window], _Patch], shape_hw: tuple[int, int], side_px: int, grid_size: int
) -> Iterator[_Patch]:
    """Yield the readable patches of a `grid_size` x `grid_size` grid, nearest to the centre first.

    A patch with an unreadable block is skipped: the window that contains it reports the error.
    """
    height, width = (min(side_px, side) for side in shape_hw)
    fractions = itertools.product(np.linspace(0, 1, grid_size).tolist(), repeat=2)
    for y, x in sorted(fractions, key=lambda yx: (yx[0] - 0.5) ** 2 + (yx[1] - 0.5) ** 2):
        left, top = int(x * (shape_hw[1] - width)), int(y * (shape_hw[0] - height))
        try:
            yield read_patch(Window(left, top, width, height))
        except RasterioIOError:
            continue
