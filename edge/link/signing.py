"""MAVLink 2 signing that does not depend on this computer's wall clock."""

from __future__ import annotations

import hashlib
import re
import time
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.edge.link.dialect import mavlink

_TICKS_PER_S = 100_000
_EPOCH_UNIX_S = 1_420_070_400  # 1 January 2015
_MAX_KEY_FILE_BYTES = 4096


def read_key(path: Path) -> bytes:
    """Read the key at `path`: 64 hex digits, or a passphrase, which is hashed with SHA-256."""
    remedy = "Put the ground station's signing passphrase in it, or the key as 64 hex digits."
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_KEY_FILE_BYTES).strip()
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), remedy) from error
    except UnicodeDecodeError:
        raise StandcountError(path, "the signing key file is not UTF-8 text", remedy) from None
    if not text:
        raise StandcountError(path, "the signing key file is empty", remedy)
    if re.fullmatch("[0-9a-fA-F]{64}", text):
        return bytes.fromhex(text)
    return hashlib.sha256(text.encode()).digest()


class SigningCodec(mavlink.MAVLink):
    """Given a `key`, signs every outgoing packet and rejects unsigned incoming packets.

    The signing timestamp follows the received packets. A wall clock that is years ahead would
    reject the autopilot's packets and permanently advance the autopilot's stored timestamp.
    """

    def __init__(self, component_id: int, key: bytes | None, use_wall_clock: bool = False) -> None:
        super().__init__(None, 1, component_id)
        self.signing.secret_key = key
        self.signing.sign_outgoing = key is not None
        if use_wall_clock:
            self.signing.timestamp = max(int((time.time() - _EPOCH_UNIX_S) * _TICKS_PER_S), 0)

    def check_signature(self, msgbuf: bytearray, srcSystem: int, srcComponent: int) -> bool:
        """Restore the stream's timestamp after an invalid signature: pymavlink stores it before
        it verifies the hash, so one invalid packet would block the stream."""
        timestamps = self.signing.stream_timestamps
        stream = msgbuf[-13], srcSystem, srcComponent
        previous = timestamps.get(stream)
        if super().check_signature(msgbuf, srcSystem, srcComponent):
            return True
        timestamps.pop(stream, None)
        if previous is not None:
            timestamps[stream] = previous
        return False
