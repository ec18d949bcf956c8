"""Class assignment, constrained by the crops that were sown."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from standcount.edge.crops import GENERIC_CROP, KNOWN_CROPS, normalize_crop_name, parse_crop_names
from standcount.edge.errors import StandcountError
from standcount.edge.model import is_weed

_PROBABILITY_SMOOTHING = 0.05  # limits the influence of a single detection
_EM_ITERATIONS = 10
_MIN_GENERIC_FRACTION = 0.9


class ClassAssigner:
    """Chooses each plant's class. A crop that is not in `crop` is never chosen."""

    def __init__(self, classes: Sequence[str], crop: str | None) -> None:
        self.classes = tuple(classes)
        self.is_weed = np.array([is_weed(name) for name in classes])
        self._is_allowed = np.ones(len(classes), bool)
        if crop is not None:
            self._restrict_crops(crop)
        self._is_generic = np.array([name == GENERIC_CROP for name in self.classes])

    def _restrict_crops(self, crop: str) -> None:
        sown = set(parse_crop_names(crop, self.classes))
        names = [normalize_crop_name(name) for name in self.classes]
        crops = [name for name, weed in zip(names, self.is_weed) if not weed]
        unnamed = sown - set(crops)
        generic = [name for name in crops if name not in KNOWN_CROPS | sown]
        if len(unnamed) == len(generic) == 1 and not any(map(is_weed, unnamed)):
            # A class with a generic name, such as "crop" or "seedling", takes the sown name.
            index = names.index(generic[0])
            names[index] = unnamed.pop()
            self.classes = (*self.classes[:index], names[index], *self.classes[index + 1 :])
        if unnamed or not sown:
            choices = ", ".join(crops) or "a model with a crop class"
            remedy = f"Choose from {choices}; join two with +."
            raise StandcountError(f"crop {crop!r}", "the model has no such crop", remedy)
        self._is_allowed = self.is_weed | np.isin(names, list(sown))

    def measure_generic_fraction(self, probabilities: np.ndarray) -> float:
        """Return the weight of the generic class among crop plants with these `probabilities`."""
        crops = self._is_allowed & ~self.is_weed
        if not self._is_generic[crops].any():
            return 0.0
        weights = _estimate_mixture(probabilities[:, crops])
        return float(weights[self._is_generic[crops]].sum() / weights.sum())

    def assign_classes(
        self,
        probabilities: np.ndarray,
        weed: np.ndarray,
        is_confident: np.ndarray,
        generic_fraction: float | None = None,
    ) -> np.ndarray:
        """Return a class ID per row of `probabilities`; a weed class for the rows in `weed`.

        The rows in `is_confident` set the priors of the crops, and `generic_fraction` unless the
        stand's is given.
        """
        crops, evidence = self._is_allowed & ~self.is_weed, probabilities[is_confident & ~weed]
        if (crops & self._is_generic).any() and (crops & ~self._is_generic).any():
            # A generic class is no second crop beside a named one: it takes all plants or none.
            if generic_fraction is None:
                generic_fraction = self.measure_generic_fraction(evidence)
            crops &= self._is_generic == (generic_fraction > _MIN_GENERIC_FRACTION)
        priors = np.ones(len(crops), np.float32)
        if crops.sum() > 1:
            priors[crops] = _estimate_mixture(evidence[:, crops])
        eligible = np.where(weed[:, None], self.is_weed, crops)
        return np.where(eligible, probabilities * priors, -1).argmax(1).astype(np.int32)


def _estimate_mixture(probabilities: np.ndarray) -> np.ndarray:
    """Return a mixture weight per column of `probabilities`, by expectation-maximisation.

    Ambiguous detections then take the class of a single-crop field; intercrops keep both classes.
    """
    likelihoods = np.ascontiguousarray(probabilities.T) + np.float32(_PROBABILITY_SMOOTHING)
    weights = np.ones(len(likelihoods), np.float32)
    for _ in range(_EM_ITERATIONS):
        joint = weights[:, None] * likelihoods  # no matrix product: BLAS threads spin afterwards
        weights = (joint / joint.sum(0)).sum(1) + 1
    return weights
