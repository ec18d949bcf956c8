import pytest
from hypothesis import given
from hypothesis import strategies as st

from standcount.edge.cameras.exposure import ExposureControl, compute_blur_px
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError


def converge_exposure(control, luminance):
    exposure = control.get_initial()
    for _ in range(12):
        level = min(luminance * exposure.time_us * 10 ** (exposure.gain_db / 20), 255)
        previous, exposure = exposure, control.compute_next(exposure, level)
    assert exposure == previous
    return exposure, level


@given(st.floats(0.001, 10), st.floats(0, 25), st.floats(0.1, 2))
def test_exposure_converges_to_target_brightness_within_blur_limit(luminance, speed_m_s, gsd_cm):
    control = ExposureControl(CameraSettings())
    control.update_cap(speed_m_s, gsd_cm)
    exposure, level = converge_exposure(control, luminance)
    assert compute_blur_px(exposure.time_us, speed_m_s, gsd_cm) <= 1 + 1e-9
    assert exposure.time_us <= 2000
    assert 99 < level < 122 or (level < 110 and exposure.gain_db == 18)


def test_fixed_exposure_and_gain_apply_until_blur_limit():
    control = ExposureControl(CameraSettings(exposure_us=3000, gain_db=4))
    assert converge_exposure(control, 0.01)[0] == (3000, 4)
    control.update_cap(5, 0.4)
    assert converge_exposure(control, 0.01)[0] == (pytest.approx(720), 4)


@pytest.mark.parametrize(("speed_m_s", "gsd_cm"), [(float("nan"), 0.4), (5, 0), (5, float("nan"))])
def test_invalid_speed_or_gsd_leaves_cap_unchanged(speed_m_s, gsd_cm):
    control = ExposureControl(CameraSettings())
    control.update_cap(10, 0.4)
    control.update_cap(speed_m_s, gsd_cm)
    assert control.cap_us == pytest.approx(400)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("frame_rate", 0),
        ("gain_db", -1),
        ("gamma", 0),
        ("region", (1, 0, 640, 480)),
        ("region", (0, 0, 0, 480)),
        ("white_balance", "sunny"),
        ("balance_ratios", (0, 1)),
        ("features", ("ReverseX",)),
    ],
)
def test_invalid_setting_is_named_in_error(key, value):
    with pytest.raises(StandcountError, match=f"camera.{key}"):
        CameraSettings(**{key: value})
