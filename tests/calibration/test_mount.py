import pytest

from standcount.calibration.mount import check_mount_estimate, format_mount_config
from standcount.edge.config import load_config
from standcount.edge.errors import StandcountError
from standcount.review.refinement import refine_flight
from tests.doubles.replay import Replay, SownFlight


def test_mount_config_recovers_angles_and_latency(tmp_path):
    flight = SownFlight(passes=3, sidelap=0.5, mount_deg=(184, 3, -2), latency_s=0.06, rtk=True)
    replay = Replay(flight)
    path = tmp_path / "config.toml"
    refinement = refine_flight(replay.header, replay.records)
    check_mount_estimate(refinement)
    path.write_text(format_mount_config(refinement))
    settings = load_config(path).mapping
    assert settings.mount_yaw_deg % 360 == pytest.approx(184, abs=2.5)
    assert settings.mount_deg[1:] == pytest.approx((3, -2), abs=0.8)
    assert settings.latency_s == pytest.approx(0.06, abs=0.012)


@pytest.mark.parametrize(("length_m", "cause"), [(1.0, "8 are needed"), (8.0, "slope")])
def test_mount_estimate_rejects_insufficient_flight(length_m, cause):
    replay = Replay(SownFlight(passes=1, length_m=length_m))
    with pytest.raises(StandcountError, match=cause):
        check_mount_estimate(refine_flight(replay.header, replay.records))
