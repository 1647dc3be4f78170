"""The training cases, without anything that names them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foredose.anatomy.features import Anatomy
from foredose.anatomy.similarity import AnatomyIndex
from foredose.core.arrays import Floats, Ints, Mask
from foredose.core.rows import Table, of_case

FOLDS = 5
Curves = dict[str, Floats]
"""By structure, relative to `Anatomy.reference_gy`."""


@dataclass(frozen=True, eq=False)
class PastPlan:
    number: int
    """Its number in the library, as `foredose cases` lists it."""
    patient: int
    """Counts the patients of this cohort from zero."""
    anatomy: Anatomy
    curves: Curves

    @property
    def fold(self) -> int:
        return self.patient % FOLDS


@dataclass(frozen=True, eq=False)
class Cohort:
    """The past plans as tables. A case is a position in them."""

    numbers: Ints
    patients: Ints
    index: AnatomyIndex
    curves: Table

    @property
    def folds(self) -> Ints:
        return self.patients % FOLDS

    @cached_property
    def _plans(self) -> dict[int, PastPlan]:
        return {}

    def plan(self, case: int) -> PastPlan:
        if case not in self._plans:
            self._plans[case] = PastPlan(
                int(self.numbers[case]), int(self.patients[case]), self.index.anatomy(case), of_case(self.curves, case)
            )
        return self._plans[case]

    def having(self, name: str) -> Mask:
        """Which cases have a curve of this structure."""
        mask = np.zeros(len(self.numbers), bool)
        mask[self.curves[name].cases if name in self.curves else []] = True
        return mask

    def patient_count(self, name: str | None = None) -> int:
        """Of all patients, or of those with this structure."""
        return len(np.unique(self.patients if name is None else self.patients[self.having(name)]))


def number_patients(
    patient_hashes: Sequence[str], anatomies: Sequence[Anatomy], index: AnatomyIndex, seed: int
) -> Ints:
    """A shuffled number for each patient. Plans share one if they share a patient ID or an anatomy."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first = dict[str, int]()
    links = [
        (case, other)
        for case, (patient_hash, anatomy) in enumerate(zip(patient_hashes, anatomies, strict=True))
        for other in (case, first.setdefault(patient_hash, case), *index.twins(anatomy))
    ]
    count, patients = connected_components(coo_array((np.ones(len(links)), np.transpose(links))), directed=False)
    return np.asarray(np.random.default_rng(seed).permutation(count)[patients], np.int32)


def errors_of(plan: PastPlan, predicted: Mapping[str, Floats]) -> Curves:
    """Delivered less predicted, wherever both are known."""
    return {name: curve - predicted[name] for name, curve in plan.curves.items() if name in predicted}
