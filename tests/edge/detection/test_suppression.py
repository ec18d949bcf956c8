import numpy as np
import pytest

from standcount.edge.detection.boxes import find_neighbour_pairs
from standcount.edge.detection.decoding import find_peaks
from standcount.edge.detection.suppression import IOU_THRESHOLD, SOFT_SIGMA, suppress_duplicates
from standcount.edge.detection.tiling import plan_tiles

MIN_SCORE = 0.02


def make_random_boxes(seed, count=120):
    rng = np.random.default_rng(seed)
    xywh = np.c_[rng.uniform(-50, 100, (count, 2)), rng.lognormal(3, 0.5, (count, 2)).clip(0, 64)]
    return xywh, rng.integers(1, 40, count) / 40  # many scores tie


def compute_overlap(a, b, use_diou):
    lows, highs = (
        [box[:2] - box[2:] / 2 for box in (a, b)],
        [box[:2] + box[2:] / 2 for box in (a, b)],
    )
    intersection = (np.minimum(*highs) - np.maximum(*lows)).clip(0).prod()
    diagonal = ((np.maximum(*highs) - np.minimum(*lows)) ** 2).sum()
    penalty = ((a[:2] - b[:2]) ** 2).sum() / diagonal
    return intersection / (a[2:].prod() + b[2:].prod() - intersection) - use_diou * penalty


def suppress_by_brute_force(xywh, score, method):
    score, pending = score.copy(), list(range(len(score)))
    while pending := [index for index in pending if score[index] >= MIN_SCORE]:
        best = pending.pop(int(np.argmax(score[pending])))
        for other in pending:
            overlap = compute_overlap(xywh[best], xywh[other], method == "diou")
            score[other] *= (
                np.exp(-(overlap**2) / SOFT_SIGMA) if method == "soft" else overlap <= IOU_THRESHOLD
            )
    return score * (score >= MIN_SCORE)


@pytest.mark.parametrize("method", ["nms", "diou", "soft"])
@pytest.mark.parametrize("seed", range(3))
def test_suppression_matches_brute_force(method, seed):
    xywh, score = make_random_boxes(seed)
    expected = suppress_by_brute_force(xywh, score, method)
    assert (expected < score).any()
    np.testing.assert_allclose(suppress_duplicates(xywh, score, method, MIN_SCORE), expected)


@pytest.mark.parametrize("method", ["nms", "diou", "soft"])
def test_suppression_accepts_empty_input(method):
    assert len(suppress_duplicates(np.empty((0, 4)), np.empty(0), method, MIN_SCORE)) == 0


@pytest.mark.parametrize("seed", range(10))
def test_neighbour_search_matches_brute_force(seed):
    (xywh, _), (others, _) = make_random_boxes(seed), make_random_boxes(seed + 100, 80)
    centres, radii, points = xywh[:, :2].round(), xywh[:, 2].round(), others[:, :2].round()
    expected = np.abs(centres[:, None] - points).max(2) <= radii[:, None]
    assert sorted(zip(*find_neighbour_pairs(centres, radii, points))) == list(
        zip(*np.nonzero(expected))
    )


def test_find_peaks_returns_one_candidate_for_large_plant():
    gaussian = np.exp(-(((np.arange(160) - 80) / 40) ** 2))
    box = np.full((5, 80, 80), 3.0)
    assert (
        len(find_peaks(np.outer(gaussian, gaussian)[None], box, 0.03, plan_tiles((640, 640))[0]))
        == 1
    )
