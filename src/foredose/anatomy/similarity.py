"""Find the patients who are most like another."""

from collections.abc import Sequence

import numpy as np

from foredose.anatomy.features import Anatomy
from foredose.core.arrays import Floats, Ints

_SAME_PLACE_MM = 1.5
_SAME_VOLUME = 0.08


class AnatomyIndex:
    def __init__(self, anatomies: Sequence[Anatomy]) -> None:
        self._ratios = np.array([anatomy.prescription_ratio for anatomy in anatomies])
        self._log_target_cc = np.log([anatomy.target_cc for anatomy in anatomies])
        self._having: dict[str, Ints] = {}
        self._gdths: dict[str, Floats] = {}
        self._centres_mm: dict[str, Floats] = {}
        for name in {name for anatomy in anatomies for name in anatomy.shapes}:
            self._having[name] = np.flatnonzero([name in anatomy.shapes for anatomy in anatomies])
            shapes = [anatomies[index].shapes[name] for index in self._having[name]]
            self._gdths[name] = np.array([shape.gdth.ravel() for shape in shapes], dtype=float)
            self._centres_mm[name] = np.array([shape.centre_mm for shape in shapes])

    def dissimilarity(self, anatomy: Anatomy) -> Floats:
        """The 2020 paper's S to every case: squared gDTH distances summed over organs, plus the prescription term.

        A case that lacks one of the patient's organs is taken to be as far off in it as the average case.
        """
        total, mean_between_cases = np.zeros(len(self._ratios)), 0.0
        for name, shape in anatomy.shapes.items():
            if name in self._gdths and name not in anatomy.prescriptions_gy:
                squared = ((self._gdths[name] - shape.gdth.ravel()) ** 2).sum(axis=1)
                total += squared.mean()
                total[self._having[name]] += squared - squared.mean()
                mean_between_cases += 2 * self._gdths[name].var(axis=0).sum()
        # The weight makes both terms' means over pairs of cases equal.
        weight = mean_between_cases / (2 * self._ratios.var()) if np.ptp(self._ratios) > 1e-6 else 0.0
        return np.asarray(total + weight * (self._ratios - anatomy.prescription_ratio) ** 2)

    def twins(self, anatomy: Anatomy) -> Ints:
        """The cases that are this very anatomy, even if it came by another file format or has an organ more or less."""
        shared, in_place = np.zeros((2, len(self._ratios)))
        for name in anatomy.shapes.keys() & self._having.keys():
            apart_mm = np.linalg.norm(self._centres_mm[name] - anatomy.shapes[name].centre_mm, axis=1)
            shared[self._having[name]] += 1
            in_place[self._having[name]] += apart_mm < _SAME_PLACE_MM
        same_target = np.abs(self._log_target_cc - np.log(anatomy.target_cc)) < _SAME_VOLUME
        return np.flatnonzero(same_target & (in_place >= 2) & (in_place > 0.7 * shared))
