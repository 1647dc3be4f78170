"""Whether a plan gives its organs more dose, all told, than was achievable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foredose.anatomy.features import Anatomy
from foredose.core.arrays import Floats
from foredose.core.curves import VOLUME_SHARES, VOLUMES_PCT

_DEVIATIONS = 2.4
_LEAST_EXCESS = 0.08


def excess(anatomy: Anatomy, delivered: Mapping[str, Floats], predicted: Mapping[str, Floats]) -> float:
    """The log ratio of delivered to predicted organ dose outside the targets, less the same ratio inside them.

    Dose that one organ takes from another cancels, and so does a plan's normalisation.
    """
    totals = np.full((2, 2), 0.01)
    for name in sorted(delivered.keys() & predicted.keys()):
        is_target = name in anatomy.prescriptions_gy
        sparable = 1 if is_target else ((VOLUMES_PCT - 100 * anatomy.shapes[name].overlap) / 5).clip(0, 1)
        totals[int(is_target)] += np.array([delivered[name], predicted[name]]) @ (VOLUME_SHARES * sparable)
    organs, targets = np.log(totals[:, 0] / totals[:, 1])
    return float(organs - targets)


@dataclass(frozen=True)
class UsualExcess:
    """Among the sound plans of a cohort."""

    centre: float
    deviation: float

    @classmethod
    def fit(cls, excesses: Sequence[float]) -> Self:
        """Inferior plans lie only above, so the spread is read from the lower half and the top is trimmed in rounds."""
        values = np.array(excesses)
        sound = values[values <= np.quantile(values, 0.7)]
        for _ in range(6):
            centre = np.median(sound)
            deviation = float(np.sqrt(np.pi / 2) * np.mean(centre - sound[sound <= centre]))
            usual = cls(float(centre), max(deviation, 1e-3))
            sound = values[values <= usual.limit]
        return usual

    def percent_over(self, value: float) -> float:
        return float(100 * np.expm1(value - self.centre))

    @property
    def limit(self) -> float:
        """A plan with more is inferior."""
        return self.centre + max(_DEVIATIONS * self.deviation, _LEAST_EXCESS)
