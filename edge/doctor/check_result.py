"""The result of one check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from standcount.edge.errors import StandcountError


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: str  # "ok", "warn", "fail", or "skip" where there is nothing to check
    detail: str
    remedy: str = ""
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_error(cls, name: str, error: StandcountError, hint: str = "") -> CheckResult:
        detail = error.cause if error.subject == name else f"{error.subject}: {error.cause}"
        return cls(name, "fail", detail, f"{error.remedy} {hint}".strip())

    @classmethod
    def from_conditions(
        cls, name: str, detail: str, remedy: str, warn: bool, fail: bool = False, **values: Any
    ) -> CheckResult:
        status = "fail" if fail else "warn" if warn else "ok"
        return cls(name, status, detail, "" if status == "ok" else remedy, values)


# The service opens the camera and the serial port exclusively.
SERVICE_HINT = "If the service is running, stop it first: sudo systemctl stop standcount"
