"""Bundles from a simulated aircraft, and every bundle in the `bundles` directory beside this."""

import json
import socket
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from standcount.diagnostics import collection
from standcount.edge import cameras
from standcount.edge.doctor import bundle as bundle_format
from standcount.edge.doctor import payload
from standcount.edge.doctor.bundle import Bundle, read_bundle, write_bundle
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.signing import SigningCodec, read_key
from standcount.edge.link.tlog import read_tlog
from standcount.edge.link.transports import open_transport
from standcount.edge.pose import Pose
from standcount.export.calibration_set import ImageSet
from standcount.simulation.autopilot import Autopilot, Vehicle, write_tlog
from standcount.simulation.strip import Strip, StripCamera
from tests.doubles.command import run_standcount
from tests.doubles.jetson import jetson  # noqa: F401
from tests.doubles.model import render_dots, save_dot_model

STORED_BUNDLES = sorted(Path(__file__).with_name("bundles").glob("*.zip"))
CONFIG = """
[detector]
model = "model.onnx"
threads = 1
[camera]
source = "rtspsrc location=rtsp://pilot:camera-password@127.0.0.1/stream ! decodebin"
[lens]
focal_mm = 6
pixel_um = 2.4
[link]
mavlink = "flight.tlog"
signing_key_file = "key.txt"
"""


def create_vehicle():
    return Vehicle(lambda time_s: Pose(47.5, 8.25, 10.0, 0, 0, 0, altitude_m=400), system_id=7)


@pytest.fixture
def collect(tmp_path, monkeypatch):
    """Return a function that writes bundle.zip on a simulated aircraft, and reads it."""
    monkeypatch.chdir(tmp_path)
    save_dot_model(tmp_path / "model.onnx")
    write_tlog(tmp_path / "flight.tlog", create_vehicle(), 1)
    Path("key.txt").write_text("signing-passphrase")
    Path("standcount.toml").write_text(CONFIG)
    strip = Strip((320, 256), fps=50, lap_frames=1)
    select_driver = cameras._select_driver

    def select_simulated_driver(source, settings):
        if "!" in source:
            return lambda: StripCamera(strip, time.monotonic())
        return select_driver(source, settings)

    monkeypatch.setattr(cameras, "_select_driver", select_simulated_driver)
    monkeypatch.setattr(payload, "_MAX_FRAMES", 4)
    monkeypatch.setattr(collection, "_BENCH_FRAMES", 2)
    monkeypatch.setattr(collection, "DEFAULT_SIZE_WH", (64, 64))
    monkeypatch.setattr(ImageSet, "render_synthetic", lambda: ImageSet([render_dots()[0]]))

    def collect_bundle(*arguments):
        flags = ("--config", "standcount.toml", "--bundle", "bundle.zip")
        result = run_standcount("doctor", *flags, *arguments)
        assert "holds the aircraft's GNSS positions" in result.out, result.err
        return read_bundle(Path("bundle.zip"))

    return collect_bundle


def replay(path="bundle.zip"):
    result = run_standcount("doctor", "--replay", path, "--json")
    return result.exit_code, {check["name"]: check for check in result.data["checks"]}


@pytest.mark.parametrize("path", STORED_BUNDLES, ids=lambda path: path.stem)
def test_stored_bundle_replays(path):
    exit_code, checks = replay(path)
    assert exit_code == 0, checks


def test_jetson_bundle_is_complete_and_replays(collect, jetson):  # noqa: F811
    manifest, members = bundle = collect()
    assert manifest["errors"] == {}
    assert {"board", "power_mode", "versions"} <= manifest["computer"].keys()
    assert manifest["engine"]["candidates"]["fp16"]["agreement_f1"] == 1
    assert b"Engine generation completed" in members["engine.log"]
    assert (manifest["bench"]["backend"], len(manifest["bench"]["stages"])) == ("tensorrt", 5)
    assert [frame["pixel_format"] for frame in manifest["frames"]] == ["BayerRG8"] * 3
    assert len(members["frames/2.raw"]) == 320 * 256
    assert b"GNSS positions" in members["README.txt"]
    exit_code, checks = replay()
    assert exit_code == 0
    assert min(checks["count"]["values"]["plants"]) > 10
    assert checks["fix"]["detail"].startswith("3D at 47.50000, 8.25000")
    assert [checks[name]["status"] for name in ("picture", "focus")] == ["ok", "ok"]

    manifest["plants"][0] += 10
    write_bundle(Path("miscounted.zip"), bundle)
    exit_code, checks = replay("miscounted.zip")
    assert (exit_code, checks["count"]["status"]) == (1, "fail")
    assert "does not overwrite" in run_standcount("doctor", "--bundle", "bundle.zip").err


def test_bundle_holds_no_secret(collect):
    key, messages = read_key(Path("key.txt")), list(read_tlog(Path("flight.tlog")))
    messages.insert(5, (messages[5][0], mavlink.MAVLink_setup_signing_message(7, 1, key, 0)))
    codec = SigningCodec(1, key)
    Path("flight.tlog").write_bytes(
        b"".join(round(t * 1e6).to_bytes(8, "big") + each.pack(codec) for t, each in messages)
    )
    manifest, members = collect()
    content = json.dumps(manifest).encode() + b"".join(members.values())
    assert not [each for each in (key, b"passphrase", b"password", b"key.txt") if each in content]
    Path("bundled.tlog").write_bytes(members["flight.tlog"])
    flags = [message.get_msgbuf()[2] for _, message in read_tlog(Path("bundled.tlog"))]
    assert len(flags) > 50 and not any(flags)  # the incompatibility flag marks a signature


def test_live_telemetry_is_recorded(collect):
    Path("standcount.toml").write_text(CONFIG.replace('signing_key_file = "key.txt"', ""))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with closing(Autopilot(create_vehicle(), open_transport(f"udpout:{address}", 57600))):
        collect("--mavlink", f"udpin:{address}", "--wait", 2.5)
    exit_code, checks = replay()
    assert (exit_code, checks["link"]["detail"][:9]) == (0, "vehicle 7")


def test_faulty_aircraft_gives_bundle_that_replays(collect, jetson):  # noqa: F811
    jetson.trt.failing_builds = {"fp16", "fp32"}
    manifest, members = collect("--camera", "/dev/video987", "--mavlink", "absent.tlog")
    assert "no engine is usable" in manifest["errors"]["engine"]
    assert b"No implementation was found" in members["engine.log"]
    exit_code, checks = replay()
    assert (exit_code, {check["status"] for check in checks.values()}) == (0, {"skip"})


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("../model.onnx", b"", "unexpected member"),
        ("/model.onnx", b"", "unexpected member"),
        ("frames/0.raw", bytes(2 << 20), "exceeds the limit of 1 MiB"),
        ("model.onnx", b"", "'doctor' is missing"),
    ],
    ids=["parent", "absolute", "oversized", "incomplete"],
)
def test_invalid_bundle_is_rejected(tmp_path, monkeypatch, name, data, cause):
    path = tmp_path / "bundle.zip"
    write_bundle(path, Bundle({}, {}))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    monkeypatch.setattr(bundle_format, "MAX_BUNDLE_BYTES", 1 << 20)
    assert cause in run_standcount("doctor", "--replay", path).err
    path.write_bytes(path.read_bytes()[:-30])
    assert "not a valid bundle" in run_standcount("doctor", "--replay", path).err
