"""Cases that the simulated cameras lack: Hikrobot's white balance and an enabled trigger mode."""

import pytest

from standcount.edge.cameras.features import Features
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

RANGES = {
    "Width": (32, 3072),
    "Height": (32, 2048),
    "BalanceRatio": (1, 4095),
    "PixelFormat": ("Mono8", "RGB8Packed", "BayerRG12", "BayerGB8"),
}


class FakeHikrobot(Features):
    def __init__(self):
        self.ratios = {"Red": 1500, "Green": 1024, "Blue": 1900}
        self.values = {"Width": 640, "Height": 480, "OffsetX": 64, "OffsetY": 0}
        self.values.update(PixelFormat="Mono8", TriggerMode="On", ExposureAuto="Continuous")
        self.values.update(BalanceWhiteAuto="Continuous", BalanceRatioSelector="Red")

    def has_feature(self, name):
        return name in self.values or (
            name in RANGES and self.get_feature("BalanceWhiteAuto") == "Off"
        )

    def get_feature(self, name):
        ratio = self.ratios[self.values["BalanceRatioSelector"]]
        return ratio if name == "BalanceRatio" else self.values[name]

    def set_feature(self, name, text):
        if name == "BalanceRatio":
            self.ratios[self.values["BalanceRatioSelector"]] = int(text)
        else:
            self.values[name] = int(text) // 8 * 8 if text.isdecimal() else text

    def get_range(self, name):
        minimum, maximum, *extra_entries = RANGES[name]
        return (
            minimum,
            maximum - self.values["OffsetX"] if name == "Width" else maximum,
            *extra_entries,
        )


def test_apply_settings_restores_free_running_full_frame_mosaic():
    camera = FakeHikrobot()
    camera.apply_settings(CameraSettings())
    names = ("TriggerMode", "ExposureAuto", "PixelFormat", "OffsetX", "Width", "Height")
    assert [camera.get_feature(name) for name in names] == ["Off", "Off", "BayerGB8", 0, 3072, 2048]


@pytest.mark.parametrize("settings", [{}, {"white_balance": "once"}, {"balance_ratios": (1.5, 2)}])
def test_host_white_balance_gets_linear_unbalanced_values(settings):
    camera = FakeHikrobot()
    camera.values["GammaEnable"] = 1
    camera.apply_settings(CameraSettings(**settings))
    assert camera.ratios == {"Red": 1024, "Green": 1024, "Blue": 1024}
    assert (camera.values["BalanceWhiteAuto"], camera.values["GammaEnable"]) == ("Off", 0)


def test_camera_white_balance_is_kept_on_request():
    camera = FakeHikrobot()
    camera.apply_settings(CameraSettings(white_balance="camera"))
    assert (camera.values["BalanceWhiteAuto"], camera.ratios["Red"]) == ("Continuous", 1500)


def test_rounded_region_is_rejected():
    with pytest.raises(StandcountError, match="set Width to 1000, expected 1002"):
        FakeHikrobot().apply_settings(CameraSettings(region=(0, 0, 1002, 800)))
