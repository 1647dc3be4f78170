"""Penalised linear fits for noisy responses, by reweighted least squares."""

import numpy as np

from foredose.core.arrays import Floats


def _ridge(features: Floats, response: Floats, weights: Floats, penalty: float | Floats) -> Floats:
    weighted = features.T * weights
    return np.linalg.solve(weighted @ features + penalty * np.eye(features.shape[1]), weighted @ response)


def median_regression(features: Floats, response: Floats, *, penalty: float | Floats, typical_error: float) -> Floats:
    """Least absolute deviations. `penalty` is the number of cases that a zero coefficient weighs as much as."""
    weights = np.ones(len(response))
    for _ in range(10):
        coefficients = _ridge(features, response, weights, penalty)
        weights = typical_error / np.maximum(np.abs(response - features @ coefficients), typical_error / 4)
    return coefficients


def scale_regression(features: Floats, sizes: Floats, *, penalty: float) -> Floats:
    """Coefficients of log E[size], by gamma regression. The first feature must be the constant one."""
    coefficients = np.zeros(features.shape[1])
    coefficients[0] = np.log(sizes.mean())
    penalties = np.r_[1e-9, np.full(features.shape[1] - 1, penalty)]
    inverse = np.linalg.inv(features.T @ features + np.diag(penalties))
    for _ in range(25):
        surprise = (sizes * np.exp(-features @ coefficients) - 1).clip(max=5)
        coefficients = coefficients + inverse @ (features.T @ surprise - penalties * coefficients)
    return coefficients
