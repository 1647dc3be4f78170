"""The 2020 paper's measure of how much a hyperplane explains, in the paper's own space of DVH scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from foredose import Dvh, Hyperplane, fit_hyperplane

MOST_DIRECTIONS = 6
Array = NDArray[np.float64]
Curves = Mapping[str, Array]
_DOSES_GY = np.linspace(0, 80, 161)
_RANDOM_PLANES = 20
# `fit_hyperplane`, which copes with missing organs, takes curves. Three volumes of equal weight carry the scores.
_CARRIERS = np.s_[30:33]


class DvhScores:
    """Three principal component scores of each organ's DVH, as volume against dose."""

    def __init__(self, references: Sequence[Curves], organs: Sequence[str], volumes_pct: Array) -> None:
        self._volumes_pct = volumes_pct
        self._spaces = {
            name: PCA(3, svd_solver="full").fit([self._dvh(own[name]) for own in references if name in own])
            for name in organs
        }

    def _dvh(self, curve_gy: Array) -> Array:
        return np.asarray(Dvh(np.sort(curve_gy), self._volumes_pct, 1).volume_at(_DOSES_GY))

    def residual(self, delivered_gy: Curves, departure_gy: Curves) -> Curves:
        """The delivered DVHs' scores less the predicted ones'."""
        residual = {}
        for name in self._spaces.keys() & departure_gy.keys():
            apart_pct = self._dvh(delivered_gy[name]) - self._dvh(delivered_gy[name] - departure_gy[name])
            residual[name] = np.zeros(len(self._volumes_pct))
            residual[name][_CARRIERS] = self._spaces[name].components_ @ apart_pct
        return dict(sorted(residual.items()))

    def mean_change(self, name: str, step: Array) -> float:
        """In proportion to what this step does to the organ's mean dose."""
        return float((step[_CARRIERS] @ self._spaces[name].components_).sum())


def explained(plane: Hyperplane, departure_gy: Curves) -> float:
    """The paper's measure: the share of the Euclidean distance from the prediction that the hyperplane removes."""
    position = plane.project(departure_gy)
    left_gy = {name: gy - plane.shift_gy(name, position) for name, gy in departure_gy.items()}
    return 1 - plane.length_gy(left_gy) / plane.length_gy(departure_gy)


def _random_plane(everything: Hyperplane, directions: int, random: np.random.Generator) -> Hyperplane:
    """Uniformly turned within the space of three scores for each organ."""
    steps_gy = everything.steps_gy
    lengths_gy = [
        everything.length_gy({n: s[d] for n, s in steps_gy.items()}) for d in range(len(everything.explained))
    ]
    mixes = random.normal(size=(directions, len(lengths_gy))) / lengths_gy
    return replace(everything, steps_gy={name: mixes @ steps for name, steps in steps_gy.items()})


def explained_by_directions(
    references: Sequence[Curves], everyone: Sequence[Curves], own: Curves, random: np.random.Generator
) -> dict[str, list[float]]:
    """For one direction, two, and so on: of the reference cases' residuals, and of the patient's own."""
    organs = list(own)
    everything = fit_hyperplane(references, organs, 3 * len(organs))
    shares: dict[str, list[float]] = {"reference set": [], "held out": [], "global": [], "random": []}
    for count in range(1, MOST_DIRECTIONS + 1):
        plane = fit_hyperplane(references, organs, count)
        by_chance = [explained(_random_plane(everything, count, random), own) for _ in range(_RANDOM_PLANES)]
        shares["reference set"].append(float(np.mean([explained(plane, r) for r in references if plane.length_gy(r)])))
        shares["held out"].append(explained(plane, own))
        shares["global"].append(explained(fit_hyperplane(everyone, organs, count), own))
        shares["random"].append(float(np.mean(by_chance)))
    return shares
