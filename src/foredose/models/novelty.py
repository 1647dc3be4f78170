"""Warnings for a patient who is unlike the training cases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from foredose.anatomy.features import Anatomy

# Beyond the training range by this share of its width.
_MARGIN = 0.15


def _features(anatomy: Anatomy) -> dict[tuple[str, str], tuple[float, float]]:
    """By name and unit: the value, and a difference too small to matter."""
    features = {
        ("The highest prescription", "Gy"): (anatomy.top_gy, 0.02 * anatomy.top_gy),
        ("The lowest prescription's share of the highest", "%"): (100 * anatomy.prescription_ratio, 2.0),
        ("The number of dose levels", ""): (len(anatomy.prescriptions_gy), 0.0),
        ("The total target volume", "cc"): (anatomy.target_cc, 0.0),
    }
    for name, shape in anatomy.shapes.items():
        features[f"The volume of {name}", "cc"] = (shape.volume_cc, 0.2)
        if name not in anatomy.prescriptions_gy:
            features[f"The overlap of {name} with the targets", "%"] = (100 * shape.overlap, 3.0)
            features[f"The out-of-field share of {name}", "%"] = (100 * shape.out_of_field, 5.0)
            features[f"The mean distance from {name} to the targets", "mm"] = (shape.distance_mm, 2.0)
    return features


@dataclass(frozen=True)
class TrainingRanges:
    by_feature: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, anatomies: Sequence[Anatomy]) -> Self:
        values = defaultdict(list)
        for anatomy in anatomies:
            for (name, _), (value, _) in _features(anatomy).items():
                values[name].append(float(value))
        return cls({name: (min(seen), max(seen)) for name, seen in values.items()})

    def warnings(self, anatomy: Anatomy) -> list[str]:
        warnings = []
        for (name, unit), (value, negligible) in _features(anatomy).items():
            low, high = self.by_feature.get(name, (value, value))
            margin = max(_MARGIN * (high - low), negligible)
            # Volumes are skewed: a margin of the whole range would never catch one that is too small.
            if not (0.7 * low if unit == "cc" else low - margin) <= value <= high + margin:
                warnings.append(
                    f"{name} is {f'{value:.4g} {unit}'.strip()}, "
                    f"outside the training cases' {low:.4g} to {high:.4g}. Check it: "
                    "the prediction is an extrapolation, and may be further off than its intervals say."
                )
        return warnings
