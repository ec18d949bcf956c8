"""Checks of the companion computer itself."""

from __future__ import annotations

import shutil
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

from standcount.edge.doctor.check_result import CheckResult
from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.health import HOT_C, Health

USBFS_LIMIT = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")
SERVICE_UNIT = Path("/etc/systemd/system/standcount.service")
_MIN_USBFS_MB = 200
_DETECTIONS_MB = 500  # space for a long flight's detections, in addition to its snapshots
_WARM_C = 70.0  # at rest; counting adds 10 to 20 degrees
_EARLIEST_UNIX_S = (
    1_767_225_600  # 2026; a Jetson without a clock battery boots with an earlier date
)
_CLOCK_TOLERANCE_S = 60.0


def check_disk(settings: LogSettings) -> CheckResult:
    output_directory = Path(settings.out).absolute()
    try:
        directory = next(filter(Path.exists, (output_directory, *output_directory.parents)))
        tempfile.TemporaryFile(dir=directory).close()  # permissions do not show a read-only card
    except OSError as error:
        remedy = "Set log.out to a directory that this user can write to, or join its group."
        return CheckResult("disk", "fail", f"{settings.out}: {error.strerror}", remedy)
    free_mb = shutil.disk_usage(directory).free / 1e6
    recommended_mb = settings.reserve_mb + settings.evidence_mb + _DETECTIONS_MB
    return CheckResult.from_conditions(
        "disk",
        f"{free_mb / 1e3:.1f} GB free for {settings.out}",
        f"Copy old flights off and delete them, to leave {recommended_mb / 1e3:.1f} GB or more.",
        fail=free_mb < settings.reserve_mb,
        warn=free_mb < recommended_mb,
        free_mb=round(free_mb),
    )


def check_clock(gnss_offset_s: float | None) -> CheckResult:
    """Warn of a wrong wall clock. It never fails, because counts do not depend on it."""
    now = time.time()
    detail = f"{datetime.fromtimestamp(now, timezone.utc):%Y-%m-%d %H:%M} UTC"
    if gnss_offset_s is not None:
        detail += f", {abs(gnss_offset_s):.1f} s from GNSS time"
    remedy = "Set it with 'sudo date -s' or a network, or fit a clock battery. Counts ignore it."
    is_wrong = now < _EARLIEST_UNIX_S or abs(gnss_offset_s or 0) > _CLOCK_TOLERANCE_S
    return CheckResult.from_conditions("clock", detail, remedy, warn=is_wrong)


def check_service() -> CheckResult:
    if not SERVICE_UNIT.exists():
        return CheckResult("service", "skip", "the service is not installed")
    is_enabled = (SERVICE_UNIT.parent / "multi-user.target.wants" / SERVICE_UNIT.name).exists()
    return CheckResult.from_conditions(
        "service",
        "starts at boot" if is_enabled else "does not start at boot",
        "Once the other checks pass, run: sudo systemctl enable --now standcount",
        warn=not is_enabled,
    )


def check_power(health: Health) -> CheckResult:
    if health.power_mode is None or health.best_power_mode is None:
        return CheckResult("power mode", "skip", "this computer has no nvpmodel")
    remedy = (
        "For full speed, run 'sudo nvpmodel -m {}' ({}), if the supply can feed it."
        " Then run 'standcount engine', since the mode can need another engine."
    ).format(*health.best_power_mode)
    return CheckResult.from_conditions(
        "power mode", health.power_mode, remedy, warn=health.is_underpowered
    )


def check_temperature(health: Health) -> CheckResult:
    if health.temperature_c is None:
        return CheckResult("temperature", "skip", "this computer reports no temperature")
    return CheckResult.from_conditions(
        "temperature",
        f"{health.temperature_c:.0f} °C",
        "Shade it, and check its fan and vents. A hot Jetson slows down and misses ground.",
        fail=health.temperature_c >= HOT_C,
        warn=health.temperature_c >= _WARM_C,
        temperature_c=health.temperature_c,
    )


def check_usb_memory() -> CheckResult:
    if not USBFS_LIMIT.is_file():
        return CheckResult("USB memory", "skip", "this computer has no usbfs")
    limit_mb = int(USBFS_LIMIT.read_text())
    return CheckResult.from_conditions(
        "USB memory",
        f"usbfs allows {limit_mb} MB" if limit_mb else "usbfs has no limit",
        f"Run systemd/install.sh, or until the next boot: echo 1000 | sudo tee {USBFS_LIMIT}",
        warn=0 < limit_mb < _MIN_USBFS_MB,
    )
