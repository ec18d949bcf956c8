import pytest

from standcount.simulation.strip import Strip
from tests.support.faults.scenarios import SCENARIOS


@pytest.mark.parametrize("name", SCENARIOS)
def test_daemon_survives_fault(name):
    result = SCENARIOS[name](Strip(), full=False)
    assert result.checks and not result.failures
