"""Configuration of a GenICam camera, independent of the transport library."""

from __future__ import annotations

import abc
import contextlib
import logging
from typing import Any

from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

log = logging.getLogger(__name__)

# The standard name first, then those of older cameras.
_EXPOSURE_NAMES = ("ExposureTime", "ExposureTimeAbs")
_GAIN_NAMES = ("Gain", "GainAbs", "GainRaw")
_FRAME_RATE_NAMES = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
_RATIO_NAMES = ("BalanceRatio", "BalanceRatioAbs")
# A camera retains the previous program's settings until it is powered off.
_FREE_RUNNING = {"AcquisitionMode": "Continuous", "TriggerMode": "Off"}
_MANUAL_EXPOSURE = {"ExposureMode": "Timed", "ExposureAuto": "Off", "GainAuto": "Off"}


class Features(abc.ABC):
    """A camera's named features. Each driver implements the four abstract methods."""

    @abc.abstractmethod
    def has_feature(self, name: str) -> bool: ...

    @abc.abstractmethod
    def get_feature(self, name: str) -> Any: ...

    @abc.abstractmethod
    def set_feature(self, name: str, text: str) -> None:
        """Set feature `name`, of any type, from `text`."""

    @abc.abstractmethod
    def get_range(self, name: str) -> tuple[Any, ...]:
        """Return a numeric feature's minimum and maximum, or an enumeration's entries."""

    def apply_settings(self, settings: CameraSettings) -> None:
        for name, value in {**_FREE_RUNNING, **_MANUAL_EXPOSURE}.items():
            if self.has_feature(name):
                self._set_checked(name, value, "features")
        self._select_format(settings.pixel_format)  # it determines which features are available
        self._disable_processing(settings)
        for item in settings.features:
            name, _, value = item.partition("=")
            self._set_checked(name.strip(), value.strip(), "features")
        self._select_format(settings.pixel_format)  # a feature such as ReverseX changes the mosaic
        self._select_region(settings.region)
        if settings.white_balance == "auto" and not settings.is_balanced_on_host:
            self._set_checked("BalanceWhiteAuto", "Continuous", "white_balance")
        if settings.frame_rate:
            if self.has_feature("AcquisitionFrameRateEnable"):
                self._set_checked("AcquisitionFrameRateEnable", "1", "frame_rate")
            if self._set_nearest(_FRAME_RATE_NAMES, settings.frame_rate) is None:
                log.warning("This camera's frame rate cannot be set.")

    def set_exposure(self, requested: Exposure) -> Exposure | None:
        time_us = self._set_nearest(_EXPOSURE_NAMES, requested.time_us)
        if not time_us:
            return None
        return Exposure(time_us, self._set_nearest(_GAIN_NAMES, requested.gain_db) or 0.0)

    def build_description(self) -> str:
        names = ("DeviceVendorName", "DeviceModelName", "PixelFormat")
        return " ".join(str(self.get_feature(name)) for name in names if self.has_feature(name))

    def _select_format(self, requested: str | None) -> None:
        supported = [name for name in FORMATS if name in self.get_range("PixelFormat")]
        matches = [name for name in supported if name.lower() == (requested or name).lower()]
        if not matches:
            cause = f"this camera offers no {requested or '8-bit format'} that can be used"
            remedy = f"Choose from: {', '.join(supported)}." if supported else "Use another camera."
            raise StandcountError("camera.pixel_format", cause, remedy)
        self._set_checked("PixelFormat", matches[0], "pixel_format")

    def _select_region(self, region: tuple[int, int, int, int] | None) -> None:
        for offset in filter(self.has_feature, ("OffsetX", "OffsetY")):  # they limit the size
            self._set_checked(offset, "0", "region")
        full_size = (self.get_range(name)[1] for name in ("Width", "Height"))
        x, y, width, height = region or (0, 0, *full_size)
        for name, value in (("Width", width), ("Height", height), ("OffsetX", x), ("OffsetY", y)):
            if value:
                self._set_checked(name, str(value), "region")
                if (actual := self.get_feature(name)) != value:  # would invalidate the calibration
                    cause = f"the camera set {name} to {actual}, expected {value}"
                    raise StandcountError("camera.region", cause, "Use the camera's value.")

    def _disable_processing(self, settings: CameraSettings) -> None:
        """Request linear, unbalanced values, so that a reconnected camera gives the same colours.

        A camera that rejects a request still counts, so errors are ignored.
        """
        with contextlib.suppress(Exception):  # each library has its own exception types
            if self.has_feature("GammaEnable"):
                self.set_feature("GammaEnable", "0")
            else:
                self._set_nearest(("Gamma",), 1.0)
        if not settings.is_balanced_on_host:
            return
        with contextlib.suppress(Exception):
            if self.has_feature("BalanceWhiteAuto"):
                self.set_feature("BalanceWhiteAuto", "Off")
            if ratio_name := next(filter(self.has_feature, _RATIO_NAMES), None):
                self.set_feature("BalanceRatioSelector", "Green")
                unity = self.get_feature(ratio_name)  # 1.0 on most cameras, 1024 on Hikrobot's
                for colour in ("Red", "Blue"):
                    self.set_feature("BalanceRatioSelector", colour)
                    self._set_nearest(_RATIO_NAMES, unity)

    def _set_nearest(self, names: tuple[str, ...], value: float) -> float | None:
        name = next(filter(self.has_feature, names), None)
        if name is None:
            return None
        minimum, maximum = self.get_range(name)
        value = min(max(value, minimum), maximum)
        self.set_feature(name, repr(int(value) if isinstance(minimum, int) else float(value)))
        return float(self.get_feature(name))

    def _set_checked(self, name: str, text: str, config_key: str) -> None:
        remedy = "Correct or remove that setting."
        if not self.has_feature(name):
            raise StandcountError(f"camera.{config_key}", f"this camera has no {name}", remedy)
        try:
            if str(self.get_feature(name)) != text:  # a read-only feature rejects every write
                self.set_feature(name, text)
        except Exception as error:  # each library has its own exception types
            cause = f"the camera refused {name}={text} ({error})"
            raise StandcountError(f"camera.{config_key}", cause, remedy) from error
