import functools
import itertools
import os
import socket
import timeit
import types
from contextlib import closing

import cv2
import pytest

from standcount.edge.doctor import computer, payload
from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.health import Health
from standcount.edge.images import write_image
from standcount.edge.link.transports import open_transport
from standcount.edge.pose import Pose
from standcount.simulation.autopilot import Autopilot, Vehicle, write_tlog
from standcount.simulation.field import render_field
from tests.doubles.command import run_standcount
from tests.doubles.jetson import jetson  # noqa: F401
from tests.doubles.model import render_dots, save_dot_model

# 2,500 px of focal length give the model's 0.4 cm a pixel from 10 m, over 1.28 x 1.02 m.
CONFIG = """
[detector]
model = "model.onnx"
threads = 1
[camera]
source = "frames.csv"
[lens]
focal_mm = 6
pixel_um = 2.4
[link]
mavlink = "flight.tlog"
[log]
out = "flights"
"""


def create_hovering_vehicle():
    return Vehicle(lambda time_s: Pose(47.5, 8.25, 10.0, 0, 0, 0, altitude_m=400), system_id=7)


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """Return a function that runs doctor, with a 10 frames/s camera, and maps names to checks."""
    save_dot_model(tmp_path / "model.onnx")
    write_image(tmp_path / "frames" / "a.png", render_dots()[0])
    (tmp_path / "frames.csv").write_text("image,unix_time\na.png,1\na.png,1.1\na.png,1.2\n")
    write_tlog(tmp_path / "flight.tlog", create_hovering_vehicle(), 1)
    monkeypatch.setattr("standcount.edge.doctor.read_health", Health)
    monkeypatch.setattr(computer.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=5e10))
    # The detector takes 1 ms regardless of this machine's load.
    ticks = itertools.count(step=1e-3)
    repeat = functools.partial(timeit.repeat, timer=lambda: next(ticks))
    monkeypatch.setattr(payload, "timeit", types.SimpleNamespace(repeat=repeat))

    def run_doctor(*arguments, config=CONFIG):
        (tmp_path / "standcount.toml").write_text(config)
        result = run_standcount(
            "doctor", "--config", tmp_path / "standcount.toml", *arguments, "--json"
        )
        checks = {check["name"]: types.SimpleNamespace(**check) for check in result.data["checks"]}
        assert all(c.remedy for c in checks.values() if c.status in ("warn", "fail"))
        assert result.exit_code == any(check.status == "fail" for check in checks.values())
        return checks

    return run_doctor


def get_failed_names(checks):
    return {name for name, check in checks.items() if check.status == "fail"}


def test_valid_setup_passes_and_reports_plan(doctor, tmp_path):
    checks = doctor("--height", 10, "--speed", 4)
    assert not get_failed_names(checks)
    assert checks["fix"].detail.startswith("3D at 47.50000, 8.25000")
    assert checks["resolution"].values["gsd_cm"] == pytest.approx(0.4)
    assert checks["blur"].values["longest_exposure_us"] == pytest.approx(1000)
    assert checks["overlap"].values == pytest.approx(
        {"overlap": 1 - 0.4 / 1.024, "swath_m": 1.28, "hectares_per_hour": 1.28 * 4 * 0.36}
    )
    text = run_standcount("doctor", "--config", tmp_path / "standcount.toml").out
    assert "0.40 cm/px at 10.0 m" in text
    assert text.endswith("Ready to fly.\n")
    assert not (tmp_path / "flights").exists()


@pytest.mark.parametrize(
    ("arguments", "name", "remedy"),
    [
        (["--height", 25], "resolution", "Fly at about 10 m"),
        (["--speed", 12], "overlap", "Fly at 7.2 m/s or slower"),
        (["--camera", "/dev/video987"], "camera", "Plug it in"),
        (["--lens", "absent.yaml"], "lens", ""),
        (["--model", "absent.onnx"], "engine", "standcount train"),
        (["--mavlink", "/dev/ttyABSENT"], "link", "systemctl stop standcount"),
        (["--out", os.path.join(__file__, "flights")], "disk", "log.out"),
    ],
)
def test_fault_fails_only_its_check(doctor, arguments, name, remedy):
    checks = doctor(*arguments)
    assert get_failed_names(checks) == {name}
    assert remedy in checks[name].remedy


def test_long_fixed_exposure_fails_blur_check(doctor):
    checks = doctor(config=CONFIG.replace("[camera]", "[camera]\nexposure_us = 5000"))
    assert get_failed_names(checks) == {"blur"}
    assert checks["blur"].values["blur_px"] == pytest.approx(6.25)


def test_black_image_is_reported(doctor, tmp_path):
    write_image(tmp_path / "frames" / "a.png", render_dots()[0] // 40)
    checks = doctor()
    assert "almost black" in checks["picture"].detail
    assert get_failed_names(checks) == {"focus"}


@pytest.mark.parametrize(("sigma_px", "is_ready"), [(0.7, True), (4, False)])
def test_defocus_prevents_ready_to_fly(doctor, tmp_path, sigma_px, is_ready):
    bgr = cv2.GaussianBlur(render_field(320, 256).bgr, (0, 0), sigma_px)
    write_image(tmp_path / "frames" / "a.png", bgr)
    assert get_failed_names(doctor("--speed", 4)) == (set() if is_ready else {"focus"})


def test_disabled_service_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(computer, "SERVICE_UNIT", tmp_path / "standcount.service")
    computer.SERVICE_UNIT.touch()
    assert "systemctl enable --now" in computer.check_service().remedy
    (tmp_path / "multi-user.target.wants").mkdir()
    (tmp_path / "multi-user.target.wants/standcount.service").symlink_to(computer.SERVICE_UNIT)
    assert computer.check_service().status == "ok"


def test_position_without_fix_fails(doctor, tmp_path):
    vehicle = create_hovering_vehicle()
    vehicle.has_fix = False
    write_tlog(tmp_path / "flight.tlog", vehicle, 1)
    assert get_failed_names(doctor()) == {"fix"}


def test_jetson_requires_engine(doctor, tmp_path, jetson):  # noqa: F811
    assert "standcount engine --model" in doctor()["engine"].remedy
    assert run_standcount("engine", tmp_path / "model.onnx").exit_code == 0
    assert "on tensorrt fp16" in doctor()["engine"].detail


def test_link_check_passes_only_with_live_autopilot(doctor):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    assert get_failed_names(doctor("--mavlink", f"udpin:{address}", "--wait", 0.1)) == {"link"}
    with closing(Autopilot(create_hovering_vehicle(), open_transport(f"udpout:{address}", 57600))):
        checks = doctor("--mavlink", f"udpin:{address}", "--wait", 60)
    assert not get_failed_names(checks)
    assert "vehicle 7" in checks["link"].detail
    assert "from GNSS time" in checks["clock"].detail


def test_live_camera_exposure_is_capped_for_plan(doctor, monkeypatch):
    pytest.importorskip("gi")
    from standcount.edge.cameras.aravis import load_aravis

    for interface in ("GigEVision", "USB3Vision"):  # discovery would broadcast
        load_aravis().disable_interface(interface)
    monkeypatch.setattr(payload, "_MAX_FRAMES", 3)
    config = CONFIG.replace('"frames.csv"', '"aravis:Fake_1"\nregion = [0, 0, 320, 256]')
    checks = doctor("--speed", 2.5, config=config)
    assert checks["camera"].detail.startswith("Aravis Fake BayerRG8, 320 x 256")
    assert checks["blur"].values == pytest.approx({"blur_px": 1, "exposure_us": 1600})


@pytest.mark.parametrize(("free_mb", "status"), [(10, "fail"), (700, "warn"), (9e4, "ok")])
def test_disk_status_follows_free_space(tmp_path, monkeypatch, free_mb, status):
    usage = types.SimpleNamespace(free=free_mb * 1e6)
    monkeypatch.setattr(computer.shutil, "disk_usage", lambda _: usage)
    assert computer.check_disk(LogSettings(out=str(tmp_path))).status == status


def test_computer_checks_follow_readings(tmp_path, monkeypatch):
    statuses = [computer.check_temperature(Health(c)).status for c in (None, 50, 75, 90)]
    assert statuses == ["skip", "ok", "warn", "fail"]
    assert "nvpmodel -m 8" in computer.check_power(Health(50, "10W", (8, "20W"))).remedy
    assert computer.check_clock(3600).status == "warn"
    monkeypatch.setattr(computer, "USBFS_LIMIT", tmp_path / "limit")
    for text, status in (("16\n", "warn"), ("1000\n", "ok"), ("0\n", "ok")):
        computer.USBFS_LIMIT.write_text(text)
        assert computer.check_usb_memory().status == status
