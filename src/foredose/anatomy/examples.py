"""A past case as the models learn from it: its anatomy, and the dose that its plan gave."""

from dataclasses import dataclass

import numpy as np

from foredose.anatomy.features import Anatomy, Points, describe
from foredose.core.arrays import Floats
from foredose.core.case import Case, Image
from foredose.core.curves import VOLUMES_PCT
from foredose.core.errors import CaseError
from foredose.core.protocol import Protocol
from foredose.dosimetry.histogram import level_dvhs, measure_dvh

MOST_UNCOVERED_PCT = 10.0


@dataclass(frozen=True, eq=False)
class Example:
    anatomy: Anatomy
    points: Points
    curves: dict[str, Floats]
    """Relative to `Anatomy.reference_gy`. An organ that is far off the dose grid has none."""
    point_doses: Floats
    """(structures, points), relative to the highest prescription."""


def delivered_curves_gy(case: Case, dose: Image) -> dict[str, Floats]:
    """Of each dose level and each organ whose dose is known."""
    dvhs = level_dvhs(case, dose) | {name: measure_dvh(s.contours or s.region, dose) for name, s in case.organs.items()}
    return {
        name: dvh.dose_at(VOLUMES_PCT) for name, dvh in dvhs.items() if dvh and dvh.uncovered_pct <= MOST_UNCOVERED_PCT
    }


def make_example(case: Case, protocol: Protocol) -> Example:
    if case.dose is None:
        raise CaseError("it has no dose to learn from.")
    anatomy, points = describe(case, protocol)
    curves = {name: gy / anatomy.reference_gy(name) for name, gy in delivered_curves_gy(case, case.dose).items()}
    for name, curve in curves.items():
        if curve[-1] * anatomy.reference_gy(name) > 2 * anatomy.top_gy:
            raise CaseError(
                f"{case.structures[name].source_name} gets {curve[-1] * anatomy.reference_gy(name):.0f} Gy, "
                "over twice the "
                "highest prescription. Check the dose."
            )
    doses = case.dose.at(points.positions_mm.reshape(-1, 3)).reshape(len(anatomy.shapes), -1) / anatomy.top_gy
    return Example(anatomy, points, curves, doses.clip(0, 2).astype(np.float16))
