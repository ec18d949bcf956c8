"""Combines the scale that GNSS measures with a height that the user gave."""

from __future__ import annotations

import numpy as np

# A given height is either accurate or a rough guess, with equal prior probability.
_RELATIVE_SIGMAS = np.array([0.01, 0.4])


def combine_with_given_height(log_ratio: float, sigma: float) -> tuple[float, float]:
    """Return the posterior mean and standard deviation of log(true height / given height).

    `log_ratio` is its measurement, with standard deviation `sigma`. A given height that the
    measurement contradicts, or that a long flight makes redundant, has almost no weight.
    """
    variances = _RELATIVE_SIGMAS**2 + sigma**2
    log_weights = -(log_ratio**2 / variances + np.log(variances)) / 2
    weights, gains = np.exp(log_weights - log_weights.max()), _RELATIVE_SIGMAS**2 / variances
    mean = np.average(gains * log_ratio, weights=weights)
    variance = np.average(gains * sigma**2 + (gains * log_ratio - mean) ** 2, weights=weights)
    return float(mean), float(variance**0.5)
