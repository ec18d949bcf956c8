import contextlib
import socket
import time

import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.link.settings import DEFAULT_ADDRESS
from standcount.edge.link.transports import open_transport


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def can_deliver(sender, receiver):
    for _ in range(3000):
        sender.read()
        sender.write(b"x")
        if receiver.read():
            receiver.confirm_peer()
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize(
    ("server_scheme", "client_scheme"), [("udpin", "udpout"), ("tcpin", "tcp")]
)
def test_transport_is_bidirectional_and_survives_peer_restart(server_scheme, client_scheme):
    port = find_free_port()
    with contextlib.closing(open_transport(f"{client_scheme}:127.0.0.1:{port}", 0)) as client:
        for _ in range(2):
            with contextlib.closing(
                open_transport(f"{server_scheme}://127.0.0.1:{port}", 0)
            ) as server:
                assert can_deliver(client, server)
                assert can_deliver(server, client)


def test_default_address_is_loopback():
    assert DEFAULT_ADDRESS.startswith("udpin:127.0.0.1:")
    with contextlib.closing(open_transport(f"udp:{find_free_port()}", 0)) as transport:
        assert transport._handle.getsockname()[0] == "127.0.0.1"
        assert not transport.is_connected


@pytest.mark.parametrize("address", ["udp:", "udpin:127.0.0.1:99999", "{}/ttyNone,57600", ""])
def test_invalid_address_is_rejected(address, tmp_path):
    with pytest.raises(StandcountError):
        open_transport(address.format(tmp_path), 57600)
