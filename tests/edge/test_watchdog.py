import os
import socket

import pytest

from standcount.edge import watchdog


@pytest.mark.parametrize("address", ["notify", f"@standcount-test-{os.getpid()}"], ids=["", "@"])
def test_notifications_reach_socket_without_blocking(tmp_path, monkeypatch, address):
    address = address if address[0] == "@" else str(tmp_path / address)
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address.replace("@", "\0"))
        systemd.settimeout(10)
        watchdog.extend_start_timeout("Building\nREADY=1", 60)
        watchdog.notify_ready()
        watchdog.notify_watchdog()
        watchdog.notify_stopping()
        assert [systemd.recv(100) for _ in range(5)] == [
            b"STATUS=Building READY=1",
            b"EXTEND_TIMEOUT_USEC=60000000",
            b"READY=1",
            b"WATCHDOG=1",
            b"STOPPING=1",
        ]
        for _ in range(1000):  # a full socket buffer must not block the frame loop
            watchdog.notify_watchdog()
        assert systemd.recv(100) == b"WATCHDOG=1"
