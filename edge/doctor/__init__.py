"""Pre-flight checks. The checks are independent, and each failure states its remedy."""

from __future__ import annotations

import dataclasses
from typing import Any

from standcount.edge.config import Config
from standcount.edge.doctor import computer
from standcount.edge.doctor.payload import Payload
from standcount.edge.doctor.plan import check_plan
from standcount.edge.doctor.vehicle import RecordingTelemetry, check_vehicle
from standcount.edge.health import read_health


def run_checks(
    config: Config,
    height_m: float | None = None,
    speed_m_s: float = 5.0,
    wait_s: float = 5.0,
    payload: Payload | None = None,
    telemetry: RecordingTelemetry | None = None,
) -> dict[str, Any]:
    """Return the report. Pass `payload` and `telemetry` to keep the frames and messages."""
    payload, health = payload or Payload(config, height_m), read_health()
    results = list(payload.run_checks())
    if (config.camera.source or "").lower().startswith(("aravis:", "gentl:")):
        results.append(computer.check_usb_memory())
    vehicle_results, gnss_offset_s = check_vehicle(config, wait_s, telemetry)
    results += [
        *vehicle_results,
        computer.check_disk(config.log),
        computer.check_clock(gnss_offset_s),
        computer.check_service(),
        computer.check_power(health),
        computer.check_temperature(health),
        *check_plan(config, payload, height_m, speed_m_s),
    ]
    return {
        "ok": not any(result.status == "fail" for result in results),
        "checks": [dataclasses.asdict(result) for result in results],
    }


def format_report(report: dict[str, Any]) -> str:
    verdict = "Ready to fly." if report["ok"] else "Not ready to fly."
    return f"{format_checks(report)}\n{verdict}"


def format_checks(report: dict[str, Any]) -> str:
    lines = []
    for check in report["checks"]:
        status = check["status"].upper() if check["remedy"] else check["status"]
        lines.append(f"{status:<5} {check['name']:<12} {check['detail']}")
        if check["remedy"]:
            lines.append(f"{'':<18} {check['remedy']}")
    return "\n".join(lines)
