"""The `[camera]` section of the config."""

from __future__ import annotations

import math
from dataclasses import dataclass

from standcount.edge.errors import StandcountError

WHITE_BALANCES = ("soil", "camera", "once", "auto")


@dataclass(frozen=True)
class CameraSettings:
    source: str | None = None  # as for --camera
    frame_rate: float | None = None  # frames a second; the camera's own by default
    region: tuple[int, int, int, int] | None = None  # x, y, width, height on the sensor
    size: tuple[int, int] | None = None  # a V4L2 camera's mode; its largest by default
    pixel_format: str | None = None  # GenICam's name, or a V4L2 code such as MJPG
    exposure_us: float | None = None  # automatic by default; either way it is capped for blur
    max_exposure_us: float = 2000.0
    max_blur_px: float = 1.0  # maximum image motion during an exposure
    gain_db: float | None = None  # automatic by default
    max_gain_db: float = 18.0
    brightness: float = 110.0  # the mean level, out of 255, that automatic exposure targets
    gamma: float | None = None  # by default 2.2 for linear sensor values, and otherwise 1
    white_balance: str = "soil"  # measured on the host ("soil", "once") or left to the camera
    balance_ratios: tuple[float, float] | None = None  # fixed red and blue gains, with green at 1
    features: tuple[str, ...] = ()  # further GenICam features, as "Name=value", set in order
    stall_s: float = 1.0  # reconnect after this long without a new frame
    video_start_time: float | None = None  # unix time of a video's first frame, on the tlog's clock

    @property
    def is_balanced_on_host(self) -> bool:
        return bool(self.balance_ratios) or self.white_balance in ("soil", "once")

    def __post_init__(self) -> None:
        def require(key: str, is_valid: bool, expected: str) -> None:
            if not is_valid:
                cause = f"{getattr(self, key)!r} is not allowed"
                raise StandcountError(f"camera.{key}", cause, f"Make it {expected}.")

        for key in ("frame_rate", "exposure_us", "max_exposure_us", "max_blur_px", "stall_s"):
            value = getattr(self, key)
            require(key, value is None or 0 < value < math.inf, "a positive number")
        for key in ("gain_db", "max_gain_db"):
            require(key, 0 <= (getattr(self, key) or 0) <= 60, "from 0 to 60")
        require("gamma", self.gamma is None or 0.3 <= self.gamma <= 3, "from 0.3 to 3")
        size = self.size or (1, 1)
        require("size", len(size) == 2 and min(size) > 0, "[width, height] in pixels")
        require("brightness", 10 <= self.brightness <= 240, "from 10 to 240")
        require("white_balance", self.white_balance in WHITE_BALANCES, " or ".join(WHITE_BALANCES))
        region, ratios = self.region or (0, 0, 2, 2), self.balance_ratios or (1, 1)
        is_rectangle = len(region) == 4 and min(region[:2]) >= 0 and min(region[2:]) > 0
        require("region", is_rectangle, "[x, y, width, height] in pixels")
        # An odd offset shifts the Bayer pattern, which not every camera reports.
        require("region", not any(value % 2 for value in region), "four even numbers")
        is_valid_pair = len(ratios) == 2 and all(0 < ratio <= 16 for ratio in ratios)
        require("balance_ratios", is_valid_pair, "[red, blue], each above 0 and at most 16")
        require("features", all("=" in item for item in self.features), 'a list of "Name=value"')
