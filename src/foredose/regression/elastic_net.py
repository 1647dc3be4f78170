"""Elastic net and lasso paths from a Gram matrix.

With a handful of features a fit needs only the cases' second moments, and leaving cases out subtracts theirs.
The objective is scikit-learn's: |y - Xw|^2 / 2n + alpha * l1_ratio * |w|_1 + alpha * (1 - l1_ratio) * |w|^2 / 2.
"""

import numpy as np

from foredose.core.arrays import Floats, kernel

FOLDS = 5
PENALTIES = 100
SMALLEST_PENALTY = 1e-3
_MAX_SWEEPS = 2000
# With one dose level, target and boost volume are one feature twice. This trace of ridge keeps such systems solvable.
_LEAST_RIDGE = 1e-9


def fold_moments(features: Floats, responses: Floats) -> Floats:
    """Sums of products of [1, features, responses], for each of five consecutive folds."""
    rows = np.column_stack([np.ones(len(features)), features, responses])
    return np.array([fold.T @ fold for fold in np.array_split(rows, FOLDS)])


def covariance(moments: Floats) -> tuple[Floats, Floats]:
    """The means and the covariance matrix of features and responses."""
    scaled = moments / moments[..., :1, :1]
    means = scaled[..., 0, 1:]
    return means, scaled[..., 1:, 1:] - means[..., :, None] * means[..., None, :]


def penalty_grid(largest: Floats) -> Floats:
    """Down from the penalty that first zeroes every coefficient, along a new last axis."""
    return np.asarray(np.maximum(largest, 1e-15)[..., None] * np.geomspace(1, SMALLEST_PENALTY, PENALTIES))


def cross_validated(features: Floats, responses: Floats, l1_ratios: Floats) -> Floats:
    """Slopes (responses, ratios, features), each at the penalty with the least five-fold error."""
    count = features.shape[1]
    moments = fold_moments(features, responses)
    total = moments.sum(axis=0)
    means, covariances = covariance(np.concatenate([total - moments, total[None]]))
    # Each held-out fold's products about the means of its training cases.
    centring = np.concatenate([-means[:FOLDS, :, None], np.tile(np.eye(means.shape[1]), (FOLDS, 1, 1))], axis=2)
    held_out = centring @ (moments / moments[:, :1, :1]) @ centring.transpose(0, 2, 1)
    penalties = penalty_grid(np.abs(covariances[-1, count:, :count]).max(axis=1)[:, None] / l1_ratios)
    return _select(covariances, held_out, count, l1_ratios, penalties)


@kernel
def _select(covariances: Floats, held_out: Floats, count: int, l1_ratios: Floats, penalties: Floats) -> Floats:
    slopes = np.zeros((penalties.shape[0], len(l1_ratios), count))
    for response in range(penalties.shape[0]):
        y = count + response
        for ratio in range(len(l1_ratios)):
            grid = penalties[response, ratio]
            errors = np.zeros(len(grid))
            for fold in range(FOLDS):
                w, test = path(covariances[fold], count, y, l1_ratios[ratio], grid), held_out[fold]
                for step in range(len(grid)):
                    for i in range(count):
                        if w[step, i] != 0:
                            term = test[i, i] * w[step, i] - 2 * test[y, i]
                            for j in range(i):
                                term += 2 * test[i, j] * w[step, j]
                            errors[step] += w[step, i] * term
            best = 0
            for step in range(len(grid)):
                if errors[step] < errors[best]:
                    best = step
            w = path(covariances[FOLDS], count, y, l1_ratios[ratio], grid[: best + 1])
            for i in range(count):
                slopes[response, ratio, i] = w[best, i]
    return slopes


@kernel
def path(cov: Floats, count: int, y: int, l1_ratio: float, penalties: Floats) -> Floats:
    """Slopes (penalties, features) of column `y` on the first `count` columns.

    Along a path the non-zero set and its signs seldom change, and while they hold the optimum is one small linear
    system. Coordinate descent only has to find the set.
    """
    slopes = np.zeros((len(penalties), count))
    w, trial, scale = np.zeros(count), np.zeros(count), np.zeros(count)
    lower, active = np.zeros((count, count)), np.zeros(count, np.int64)
    least_l2 = 0.0
    for i in range(count):
        least_l2 = max(least_l2, _LEAST_RIDGE * cov[i, i])
    for step in range(len(penalties)):
        l1, l2 = penalties[step] * l1_ratio, max(penalties[step] * (1 - l1_ratio), least_l2)
        for _ in range(_MAX_SWEEPS):
            size = 0
            for i in range(count):
                if w[i] != 0:
                    active[size] = i
                    size += 1
            # Factorise as L D L', solving forwards on the way.
            for a in range(size):
                i = active[a]
                pivot, value = cov[i, i] + l2, cov[y, i] - (l1 if w[i] > 0 else -l1)
                for b in range(a):
                    entry = cov[i, active[b]]
                    for c in range(b):
                        entry -= lower[c, a] * lower[b, c]
                    lower[b, a], lower[a, b] = entry, entry * scale[b]
                    pivot -= entry * lower[a, b]
                    value -= lower[a, b] * trial[b]
                scale[a], trial[a] = 1 / pivot, value
            reach, blocked = 1.0, -1
            for a in range(size - 1, -1, -1):
                value = trial[a] * scale[a]
                for b in range(a + 1, size):
                    value -= lower[b, a] * trial[b]
                trial[a], old = value, w[active[a]]
                if value * old <= 0 and old / (old - value) <= reach:
                    reach, blocked = old / (old - value), a
            # Go only as far as the first slope that would change sign.
            for a in range(size):
                w[active[a]] += reach * (trial[a] - w[active[a]])
            if blocked >= 0:
                w[active[blocked]] = 0
                continue
            moved = 0.0
            for i in range(count):
                if w[i] == 0 and cov[i, i] > 1e-12:
                    pull = cov[y, i]
                    for j in range(count):
                        pull -= cov[i, j] * w[j]
                    excess = abs(pull) - l1
                    new = (excess if pull > 0 else -excess) / (cov[i, i] + l2) if excess > 1e-10 * l1 else 0.0
                    moved += cov[i, i] * new**2
                    w[i] = new
            if moved <= 1e-20 * cov[y, y]:
                break
        for i in range(count):
            slopes[step, i] = w[i]
    return slopes
