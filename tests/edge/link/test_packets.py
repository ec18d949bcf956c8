import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.edge.link import tlog
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.packets import MAX_PACKET_BYTES, PacketScanner
from standcount.edge.link.signing import SigningCodec, read_key

CODEC = mavlink.MAVLink(None, 1, 1)
KEY = bytes(range(32))


def pack_attitude(index, codec=CODEC, mavlink1=False):
    return codec.attitude_encode(index, 0.1, 0.2, 0.3, 0, 0, 0).pack(codec, mavlink1)


def scan_indices(scanner, data, final=False):
    return [message.time_boot_ms for _, message in scanner.scan_bytes(data, final)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.binary(max_size=40) | st.sampled_from([b"\xfd\xff\0\0\0\1\1\x1e\0\0", b"\xfe\x1c"])
    ),
    st.integers(1, 90),
)
def test_scanner_finds_every_packet_for_any_noise_and_chunk_size(noises, chunk_bytes):
    stream = b"".join(noise + pack_attitude(i, mavlink1=i % 2) for i, noise in enumerate(noises))
    scanner, scanned = PacketScanner({"ATTITUDE"}), []
    for start in range(0, len(stream), chunk_bytes):
        scanned += scan_indices(scanner, stream[start : start + chunk_bytes])
    assert scanned + scan_indices(scanner, b"", final=True) == list(range(len(noises)))


def test_scanner_does_not_buffer_noise():
    scanner, rng = PacketScanner(), random.Random(0)
    for noise in (b"\xfd" * 9999, b"\xfe\0" * 999, rng.getrandbits(800_000).to_bytes(10**5, "big")):
        assert not list(scanner.scan_bytes(noise))
        assert len(scanner._buffer) <= MAX_PACKET_BYTES


def pack_record(time_s, packet):
    return round(time_s * 1e6).to_bytes(8, "big") + packet


def test_corrupt_tlog_yields_valid_records(tmp_path, monkeypatch):
    monkeypatch.setattr(tlog, "_CHUNK_BYTES", 37)
    records = [pack_record(1.7e9 + i, pack_attitude(i, mavlink1=i % 2)) for i in range(8)]
    records[2] = records[2][:20]
    records[5] = pack_record(9e12, pack_attitude(5))  # a valid packet with a corrupt timestamp
    (tmp_path / "a.tlog").write_bytes(b"".join(records)[:-3])
    actual = [
        (timestamp - 1.7e9, message.time_boot_ms)
        for timestamp, message in tlog.read_tlog(tmp_path / "a.tlog")
    ]
    assert actual == [(i, i) for i in (0, 1, 3, 4, 6)]


@pytest.mark.parametrize("content", [b"", b"image,unix_time\n" * 50, None])
def test_invalid_tlog_is_named_in_error(tmp_path, content):
    if content is not None:
        (tmp_path / "b.tlog").write_bytes(content)
    with pytest.raises(StandcountError, match=r"b\.tlog"):
        list(tlog.read_tlog(tmp_path / "b.tlog"))


def create_signer(key, timestamp):
    codec = mavlink.MAVLink(None, 1, 1)
    codec.signing.secret_key, codec.signing.sign_outgoing = key, True
    codec.signing.timestamp = timestamp
    return codec


def test_signing_rejects_unsigned_forged_and_replayed_packets():
    codec, autopilot = SigningCodec(100, KEY), create_signer(KEY, 5000)
    scanner, first = PacketScanner(codec=codec), pack_attitude(1, autopilot)
    forged = pack_attitude(2, create_signer(bytes(32), 10**12))  # far ahead, and on the same stream
    stream = first + pack_attitude(3) + forged + first + pack_attitude(4, autopilot)
    assert scan_indices(scanner, stream) == [1, 4]
    assert autopilot.decode(bytearray(pack_attitude(5, codec))).get_signed()


def test_key_file_accepts_hex_or_passphrase(tmp_path):
    (tmp_path / "hex").write_text("\ufeff" + KEY.hex().upper() + "\r\n", encoding="utf-8")
    (tmp_path / "passphrase").write_text("abc\n")
    assert read_key(tmp_path / "hex") == KEY
    assert (
        read_key(tmp_path / "passphrase").hex().startswith("ba7816bf")
    )  # SHA-256's own test value


@pytest.mark.parametrize("use_v1", [False, True])
def test_quota_applies_per_sender(use_v1):
    flooder, vehicle = mavlink.MAVLink(None, 7, 1), mavlink.MAVLink(None, 1, 1)
    flood, vehicle_packet = (
        codec.attitude_encode(1, 0, 0, 0, 0, 0, 0).pack(codec, use_v1)
        for codec in (flooder, vehicle)
    )
    scanner = PacketScanner(quota=3)
    for _ in range(2):
        senders = [
            message.get_srcSystem()
            for _, message in scanner.scan_bytes(flood * 100 + vehicle_packet)
        ]
        assert senders == [7, 7, 7, 1]
        scanner.reset_quota()
