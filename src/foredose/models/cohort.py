"""The training cases, without anything that names them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foredose.anatomy.features import Anatomy
from foredose.anatomy.similarity import AnatomyIndex
from foredose.core.arrays import Floats, Ints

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


def number_patients(patient_hashes: Sequence[str], anatomies: Sequence[Anatomy], seed: int) -> Ints:
    """A shuffled number for each patient. Plans share one if they share a patient ID or an anatomy."""
    index, first = AnatomyIndex(anatomies), dict[str, int]()
    links = [
        (case, other)
        for case, (patient_hash, anatomy) in enumerate(zip(patient_hashes, anatomies, strict=True))
        for other in (first.setdefault(patient_hash, case), *index.twins(anatomy))
    ]
    count, patients = connected_components(coo_array((np.ones(len(links)), np.transpose(links))), directed=False)
    return np.asarray(np.random.default_rng(seed).permutation(count)[patients])


def patients_with(plans: Sequence[PastPlan], name: str) -> int:
    return len({plan.patient for plan in plans if name in plan.curves})


def errors_of(plan: PastPlan, predicted: Mapping[str, Floats]) -> Curves:
    """Delivered less predicted, wherever both are known."""
    return {name: curve - predicted[name] for name, curve in plan.curves.items() if name in predicted}
