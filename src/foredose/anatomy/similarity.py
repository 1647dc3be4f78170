"""A cohort's anatomies, and finding those that are most like another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foredose.anatomy.features import Anatomy, Shape
from foredose.core.arrays import Floats, Ints
from foredose.core.rows import Table, of_case, tabulate

_SAME_PLACE_MM = 1.5
_SAME_VOLUME = 0.08


def _measures(anatomy: Anatomy) -> dict[str, Floats]:
    return {
        name: np.r_[
            anatomy.prescriptions_gy.get(name, 0), s.volume_cc, s.overlap, s.out_of_field, s.distance_mm, s.centre_mm
        ]
        for name, s in anatomy.shapes.items()
    }


@dataclass(frozen=True, eq=False)
class AnatomyIndex:
    prescription_ratios: Floats
    targets_cc: Floats
    measures: Table
    """The prescription (0 for an organ), then the numbers of a `Shape`."""
    dths: Table
    gdths: Table

    @classmethod
    def of(cls, anatomies: Sequence[Anatomy]) -> Self:
        return cls(
            np.array([anatomy.prescription_ratio for anatomy in anatomies]),
            np.array([anatomy.target_cc for anatomy in anatomies]),
            tabulate([_measures(anatomy) for anatomy in anatomies], float),
            tabulate([{name: shape.dth for name, shape in anatomy.shapes.items()} for anatomy in anatomies]),
            tabulate([{name: shape.gdth for name, shape in anatomy.shapes.items()} for anatomy in anatomies]),
        )

    def anatomy(self, case: int) -> Anatomy:
        measures, dths, gdths = (of_case(table, case) for table in (self.measures, self.dths, self.gdths))
        shapes = {}
        for name in sorted(measures, key=lambda name: (-measures[name][0], name)):
            volume_cc, overlap, out_of_field, distance_mm = measures[name][1:5].tolist()
            centre_mm = measures[name][5:]
            shapes[name] = Shape(volume_cc, overlap, out_of_field, distance_mm, centre_mm, dths[name], gdths[name])
        return Anatomy({name: float(measures[name][0]) for name in shapes if measures[name][0]}, shapes)

    @cached_property
    def _flat_gdths(self) -> dict[str, tuple[Floats, Floats, float]]:
        """With their squared lengths, and the mean squared distance between two of them."""
        flat = {name: rows.values.reshape(len(rows.cases), -1).astype(float) for name, rows in self.gdths.items()}
        return {name: (g, np.einsum("cb,cb->c", g, g), 2 * float(g.var(axis=0).sum())) for name, g in flat.items()}

    def dissimilarity(self, anatomy: Anatomy) -> Floats:
        """The 2020 paper's S to every case: squared gDTH distances summed over organs, plus the prescription term.

        A case that lacks one of the patient's organs is taken to be as far off in it as the average case.
        """
        ratios = self.prescription_ratios
        total, mean_between_cases = np.zeros(len(ratios)), 0.0
        for name, shape in anatomy.shapes.items():
            if name in self.gdths and name not in anatomy.prescriptions_gy:
                (gdths, lengths, between), own = self._flat_gdths[name], shape.gdth.ravel().astype(float)
                squared = (lengths - 2 * (gdths @ own) + own @ own).clip(0)
                total += squared.mean()
                total[self.gdths[name].cases] += squared - squared.mean()
                mean_between_cases += between
        # The weight makes both terms' means over pairs of cases equal.
        weight = mean_between_cases / (2 * ratios.var()) if np.ptp(ratios) > 1e-6 else 0.0
        return np.asarray(total + weight * (ratios - anatomy.prescription_ratio) ** 2)

    def twins(self, anatomy: Anatomy) -> Ints:
        """The cases that are this very anatomy, even if it came by another file format or has an organ more or less."""
        shared, in_place = np.zeros((2, len(self.targets_cc)))
        same_target = np.abs(np.log(self.targets_cc / anatomy.target_cc)) < _SAME_VOLUME
        for name in anatomy.shapes.keys() & self.measures.keys():
            rows = self.measures[name]
            near = same_target[rows.cases]
            apart_mm = np.linalg.norm(rows.values[near, 5:] - anatomy.shapes[name].centre_mm, axis=1)
            shared[rows.cases[near]] += 1
            in_place[rows.cases[near]] += apart_mm < _SAME_PLACE_MM
        return np.flatnonzero((in_place >= 2) & (in_place > 0.7 * shared))
