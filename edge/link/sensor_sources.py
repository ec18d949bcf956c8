"""Selection of one source where several report the same quantity."""

from __future__ import annotations

import math

from standcount.edge.link.dialect import Message, mavlink

_FURTHER_GIMBAL_IDS = range(mavlink.MAV_COMP_ID_GIMBAL2, mavlink.MAV_COMP_ID_GIMBAL6 + 1)


class SourceSelector:
    """Accepts the lowest-ranked source, and another after `timeout_s` without a report from it."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._rank: tuple[int, ...] = ()
        self._accepted_at = -math.inf

    def accept_report(self, rank: tuple[int, ...], timestamp: float) -> bool:
        if rank > self._rank and abs(timestamp - self._accepted_at) <= self._timeout_s:
            return False
        self._rank, self._accepted_at = rank, timestamp
        return True


def get_gimbal_number(message: Message) -> int:
    """Return the number, from 1, of the gimbal whose attitude `message` reports."""
    if message.get_srcComponent() in _FURTHER_GIMBAL_IDS:
        return 2 + _FURTHER_GIMBAL_IDS.index(message.get_srcComponent())
    device_id = getattr(message, "gimbal_device_id", 0)  # 1 to 6 if an autopilot reports for it
    return device_id if 1 <= device_id <= 6 else 1
