"""Aligning photo timestamps, which are offset and often whole seconds, with a log's clock."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from standcount.edge.errors import StandcountError

if TYPE_CHECKING:
    from standcount.ingest.logs import AutopilotLog

_TOLERANCE_S = 0.8  # half a second of rounding, plus variable shutter lag
_MIN_MATCHED_FRACTION = 0.8
_SAMPLE_COUNT = 9
_REMEDY = "Give --start (the first photo's seconds into the log) or --time-offset."


def align_timestamps(times: np.ndarray, log: AutopilotLog, offset_s: float | None) -> np.ndarray:
    """Map sorted `times` to log timestamps; a photo near a trigger takes its timestamp."""
    triggers = log.trigger_times
    if offset_s is None and len(triggers):
        if len(times) == len(triggers) and np.ptp(triggers - times) <= 2 * _TOLERANCE_S:
            return triggers
        offset_s = find_offset(times, triggers)
        if offset_s is None:
            cause = (
                f"the log's {len(triggers)} camera triggers have no unique match"
                f" with the timestamps of the {len(times)} photos"
            )
            raise StandcountError(log.path, cause, _REMEDY)
    times = times + (offset_s or 0.0)
    if not ((times >= log.time_range[0]) & (times <= log.time_range[1])).any():
        cause = "the log runs from {} to {}, and the photos from {} to {}"
        cause = cause.format(*map(_format_timestamp, (*log.time_range, times[0], times[-1])))
        raise StandcountError(log.path, cause, _REMEDY)
    if len(triggers):
        matched = match_triggers(times, triggers)
        times = np.where(matched >= 0, triggers[matched], times)
    return times


def find_offset(times: np.ndarray, triggers: np.ndarray) -> float | None:
    """Estimate the clock offset from the interval pattern, tolerating missing and extra photos.

    Return None unless one match is best: evenly spaced photos also match when shifted by one.
    """
    samples = times[np.unique(np.linspace(0, len(times) - 1, _SAMPLE_COUNT).astype(int))]
    candidates = []
    for offset in np.unique(np.round(np.subtract.outer(triggers, samples) * 4)) / 4:
        matched = match_triggers(times + offset, triggers)
        candidates.append((int((matched >= 0).sum()), float(offset)))
    best_count, offset = max(candidates)
    best = match_triggers(times + offset, triggers)
    if best_count < max(_MIN_MATCHED_FRACTION * min(len(times), len(triggers)), 3):
        return None
    for count, other in candidates:
        if count == best_count and np.mean(match_triggers(times + other, triggers) != best) > 0.5:
            return None
    return float(np.median(triggers[best[best >= 0]] - times[best >= 0]))


def match_triggers(times: np.ndarray, triggers: np.ndarray) -> np.ndarray:
    """Return the index of the trigger nearest to each of `times`, or -1. No index repeats."""
    nearest = np.searchsorted((triggers[1:] + triggers[:-1]) / 2, times)
    nearest[np.abs(triggers[nearest] - times) > _TOLERANCE_S] = -1
    nearest[1:][nearest[1:] == nearest[:-1]] = -1
    return nearest


def _format_timestamp(unix_time: float) -> str:
    timestamp = datetime(1970, 1, 1) + timedelta(seconds=float(np.clip(unix_time, 0, 1e11)))
    return f"{timestamp:%Y-%m-%d %H:%M:%S}"
