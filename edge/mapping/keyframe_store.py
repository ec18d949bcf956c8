"""A spatial index of keyframes. Those far from the aircraft are evicted to a temporary file."""

from __future__ import annotations

import logging
import pickle
import sqlite3
import weakref
from functools import cached_property

from standcount.edge.mapping.keyframe import Keyframe

_MAX_DISTANT, _EVICTION_BATCH = 64, 8  # keyframes in memory outside the query radius
_BAND_M = 16.0  # width of the east-west bands that index the stored keyframes

log = logging.getLogger(__name__)


class KeyframeStore:
    def __init__(self) -> None:
        self._cache: dict[int, Keyframe] = {}
        self._max_stored_radius_m = 0.0
        self._is_writable = True

    def add_keyframe(self, keyframe: Keyframe) -> None:
        self._cache[keyframe.index] = keyframe

    def find_nearby(self, position: complex, radius_m: float) -> dict[int, Keyframe]:
        """Return the keyframes that extend to within `radius_m` of `position`; evict others."""
        if self._max_stored_radius_m:
            try:
                self._load_keyframes(position, radius_m)
            except sqlite3.Error as error:
                log.warning("Cannot read keyframes from the temporary file: %s", error)
        nearby = {
            index: keyframe
            for index, keyframe in self._cache.items()
            if abs(keyframe.view.position - position) < radius_m + keyframe.radius_m
        }
        if len(self._cache) - len(nearby) > _MAX_DISTANT and self._is_writable:
            distant = [keyframe for index, keyframe in self._cache.items() if index not in nearby]
            self._evict_keyframes(distant[:_EVICTION_BATCH])
        return nearby

    @cached_property
    def _database(self) -> sqlite3.Connection:
        # For an empty name, SQLite creates a private temporary file and deletes it on close.
        database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.executescript(
            "CREATE TABLE frames (id INTEGER PRIMARY KEY, band, east, north, radius, data);"
            "CREATE INDEX positions ON frames (band, east, north, radius);"
        )
        return database

    def _evict_keyframes(self, keyframes: list[Keyframe]) -> None:
        rows = [
            (each.index, xy.real // _BAND_M, xy.imag, xy.real, each.radius_m, pickle.dumps(each))
            for each in keyframes
            for xy in [each.view.position]
        ]
        try:
            with self._database as database:
                database.executemany("INSERT OR IGNORE INTO frames VALUES (?,?,?,?,?,?)", rows)
        except sqlite3.Error as error:
            log.warning("Keyframes stay in memory; cannot write the temporary file: %s", error)
            self._is_writable = False
            return
        for keyframe in keyframes:
            self._max_stored_radius_m = max(self._max_stored_radius_m, keyframe.radius_m)
            del self._cache[keyframe.index]

    def _load_keyframes(self, position: complex, radius_m: float) -> None:
        span = radius_m + self._max_stored_radius_m
        first, last = (int((position.real + side) // _BAND_M) for side in (-span, span))
        missing_indices = [
            index
            for band in range(first, last + 1)
            for index, north, east, extent in self._database.execute(
                "SELECT id, north, east, radius FROM frames WHERE band=? AND east BETWEEN ? AND ?",
                (band, position.imag - span, position.imag + span),
            )
            if index not in self._cache and abs(complex(north, east) - position) < radius_m + extent
        ]
        for index in missing_indices:
            row = self._database.execute("SELECT data FROM frames WHERE id = ?", (index,))
            self._cache[index] = pickle.loads(row.fetchone()[0])
