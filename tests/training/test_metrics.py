import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from standcount.edge.detection.detections import Detections
from standcount.training.labels.dataset import build_labels
from standcount.training.metrics import (
    compute_ap50,
    compute_count_metrics,
    find_best_threshold,
    match_images,
)


def sample_noisy_detections(labels, rng):
    chosen = labels[rng.integers(len(labels), size=200)]
    xywh = (chosen.xywh + rng.normal(0, 2, (200, 4))).clip(2).astype(np.float32)
    return Detections(xywh, rng.random(200).astype(np.float32), chosen.class_id)


def build_coco(images):
    rows = [
        {
            "image_id": image,
            "category_id": class_id,
            "bbox": [x - w / 2, y - h / 2, w, h],
            "score": score,
        }
        for image, boxes in enumerate(images)
        for (x, y, w, h), score, class_id in zip(*(a.tolist() for a in vars(boxes).values()))
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [{**row, "id": i, "area": 1, "iscrowd": 0} for i, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(3))
def test_ap50_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    labels = [
        build_labels(
            rng.uniform((0, 0, 8, 8), (200, 200, 30, 30), (150, 4)), rng.integers(2, size=150)
        )
        for _ in range(3)
    ]
    detections = [sample_noisy_detections(boxes, rng) for boxes in labels]
    reference = COCOeval(build_coco(labels), build_coco(detections), "bbox")
    reference.params.iouThrs, reference.params.maxDets = np.array([0.5]), [1000]
    reference.evaluate()
    reference.accumulate()
    matches = match_images(detections, labels, 2)
    actual = [compute_ap50(matches, class_id) for class_id in (0, 1)]
    assert actual == pytest.approx(reference.eval["precision"][0, :, :, 0, 0].mean(0), abs=1e-9)


def test_centres_match_one_to_one_and_errors_do_not_cancel():
    labels = [build_labels([[10, 10, 16, 4]], [0]), build_labels([[10, 10, 8, 8]] * 3, [0] * 3)]
    detections = [
        build_labels([[13, 10, 1, 1]] * 2, [0] * 2),
        build_labels([[10, 14, 8, 8], [13, 13, 8, 8]], [0] * 2),
    ]
    metrics = compute_count_metrics(match_images(detections, labels, 1), np.ones(4, bool))
    assert (metrics["centre_f1"], metrics["count_error"], metrics["count_bias"]) == (0.5, 0.5, 0)
    assert (metrics["count_mae"], metrics["r2"]) == (1, 0)


def test_threshold_separates_true_and_false_positives():
    labels = build_labels([[10, 10, 8, 8]], [0])
    detections = Detections(
        np.float32([[10, 10, 8, 8], [50, 50, 8, 8]]), np.float32([0.7, 0.3]), np.zeros(2, int)
    )
    assert find_best_threshold(match_images([detections], [labels], 1), 0, 0.1) == pytest.approx(
        0.5, abs=0.02
    )
