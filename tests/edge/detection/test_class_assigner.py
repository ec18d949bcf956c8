import numpy as np
import pytest

from standcount.edge.detection.class_assigner import ClassAssigner
from standcount.edge.errors import StandcountError
from standcount.edge.model import is_weed

CLASSES = ("soybean", "maize", "weed")
SOYBEAN, MAIZE, AMBIGUOUS, WEED = (0.98, 0.02, 0), (0.05, 0.95, 0), (0.6, 0.4, 0), (0.2, 0.1, 0.7)


def assign_class_names(probabilities, crop=None):
    assigner = ClassAssigner(CLASSES, crop)
    probabilities = np.array(probabilities)
    is_confident = np.ones(len(probabilities), bool)
    class_ids = assigner.assign_classes(probabilities, probabilities[:, 2] > 0.5, is_confident)
    return [assigner.classes[class_id] for class_id in class_ids]


def test_ambiguous_crop_takes_majority_class_and_weed_is_kept():
    assert assign_class_names([MAIZE] * 30 + [AMBIGUOUS, WEED])[-2:] == ["maize", "weed"]


def test_intercrop_keeps_both_classes():
    assert assign_class_names([MAIZE] * 15 + [SOYBEAN] * 85) == ["maize"] * 15 + ["soybean"] * 85


@pytest.mark.parametrize("crop", ["maize", "Corn", " MAIZE "])
def test_unsown_crop_is_never_assigned(crop):
    assert assign_class_names([SOYBEAN, WEED], crop) == ["maize", "weed"]


@pytest.mark.parametrize("crop", ["maize+soybean", "maize-soybean", "soy, corn", "soybean-maize"])
def test_crop_accepts_two_names(crop):
    assert assign_class_names([SOYBEAN, MAIZE], crop) == ["soybean", "maize"]


def test_generic_class_is_renamed_to_crop():
    assert ClassAssigner(("seedling",), "soy").classes == ("soybean",)


@pytest.mark.parametrize("crop", ["wheat", "maize+wheat", "", "+"])
def test_unknown_crop_error_lists_choices(crop):
    with pytest.raises(StandcountError, match="soybean, maize"):
        ClassAssigner(CLASSES, crop)


def test_is_weed_matches_weed_and_the_word_grass():
    assert all(map(is_weed, ["weed", "Pigweed", "grass", "Grasses", "barnyard_grass"]))
    assert not any(map(is_weed, ["maize", "ryegrass", "grasspea"]))


@pytest.mark.parametrize(("other_count", "expected"), [(3, "soybean"), (97, "crop")])
def test_generic_class_takes_all_plants_or_none(other_count, expected):
    assigner = ClassAssigner((*CLASSES, "crop"), None)
    probabilities = np.array(
        [(0.1, 0, 0, 0.9)] * other_count + [(0.9, 0, 0, 0.1)] * (100 - other_count)
    )
    class_ids = assigner.assign_classes(probabilities, np.zeros(100, bool), np.ones(100, bool))
    assert {assigner.classes[class_id] for class_id in class_ids} == {expected}


def test_generic_class_takes_any_sown_name():
    assert ClassAssigner((*CLASSES, "crop"), "Sugar beet").classes == (*CLASSES, "sugar beet")
