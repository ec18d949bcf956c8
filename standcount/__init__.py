"""Count soybean and maize seedlings from the air. Each name is imported on first use."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

# In a checkout, edge, export and calibration are siblings of this package's directory.
_CHECKOUT_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
if os.path.exists(os.path.join(_CHECKOUT_ROOT, "edge", "py.typed")):
    __path__.append(_CHECKOUT_ROOT)

from standcount.edge import RELEASE  # noqa: E402

__version__ = RELEASE

if TYPE_CHECKING:
    from standcount.counting import count as count
    from standcount.edge.config import load_config as load_config
    from standcount.edge.detection.detections import Detections as Detections
    from standcount.edge.detection.detector import Detector as Detector
    from standcount.edge.detection.settings import DetectorSettings as DetectorSettings
    from standcount.edge.errors import StandcountError as StandcountError
    from standcount.edge.flightlog import open_flight as open_flight
    from standcount.edge.images import read_image as read_image
    from standcount.edge.rows.guidance import Guide as Guide
    from standcount.edge.rows.settings import GuidanceSettings as GuidanceSettings
    from standcount.flying import fly as fly
    from standcount.ingest.settings import CountSettings as CountSettings
    from standcount.planning.settings import PlanSettings as PlanSettings
    from standcount.planning.survey import plan_survey as plan_survey
    from standcount.review.settings import ReviewSettings as ReviewSettings
    from standcount.review.summary import review_flight as review_flight
    from standcount.review.units import Rates as Rates
    from standcount.training.run import train as train
    from standcount.training.settings import TrainSettings as TrainSettings

_MODULE_BY_NAME = {
    "CountSettings": "standcount.ingest.settings",
    "Detections": "standcount.edge.detection.detections",
    "Detector": "standcount.edge.detection.detector",
    "DetectorSettings": "standcount.edge.detection.settings",
    "GuidanceSettings": "standcount.edge.rows.settings",
    "Guide": "standcount.edge.rows.guidance",
    "PlanSettings": "standcount.planning.settings",
    "Rates": "standcount.review.units",
    "ReviewSettings": "standcount.review.settings",
    "StandcountError": "standcount.edge.errors",
    "TrainSettings": "standcount.training.settings",
    "count": "standcount.counting",
    "fly": "standcount.flying",
    "load_config": "standcount.edge.config",
    "open_flight": "standcount.edge.flightlog",
    "plan_survey": "standcount.planning.survey",
    "read_image": "standcount.edge.images",
    "review_flight": "standcount.review.summary",
    "train": "standcount.training.run",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'standcount' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_BY_NAME})
