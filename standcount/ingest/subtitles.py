"""DJI's .srt sidecar of a video, in the `[name: value]` layout or the older `GPS (...)` ones."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.geodesy import wrap_degrees
from standcount.edge.link.attitude import compute_carrier_angles, compute_quaternion
from standcount.edge.pose import Pose
from standcount.ingest.posed_photos import PoseLookup

MAX_SUBTITLE_BYTES = 256 << 20  # an hour at 60 frames a second makes 70 MB
_CUE = re.compile(r"^(\d{1,2}):(\d\d):(\d\d)[,.](\d{3}) *-->", re.MULTILINE)
_FIELD = re.compile(r"\b([a-z_]{4,12}) ?: ?([-+]?\d{1,9}(?:\.\d{1,12})?)")
_COLUMNS = ("latitude", "longitude", "rel_alt", "gb_yaw", "gb_pitch", "gb_roll")
_NUMBER = r"\s*([-+]?\d{1,9}(?:\.\d{1,12})?)"
_POSITION = re.compile(rf"\b(?:GPS|RTK) ?\({_NUMBER},{_NUMBER}(,[^)]{{0,20}})?\)")
_HEIGHT = re.compile(rf"\b(?:H[ =]|Hb:|BAROMETER ?[:(]){_NUMBER} ?(ft)?")
_GIMBAL = re.compile(rf"G\.PRY ?\({_NUMBER}[^,]{{0,3}},{_NUMBER}[^,]{{0,3}},{_NUMBER}")
_ZOOM = re.compile(rf"DZOOM{_NUMBER}")
_MIN_DECIMALS = 5  # four decimals of a degree are 11 m, which is longer than a frame
_MAX_BAROMETER_M = 150  # some firmware writes the altitude above sea level there
_MAX_CUE_AGE_S = 1.5  # some models write one cue a second
_GNSS_PERIOD_S = 0.3
_ZOOM_TOLERANCE = 0.02


class Subtitles:
    """Timestamps are seconds from the video's start. `height_m` overrides recorded heights."""

    def __init__(self, path: Path, height_m: float | None = None) -> None:
        if path.stat().st_size > MAX_SUBTITLE_BYTES:
            cause = f"the file is past the limit of {MAX_SUBTITLE_BYTES >> 20} MiB for subtitles"
            raise StandcountError(path, cause, "Trim the video to one flight.")
        text = path.read_text("utf-8", "replace")
        _check_precision(path, text)
        rows = _parse_cues(text)
        lat, lon = np.abs(rows[:, 1:3].T)
        rows = rows[(lat <= 90) & (lon <= 180) & (lat + lon > 0)]
        if not len(rows):
            cause = "the file has no [latitude: ...] or GPS (...) fields with a GNSS fix"
            raise StandcountError(path, cause, "Give the flight's --log, or pass --separate.")
        if "BAROMETER" in text and (rows[:, 3] > _MAX_BAROMETER_M).any():
            rows[:, 3] = np.nan
        if height_m is None and np.isnan(rows[:, 3]).all():
            cause = "the file has no height above the ground (GPS altitude is not one)"
            raise StandcountError(path, cause, "Give --height, in metres above the ground.")
        self._rows, self._height_m = rows[np.argsort(rows[:, 0], kind="stable")], height_m
        self._track = _drop_repeated_positions(self._rows[:, :3])
        self.has_gimbal = not np.isnan(rows[:, 4:6]).all()
        self.focal_35mm = _find_median(rows[:, 7] * rows[:, 8])
        self._zoom = _find_median(rows[:, 8]) or 1.0

    def lookup_pose(self, time: float) -> PoseLookup:
        nearest = max(int(np.searchsorted(self._rows[:, 0], time + 1e-3)) - 1, 0)
        cue_time, *_, focal, zoom = self._rows[nearest].tolist()
        height, yaw, pitch, roll = _interpolate_state(self._rows[nearest : nearest + 2], time)
        height = self._height_m or height
        if abs(time - cue_time) > _MAX_CUE_AGE_S or math.isnan(height):
            return PoseLookup(None, "the subtitles give no position for the frame")
        scale = focal * zoom / self.focal_35mm if self.focal_35mm else zoom / self._zoom
        if abs(scale - 1) > _ZOOM_TOLERANCE:
            return PoseLookup(None, "the frame is zoomed differently from the rest of the video")
        angles = compute_carrier_angles(
            compute_quaternion(*np.radians([yaw, pitch, np.nan_to_num(roll)]))
        )
        lat, lon = (float(np.interp(time, self._track[0], degrees)) for degrees in self._track[1:])
        pose = Pose(
            lat,
            wrap_degrees(lon),
            height,
            *(angles or (0.0, 0.0, 0.0)),
            height_source="given" if self._height_m else "relative",
            gimballed=True,
            yaw_known=angles is not None,
        )
        return PoseLookup(pose)


def _find_median(values: np.ndarray) -> float | None:
    values = values[values > 0]
    return float(np.quantile(values, 0.5, method="lower")) if len(values) else None


def _interpolate_state(cues: np.ndarray, time: float) -> list[float]:
    """Return the height, yaw, pitch and roll at `time` from a cue and the next, if there is one."""
    state, step = cues[0, 3:7], np.nan_to_num(cues[-1, 3:7] - cues[0, 3:7])
    step[1:] = (step[1:] + 180) % 360 - 180
    period_s = cues[-1, 0] - cues[0, 0]
    is_roll_flip = abs(step[3]) > 90  # at nadir, a roll of 180 degrees stands for a reversed yaw
    if is_roll_flip or not 0 < period_s <= _MAX_CUE_AGE_S:
        return state.tolist()
    return (state + step * max(time - cues[0, 0], 0) / period_s).tolist()


def _check_precision(path: Path, text: str) -> None:
    decimals = [len(match[1].partition(".")[2]) for match in _POSITION.finditer(text)]
    if 0 < max(decimals, default=0) < _MIN_DECIMALS:
        cause = f"positions have {max(decimals)} decimals, too few to place a frame within 10 m"
        raise StandcountError(path, cause, "Take geotagged photos instead of a video.")


def _parse_older_fields(cue: str) -> dict[str, str]:
    """Return the fields of a `GPS (...)` cue, under the names of the current layout."""
    if not (position := _POSITION.search(cue)):
        return {}
    first, second, third = position.groups("")
    # The Matrice 300 starts with latitude and ends with an altitude in M. Others start with
    # longitude and end with the number of satellites.
    is_latitude_first = (third.endswith("M") and abs(float(first)) <= 90) or abs(float(second)) > 90
    fields = dict(zip(_COLUMNS, (first, second) if is_latitude_first else (second, first)))
    if height := _HEIGHT.search(cue):
        fields["rel_alt"] = str(float(height[1]) * (0.3048 if height[2] else 1))
    if gimbal := _GIMBAL.search(cue):
        fields.update(zip(("gb_pitch", "gb_roll", "gb_yaw"), gimbal.groups()))
    if zoom := _ZOOM.search(cue):
        fields["dzoom_ratio"] = zoom[1]
    return fields


def _parse_cues(text: str) -> np.ndarray:
    """Return rows of timestamp, `_COLUMNS`, 35 mm focal length and zoom, with NaN if absent."""
    parts = _CUE.split(text.replace("longtitude", "longitude"))
    rows = []
    for index in range(1, len(parts), 5):
        hours, minutes, seconds, millis = map(int, parts[index : index + 4])
        fields = {**_parse_older_fields(parts[index + 4]), **dict(_FIELD.findall(parts[index + 4]))}
        # Older firmware writes integers: focal length in 0.1 mm, and zoom in units of 0.0001.
        focal, zoom = fields.get("focal_len", "nan"), float(fields.get("dzoom_ratio", 1))
        zoom = zoom / 10_000 if zoom >= 10_000 else zoom
        rows.append(
            [
                3600 * hours + 60 * minutes + seconds + millis / 1000,
                *(float(fields.get(name, "nan")) for name in _COLUMNS),
                float(focal) / (1 if "." in focal else 10),
                zoom,
            ]
        )
    return np.reshape(rows, (-1, 3 + len(_COLUMNS)))


def _drop_repeated_positions(track: np.ndarray) -> np.ndarray:
    """Return times, latitudes and longitudes without the repeats between GNSS updates."""
    track = track.copy()
    track[:, 2] = np.unwrap(track[:, 2], period=360)
    has_moved = np.append(True, np.diff(track[:, 1:], axis=0).any(axis=1))
    age_s = track[:, 0] - np.maximum.accumulate(np.where(has_moved, track[:, 0], 0))
    track = track[has_moved | (age_s > _GNSS_PERIOD_S)]
    if len(track) > 1 and (period_s := track[-1, 0] - track[-2, 0]) > _GNSS_PERIOD_S:
        # The aircraft keeps moving while the last cue is shown.
        track = np.vstack([track, track[-1] + (track[-1] - track[-2]) * _MAX_CUE_AGE_S / period_s])
    return np.ascontiguousarray(track.T)
