import os

# Set before numpy and torch load: the tests already run one process per core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import hypothesis  # noqa: E402
import pytest  # noqa: E402

import standcount.edge  # noqa: E402, F401  (turns onnxruntime's telemetry off)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

HAS_ALL_EXTRAS = os.environ.get("CI") and not os.environ.get("STANDCOUNT_BASE_ONLY")


def _fail_if_skipped(report):
    if HAS_ALL_EXTRAS and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = (
            "failed",
            f"tests must not be skipped in CI: {report.longrepr}",
        )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    _fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _fail_if_skipped((yield).get_result())
