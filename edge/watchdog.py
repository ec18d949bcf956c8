"""systemd's notification protocol (sd_notify). Outside a service, every call does nothing."""

from __future__ import annotations

import contextlib
import os
import socket


def notify_ready() -> None:
    """Report the end of start-up, which arms the watchdog timer."""
    _send_notification("READY=1")


def notify_watchdog() -> None:
    """Reset the watchdog timer. Call only on real progress, at most a few times per second."""
    _send_notification("WATCHDOG=1")


def notify_stopping() -> None:
    _send_notification("STOPPING=1")


def notify_status(text: str) -> None:
    """Set the line that `systemctl status` shows to `text`."""
    _send_notification("STATUS=" + " ".join(text.split()))


def extend_start_timeout(reason: str, timeout_s: float) -> None:
    """Extend the start-up timeout by `timeout_s`, and show `reason` as the status."""
    notify_status(reason)
    _send_notification(f"EXTEND_TIMEOUT_USEC={round(timeout_s * 1e6)}")


def _send_notification(message: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    # A failed notification must never block or end a flight.
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
