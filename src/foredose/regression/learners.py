"""The nine learners of the 2018 paper, fitted together for several responses."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import fdtri

from foredose.core.arrays import Floats, kernel
from foredose.regression import elastic_net

L1_RATIOS = {f"elastic-net-{ratio}": ratio for ratio in (0.1, 0.3, 0.5, 0.7, 0.9, 0.95)} | {"lasso": 1.0}
LEARNERS = ("stepwise", "ridge", *L1_RATIOS)
RIDGE_PENALTIES: Floats = np.geomspace(1e-3, 1e3, 25)
P_TO_ENTER = 0.05


def fit_learners(features: Floats, responses: Floats, learners: Sequence[str]) -> Floats:
    """Coefficients (responses, learners, 1 + features), the intercept first."""
    feature_means, response_means = features.mean(axis=0), responses.mean(axis=0)
    x, y = features - feature_means, responses - response_means
    slopes = {}
    if nets := [name for name in learners if name in L1_RATIOS]:
        fitted = elastic_net.cross_validated(x, y, np.array([L1_RATIOS[name] for name in nets]))
        slopes = dict(zip(nets, fitted.transpose(1, 0, 2), strict=True))
    if "ridge" in learners:
        slopes["ridge"] = _ridge(x, y)
    if "stepwise" in learners:
        rows = np.column_stack([x, y])
        slopes["stepwise"] = _stepwise(rows.T @ rows, x.shape[1], len(x), _f_to_enter(*x.shape))
    stacked = np.stack([slopes[name] for name in learners], axis=1)
    return np.concatenate([(response_means[:, None] - stacked @ feature_means)[..., None], stacked], axis=2)


def _ridge(x: Floats, y: Floats) -> Floats:
    """Each response at the penalty with the least leave-one-out error, which ridge gives in closed form."""
    variances, axes = np.linalg.eigh(x.T @ x)
    rotated = x @ axes
    inverse = 1 / (variances + RIDGE_PENALTIES[:, None])
    slopes = inverse[:, None, :] * (y.T @ rotated)
    leverage = inverse @ rotated.T**2 + 1 / len(x)
    errors = (y.T - slopes @ rotated.T) / (1 - leverage)[:, None, :]
    best = np.einsum("prn,prn->pr", errors, errors).argmin(axis=0)
    return np.asarray(slopes[best, np.arange(y.shape[1])] @ axes.T)


@cache
def _f_to_enter(cases: int, features: int) -> Floats:
    """The F that the next feature must pass, for each size of model that leaves a degree of freedom."""
    return np.asarray(fdtri(1, cases - 2 - np.arange(min(features, cases - 2)), 1 - P_TO_ENTER), dtype=float)


@kernel
def _stepwise(products: Floats, count: int, cases: int, f_to_enter: Floats) -> Floats:
    """Forward selection by Gauss-Jordan elimination, one pivot for each feature that enters."""
    slopes = np.zeros((len(products) - count, count))
    for y in range(count, len(products)):
        table, entered = products.copy(), np.zeros(count, np.bool_)
        for size in range(len(f_to_enter)):
            best, gain = -1, 1e-14 * products[y, y]
            for i in range(count):
                is_new = not entered[i] and table[i, i] > 1e-10 * products[i, i] + 1e-12
                if is_new and table[i, y] ** 2 / table[i, i] > gain:
                    best, gain = i, table[i, y] ** 2 / table[i, i]
            if best < 0 or gain * (cases - 2 - size) <= f_to_enter[size] * (table[y, y] - gain):
                break
            entered[best] = True
            for i in range(len(table)):
                if i != best:
                    factor = table[i, best] / table[best, best]
                    for j in range(len(table)):
                        table[i, j] -= factor * table[best, j]
        for i in range(count):
            if entered[i]:
                slopes[y - count, i] = table[i, y] / table[i, i]
    return slopes
