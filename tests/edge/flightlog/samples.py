"""Seeded records for the flight log's tests."""

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.pose import Pose
from standcount.edge.records import FlightHeader, FrameRecord, FrameStatus

HEADER = FlightHeader("daemon", ("soybean", "weed"), {"sha256": "ab"}, None, {"log": {"out": "é"}})
PIXELS = np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8)


def make_record(index, detection_count=50):
    rng = np.random.default_rng(index)
    boxes = rng.uniform(5, (395, 295, 30, 30), (detection_count, 4)).astype(np.float32)
    scores, classes = (
        rng.random(detection_count, np.float32),
        rng.integers(0, 2, detection_count, np.int32),
    )
    return FrameRecord(
        index,
        f"Feld ü'; --{index}.jpg",
        index * 0.5,
        FrameStatus.COUNTED,
        pose=Pose(41.123456789, -93.5, 12, 0.1, 0.2, 0.3, velocity_ned=(1, 2, 3)),
        detections=Detections(boxes, scores, classes),
        counted=np.arange(0, detection_count, 2, np.int32),
        lat_lon=rng.uniform(-90, 90, (detection_count // 2, 2)),
        coverage=[rng.random((5, 2)), rng.random((4, 2))],
        area_m2=3.5,
        gsd_cm=np.float32(0.5),
        blur_px=0.0,
        placement={"view": rng.random((3, 3)), "links": np.array([1, 2]), "none": np.empty((0, 4))},
        timings_ms={"detect": 4.25},
    )
