"""Serial, UDP and TCP transports, which never block for long and reconnect automatically."""

from __future__ import annotations

import contextlib
import logging
import re
import socket
import time
from pathlib import Path
from typing import Any

import serial

from standcount.edge.errors import StandcountError

_NETWORK_RE = re.compile(r"(udp|udpin|udpout|tcp|tcpin|tcpout):(?://)?(?:(.*):)?(\d{1,5})", re.I)
_SERIAL_RE = re.compile(r"(?:serial:(?://)?)?(.+?)(?:[,:](\d{3,8}))?")
_REMEDY = "Give /dev/ttyTHS0,921600, udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or a .tlog."
_RETRY_S = 0.5
_READ_BYTES = 65536
_MAX_PEERS = 4

log = logging.getLogger(__name__)


def is_recording(address: str) -> bool:
    return address.lower().endswith(".tlog") or Path(address).is_file()


def open_transport(address: str, baud: int, sends_first: bool = False) -> Transport:
    """Open `address`. Plain `udp:` listens, as in pymavlink, unless `sends_first` is set."""
    network = _NETWORK_RE.fullmatch(address)
    try:
        if network is None:
            device = _SERIAL_RE.fullmatch(address)
            if device is None or address.lower().startswith(("udp", "tcp")):
                raise StandcountError(address or "link", "invalid link address", _REMEDY)
            return SerialTransport(device[1], int(device[2] or baud))
        scheme, port = network[1].lower(), int(network[3])
        host = socket.gethostbyname(network[2] or "127.0.0.1")  # never all interfaces by default
        if not 0 < port < 65536:
            raise StandcountError(address, f"port {port} is invalid", "Use one from 1 to 65535.")
        if scheme.startswith("tcp"):
            return TcpTransport((host, port), is_server=scheme == "tcpin")
        is_server = scheme == "udpin" or (scheme == "udp" and not sends_first)
        return UdpTransport((host, port), is_server)
    except (OSError, ValueError) as error:
        remedy = f"Check that it exists, is not in use, and is open to this user. {_REMEDY}"
        raise StandcountError(address, f"the link cannot be opened ({error})", remedy) from error


class Transport:
    is_client = False  # the peer learns this address only from a sent packet

    def __init__(self, name: str) -> None:
        self.name = name
        self._handle: Any = None
        self._retry_at = 0.0

    @property
    def is_connected(self) -> bool:
        return self._handle is not None

    def fileno(self) -> int | None:
        try:
            return None if self._handle is None else self._handle.fileno()
        except OSError:  # a serial port on Windows, which is polled instead
            return None

    def read(self) -> bytes:
        try:
            if self._handle is None and time.monotonic() >= self._retry_at:
                self._retry_at = time.monotonic() + _RETRY_S
                self._handle = self._open_handle()
                log.info("%s: connected", self.name)
            return b"" if self._handle is None else self._read_bytes()
        except BlockingIOError:
            return b""
        except (OSError, ValueError) as error:
            self._handle_error(error)
            return b""

    def write(self, packet: bytes) -> None:
        """Send `packet`, or drop it if the output buffer is full."""
        try:
            if self._handle is not None:
                self._write_bytes(packet)
        except (BlockingIOError, serial.SerialTimeoutException):
            pass
        except OSError as error:
            self._handle_error(error)

    def confirm_peer(self) -> None:
        """Record that the data last read contained a valid packet."""

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            with contextlib.suppress(OSError):
                handle.close()

    def _handle_error(self, error: Exception) -> None:
        if self._handle is not None:
            log.warning("%s: connection lost (%s); reconnecting", self.name, error)
            Transport.close(self)

    def _open_handle(self) -> Any:
        raise NotImplementedError

    def _read_bytes(self) -> bytes:
        raise NotImplementedError

    def _write_bytes(self, packet: bytes) -> None:
        raise NotImplementedError


class SerialTransport(Transport):
    def __init__(self, device: str, baud: int) -> None:
        super().__init__(device)
        self._baud = baud
        self._handle = self._open_handle()

    def _open_handle(self) -> serial.Serial:
        return serial.Serial(self.name, self._baud, timeout=0, write_timeout=0.01, exclusive=True)

    def _read_bytes(self) -> bytes:
        return self._handle.read(_READ_BYTES)

    def _write_bytes(self, packet: bytes) -> None:
        self._handle.write(packet)


class UdpTransport(Transport):
    """When listening, sends only to peers from which it has received valid MAVLink."""

    def __init__(self, address: tuple[str, int], is_server: bool) -> None:
        super().__init__("udp:{}:{}".format(*address))
        self._address, self.is_client = address, not is_server
        self._peers: list[Any] = [] if is_server else [address]
        self._sender: Any = None
        self._handle = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._handle.setblocking(False)
        if is_server:
            self._handle.bind(address)

    @property
    def is_connected(self) -> bool:
        return bool(self._peers)

    @property
    def port(self) -> int:
        """The local port; 0 until a client has sent its first packet."""
        return int(self._handle.getsockname()[1])

    def confirm_peer(self) -> None:
        if self._peers[-1:] != [self._sender]:
            other_peers = [peer for peer in self._peers if peer != self._sender]
            self._peers = [*other_peers, self._sender][-_MAX_PEERS:]

    def _read_bytes(self) -> bytes:
        data, self._sender = self._handle.recvfrom(_READ_BYTES)
        return b"" if self.is_client and self._sender != self._address else data

    def _write_bytes(self, packet: bytes) -> None:
        if self.is_client and not self.port:
            self._handle.connect(self._address)  # binds only the interface on that route
        for peer in self._peers:
            self._handle.sendto(packet, peer)

    def _handle_error(self, error: Exception) -> None:
        """Ignore `error`: the socket stays usable if the peer or the network is down."""


class TcpTransport(Transport):
    def __init__(self, address: tuple[str, int], is_server: bool) -> None:
        super().__init__("tcp:{}:{}".format(*address))
        self._address = address
        self._server = socket.create_server(address) if is_server else None
        if self._server is not None:
            self._server.setblocking(False)

    def close(self) -> None:
        super().close()
        if self._server is not None:
            self._server.close()

    def _open_handle(self) -> socket.socket:
        if self._server is None:
            stream = socket.create_connection(self._address, timeout=0.3)
        else:
            stream = self._server.accept()[0]
        stream.setblocking(False)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # detects a disconnected cable
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 3000)
        return stream

    def _read_bytes(self) -> bytes:
        data = self._handle.recv(_READ_BYTES)
        if not data:
            raise ConnectionResetError("closed by the peer")
        return data

    def _write_bytes(self, packet: bytes) -> None:
        self._handle.send(packet)
