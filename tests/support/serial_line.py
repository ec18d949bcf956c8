"""The autopilot's end of a serial link: a pseudo-terminal limited to the baud rate."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import tty
from pathlib import Path

from standcount.edge.link.transports import Transport

_BITS_PER_BYTE = 10  # with the start and stop bits
_BUFFER_BYTES = 2048  # an autopilot drops what does not fit
_MAX_BURST_S = 0.1


class SerialLine(Transport):
    """The peer opens the device at `path`. Bytes are transferred during `read`."""

    def __init__(self, path: Path, baud: int) -> None:
        super().__init__(str(path))
        self._path, self._bytes_per_s = path, baud / _BITS_PER_BYTE
        self._lock = threading.Lock()
        self._descriptors: tuple[int, ...] = ()
        self._send_buffer = bytearray()
        self._last_transfer_time = time.monotonic()
        self.connect()

    def connect(self) -> None:
        with self._lock:
            self._descriptors = controller, device = os.openpty()
            tty.setraw(device)
            os.set_blocking(controller, False)
            self._path.symlink_to(os.ttyname(device))

    def close(self) -> None:
        """Remove the device, as when a USB adapter is unplugged."""
        with self._lock:
            self._path.unlink(missing_ok=True)
            for descriptor in self._descriptors:
                os.close(descriptor)
            self._descriptors = ()

    def write(self, packet: bytes) -> None:
        if len(self._send_buffer) + len(packet) <= _BUFFER_BYTES:
            self._send_buffer += packet

    def read(self) -> bytes:
        now = time.monotonic()
        byte_count = int(min(now - self._last_transfer_time, _MAX_BURST_S) * self._bytes_per_s)
        if byte_count < 8:
            return b""
        self._last_transfer_time, outgoing = now, self._send_buffer[:byte_count]
        del self._send_buffer[:byte_count]
        with self._lock:
            if not self._descriptors:
                return b""
            with contextlib.suppress(BlockingIOError):  # the peer is not reading
                os.write(self._descriptors[0], outgoing)
            try:
                return os.read(self._descriptors[0], byte_count)
            except BlockingIOError:
                return b""
