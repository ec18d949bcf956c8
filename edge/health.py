"""The computer's temperature, power mode and cores, from Linux's and NVIDIA's own files."""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from standcount.edge.errors import StandcountError

HOT_C = 85.0  # Jetsons start to throttle at about 90 (Xavier) and 99 (Orin)
_FAULTY_ONNXRUNTIME_RANGE = ((1, 19), (1, 27))  # the first faulty release, and the first fixed one


@dataclass(frozen=True)
class Health:
    """A reading that is unavailable is None, never zero."""

    temperature_c: float | None = None  # of the hottest sensor
    power_mode: str | None = None
    best_power_mode: tuple[int, str] | None = None  # the number and name of the most powerful

    @property
    def is_underpowered(self) -> bool:
        mode, best = self.power_mode, self.best_power_mode
        return bool(best and mode and _rank_mode(mode) < _rank_mode(best[1]))

    def list_warnings(self) -> list[str]:
        """Return pilot warnings, which omit the reading so that duplicates compare equal."""
        is_hot = self.temperature_c is not None and self.temperature_c >= HOT_C
        return ["Computer is hot: counting may slow"] if is_hot else []

    def to_dict(self) -> dict[str, Any]:
        return {"temperature_c": self.temperature_c, "power_mode": self.power_mode}


def read_health(root: Path = Path("/")) -> Health:
    pattern = r"^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=(\S+?)\s*>"
    matches = re.findall(pattern, _read_text(root / "etc/nvpmodel.conf"), re.MULTILINE)
    modes = {int(mode_id): name for mode_id, name in matches}
    status = re.search(r"pmode:(\d+)", _read_text(root / "var/lib/nvpmodel/status"))
    return Health(
        max(_read_temperatures_c(root), default=None),
        modes.get(int(status[1])) if status else None,
        max(modes.items(), key=lambda mode: _rank_mode(mode[1]), default=None),
    )


def check_onnxruntime_safety(root: Path = Path("/")) -> None:
    """Raise StandcountError if importing onnxruntime could abort this process.

    On Arm, some releases index past an array when a CPU core is offline, as in most power modes.
    """
    online, present = (
        _read_text(root / "sys/devices/system/cpu" / name) for name in ("online", "present")
    )
    if platform.machine() != "aarch64" or online == present:
        return
    try:
        version = metadata.version("onnxruntime")
    except metadata.PackageNotFoundError:  # a build with another name, such as onnxruntime-gpu
        return
    first_faulty, first_fixed = _FAULTY_ONNXRUNTIME_RANGE
    if first_faulty <= tuple(map(int, re.findall(r"\d+", version)[:2])) < first_fixed:
        cause = f"version {version} can abort while a CPU core is offline"
        remedy = "Run systemd/install.sh again, or: pip install 'onnxruntime<1.19'"
        raise StandcountError("onnxruntime", cause, remedy)


def _read_temperatures_c(root: Path) -> list[float]:
    readings = []
    for zone in root.glob("sys/class/thermal/thermal_zone*"):
        text = _read_text(zone / "temp").strip()
        # The PMIC's sensor always reads 100, and a disabled sensor reads -256.
        if text.lstrip("-").isdecimal() and "pmic" not in _read_text(zone / "type").lower():
            readings.append(int(text) / 1000)
    return [value for value in readings if -50 < value < 150]


def _rank_mode(mode: str) -> tuple[float, ...]:
    """Return a sort key for mode names such as 15W, MODE_20W_6CORE, MAXN and MAXN_SUPER."""
    if "MAXN" in mode.upper():
        return (float("inf"), len(mode))
    watts, cores = (re.search(rf"(\d+){unit}", mode.upper()) for unit in ("W", "CORE"))
    return (int(watts[1]) if watts else 0, int(cores[1]) if cores else 0)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:  # a suspended sensor returns None
            return (file.read() or b"").decode(errors="replace")
    except OSError:
        return ""
