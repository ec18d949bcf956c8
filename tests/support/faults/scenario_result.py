"""The result of a fault scenario."""

from __future__ import annotations

from dataclasses import dataclass, field

from tests.support.faults.log_comparison import LogComparison


@dataclass
class ScenarioResult:
    """Checks must pass on any computer. Time limits apply only to an idle one."""

    checks: dict[str, bool] = field(default_factory=dict)
    timings: dict[str, tuple[float, float]] = field(default_factory=dict)  # (seconds, limit)

    def add_check(self, text: str, passed: object) -> None:
        self.checks[text] = self.checks.get(text, True) and bool(passed)

    def add_timing(self, text: str, seconds: float, limit_s: float) -> None:
        """Record `seconds` under `text`, keeping the largest value."""
        self.timings[text] = max(self.timings.get(text, (0.0, limit_s)), (seconds, limit_s))

    def check_duplicates(self, comparison: LogComparison) -> None:
        fraction = comparison.measure_duplicate_fraction()
        self.add_check(
            f"{fraction:.2%} of {comparison.plant_count:,} plants counted twice", fraction <= 0.01
        )

    @property
    def failures(self) -> list[str]:
        return [text for text, passed in self.checks.items() if not passed]

    def format_lines(self) -> list[tuple[bool, str]]:
        return [(passed, text) for text, passed in self.checks.items()] + [
            (seconds <= limit_s, f"{text}: {seconds:.2f} s (limit {limit_s:g} s)")
            for text, (seconds, limit_s) in self.timings.items()
        ]
