import pytest

from standcount.edge.detection.detector import Detector
from standcount.simulation.field import render_field
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from tests.ingest.makers import DETECTOR_SETTINGS


@pytest.fixture(scope="session")
def reference():
    detector = Detector(DETECTOR_SETTINGS)
    yield detector
    detector.close()


@pytest.fixture(scope="session")
def ground():
    return render_field(1100, 800, seed=5).bgr


@pytest.fixture(scope="session")
def short_flight():
    """Two short passes; about 15 frames."""
    plan = FlightPlan((640, 480), length_m=3.0, speed_m_s=1.5, fps=2.0, readout_s=0.0, seed=2)
    return SimulatedFlight(plan)
