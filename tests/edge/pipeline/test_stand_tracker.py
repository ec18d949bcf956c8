from functools import partial

import numpy as np
import pytest

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import (
    InferenceRequest,
    LazyImage,
    SourceFrame,
    SourceImage,
    SourceKind,
)
from standcount.simulation.field import render_field
from standcount.simulation.ground import render_ground


@pytest.mark.parametrize("kind", [SourceKind.VIDEO, SourceKind.PHOTO])
def test_stand_is_held_for_flight_but_not_between_unrelated_images(kind):
    fields = [render_field(768, 768, 0.15, "maize", seed, 38, 20).bgr for seed in range(5)]
    images = [*fields, render_ground(512, 512, 0.25, np.random.default_rng(0))]
    frames = [SourceFrame(kind, "frame", LazyImage(partial(SourceImage, bgr))) for bgr in images]
    with Detector(DetectorSettings(backend="onnxruntime", threads=1)) as detector:
        inference = LocalInference(detector)
        waits = [inference.submit_request(InferenceRequest(frame, None)) for frame in frames]
        results = [wait() for wait in waits]
    scales = {result.profile.scale for result in results[3:]}
    assert len(scales) == (1 if kind is SourceKind.VIDEO else 3)
    assert (results[-1].status, len(results[-1].detections)) == ("counted", 0)
