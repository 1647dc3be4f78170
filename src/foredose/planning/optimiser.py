"""Fluence optimisation for many plans at once: projected L-BFGS on the matrix's main part.

Entries above a small share of their beamlet's peak are a tenth of the matrix but nearly all of the dose. Steps use only
those. Between rounds the whole matrix corrects both the dose and the gradient, so the optimum is that of the whole.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from foredose.core.arrays import Floats, Ints, Mask, kernel
from foredose.planning.matrix import Matrix

_MAIN_SHARE = 0.003
_MEMORY = 8
_DAMPING = 5e-5


@dataclass(frozen=True, eq=False)
class Penalties:
    """Squared dose beyond a bound. Each term is one voxel; its arrays are (terms, plans)."""

    voxels: Ints
    bounds_gy: Floats
    weights: Floats
    """Positive for an upper bound, negative for a lower one."""


@kernel
def penalise(dose_gy: Floats, voxels: Ints, bounds_gy: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each plan's total, and its gradient by dose."""
    totals, slopes = np.zeros(dose_gy.shape[1]), np.zeros(dose_gy.shape, np.float32)
    for term in range(len(voxels)):
        for plan in range(dose_gy.shape[1]):
            beyond = dose_gy[voxels[term], plan] - bounds_gy[term, plan]
            pull = max(weights[term, plan] * beyond, np.float32(0))
            totals[plan] += pull * abs(beyond)
            slopes[voxels[term], plan] += np.float32(2) * np.copysign(pull, beyond)
    return totals, slopes


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.einsum("bp,bp->p", one, other))


class Optimiser:
    """Only `voxels` of the matrix may carry penalties, which number them in that order."""

    def __init__(self, matrix: Matrix, voxels: Ints, fluence: Floats, smoothing: float) -> None:
        self._matrix, self._voxels = matrix, voxels
        numbers = np.full(matrix.voxel_count, -1)
        numbers[voxels] = np.arange(len(voxels))
        self._main = Matrix([beam.main_part(numbers, _MAIN_SHARE) for beam in matrix.beams], len(voxels))
        first, second = np.hstack([matrix.neighbours(axis) for axis in (0, 1)])
        identity = sparse.eye_array(matrix.beamlet_count, format="csr", dtype=np.float32)
        steps = identity[first] - identity[second]
        self._roughness = (steps.T @ steps * np.float32(smoothing)).tocsr()
        self._history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
        self._gain: Floats = np.ones(fluence.shape[1], np.float32)
        self.fluence = fluence.astype(np.float32)
        self.dose_gy = matrix.dose(self.fluence)
        """Of all voxels, from the whole matrix."""
        # Scaled up by what it lacks, the main part responds to broad changes of fluence as the whole does.
        self._boost = (self.dose_gy[voxels, :1] / np.maximum(self._main.dose(self.fluence[:, :1]), 1e-6)).clip(1, 2)

    def improve(self, penalties: Penalties, steps: int) -> None:
        """One round."""
        terms, main, start = (penalties.voxels, penalties.bounds_gy, penalties.weights), self._main, self.fluence
        start_gy, slopes = self.dose_gy[self._voxels], np.zeros_like(self.dose_gy)
        rest_gy = start_gy - self._boost * main.dose(start)
        slopes[self._voxels] = penalise(start_gy, *terms)[1]
        rest_gradient = self._matrix.back(slopes) - main.back(self._boost * slopes[self._voxels])
        stiffness = np.bincount(penalties.voxels, np.abs(penalties.weights).mean(axis=1), main.voxel_count)[:, None]
        curvature = main.back(2 * stiffness * main.dose(np.ones((len(start), 1))))
        curvature += 0.05 * curvature.mean() + 2 * self._roughness.diagonal()[:, None]

        def evaluate(fluence: Floats) -> tuple[Floats, Floats]:
            totals, slopes = penalise(self._boost * main.dose(fluence) + rest_gy, *terms)
            # The corrections hold only near the round's start, so going far from it costs a little.
            moved, rough = fluence - start, self._roughness @ fluence
            drag = _DAMPING * curvature * moved
            totals += _dot(moved, rest_gradient + drag / 2) + _dot(fluence, rough)
            return totals, main.back(self._boost * slopes) + rest_gradient + drag + 2 * rough

        fluence, (value, gradient) = start, evaluate(start)
        reach = np.ones(start.shape[1], np.float32)
        for _ in range(steps):
            trial = np.maximum(
                fluence - reach * self._direction(gradient, (fluence > 0) | (gradient < 0), curvature), 0
            )
            new_value, new_gradient = evaluate(trial)
            # The plans step together. One that did not gain stays, and tries a shorter step next time.
            gained = new_value < value
            moved, turned = trial - fluence, (new_gradient - gradient) * (trial != fluence)
            bend = _dot(moved, turned)
            self._history.append((moved, turned, np.where(bend > 1e-20, 1 / np.maximum(bend, 1e-20), 0)))
            self._gain = np.where(bend > 1e-20, bend / np.maximum(_dot(turned, turned / curvature), 1e-20), self._gain)
            fluence, gradient = np.where(gained, trial, fluence), np.where(gained, new_gradient, gradient)
            value, reach = np.minimum(new_value, value), np.where(gained, np.minimum(3 * reach, 1), 0.4 * reach)
        self._accept(fluence - start, penalties)

    def _accept(self, change: Floats, penalties: Penalties) -> None:
        """Take as much of the round's change as is best by the whole matrix, so that no round can do harm."""
        change_gy, shares = self._matrix.dose(change), np.array([1, 0.75, 0.5, 0.3, 0.15, 0.05, 0], np.float32)
        now_gy, more_gy, values = self.dose_gy[self._voxels], change_gy[self._voxels], []
        for share in shares:
            fluence = self.fluence + share * change
            total = penalise(now_gy + share * more_gy, penalties.voxels, penalties.bounds_gy, penalties.weights)[0]
            values.append(total + _dot(fluence, self._roughness @ fluence))
        best = shares[np.argmin(values, axis=0)]
        self.fluence, self.dose_gy = np.maximum(self.fluence + best * change, 0), self.dose_gy + best * change_gy

    def _direction(self, gradient: Floats, is_free: Mask, curvature: Floats) -> Floats:
        direction, shares = gradient * is_free, []
        for moved, turned, inverse in reversed(self._history):
            shares.append(inverse * _dot(moved, direction))
            direction -= shares[-1] * turned
        direction *= is_free * self._gain / curvature
        for (moved, turned, inverse), share in zip(self._history, reversed(shares), strict=True):
            direction += (share - inverse * _dot(turned, direction)) * moved
        return np.asarray(direction * is_free)
