"""Extraction of MAVLink packets from a noisy byte stream.

pymavlink's stream parser trusts the length byte before it verifies the checksum, so one corrupt
byte can discard several valid packets. Here an invalid candidate consumes one byte, and messages
that were not requested are skipped without decoding.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Collection, Iterator

from standcount.edge.link.dialect import Message, mavlink

MAX_PACKET_BYTES = 280
_HEADER_BYTES = 10


class PacketScanner:
    """Accepts a stream in chunks of any size, and buffers less than one packet."""

    def __init__(
        self,
        names: Collection[str] | None = None,
        codec: mavlink.MAVLink | None = None,
        prefix_bytes: int = 0,
        quota: float = math.inf,
    ) -> None:
        """Decode at most `quota` packets per message type and sender between quota resets."""
        classes = [c for c in mavlink.mavlink_map.values() if names is None or c.msgname in names]
        self._header_pattern = _compile_header_pattern([cls.id for cls in classes])
        self._payload_bytes = {cls.id: cls.unpacker.size for cls in classes}
        self._codec = codec or mavlink.MAVLink(None)
        self._prefix_bytes = prefix_bytes
        self._buffer = b""
        self._quota = quota
        self._packet_counts: Counter[bytes] = Counter()
        self.rejected_count = 0

    def reset_quota(self) -> None:
        self._packet_counts.clear()

    def scan_bytes(self, data: bytes, final: bool = False) -> Iterator[tuple[bytes, Message]]:
        """Yield the preceding `prefix_bytes` and the message of each valid packet.

        Set `final` if no packet continues past `data`, as at the end of a file.
        """
        data, position = self._buffer + data, self._prefix_bytes
        self._buffer = b""
        while match := self._header_pattern.search(data, position):
            start = match.start()
            position = start + 1
            quota_key = match[1] or match[2]  # system, component and message ids
            if self._packet_counts[quota_key] >= self._quota:
                continue
            length = self._read_length(data, start)
            if length is None:
                continue
            if start + length > len(data):
                if final:
                    continue
                self._buffer = data[start - self._prefix_bytes :]
                return
            try:
                message = self._codec.decode(bytearray(data[start : start + length]))
            except mavlink.MAVError:
                self.rejected_count += 1
                continue
            position = start + length
            self._packet_counts[quota_key] += 1
            yield data[start - self._prefix_bytes : start], message
        if not final:
            self._buffer = data[max(position, len(data) - _HEADER_BYTES) - self._prefix_bytes :]

    def _read_length(self, data: bytes, start: int) -> int | None:
        length = data[start + 1]
        if data[start] == mavlink.PROTOCOL_MARKER_V1:
            return length + 8 if length <= self._payload_bytes[data[start + 5]] else None
        return length + 12 + mavlink.MAVLINK_SIGNATURE_BLOCK_LEN * data[start + 2]


def _compile_header_pattern(ids: list[int]) -> re.Pattern[bytes]:
    def join_ids(width: int) -> bytes:
        codes = [re.escape(id_.to_bytes(width, "little")) for id_ in ids if id_ < 256**width]
        return b"(?:" + (b"|".join(codes) or b"(?!)") + b")"

    pattern = b"\xfd.[\x00\x01]..(..%b)|\xfe..(..%b)" % (join_ids(3), join_ids(1))
    return re.compile(pattern, re.DOTALL)
