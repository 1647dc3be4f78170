"""The papers' descriptions of an organ: its distance-to-target histogram (DTH) and the generalised one (gDTH)."""

import numpy as np

from foredose.core.arrays import Floats

DTH_EDGES_MM: Floats = np.concatenate([np.arange(-20.0, 40, 2), np.arange(40.0, 121, 5)])
GDTH_EDGES_MM: Floats = np.array([-6.0, 0, 4, 8, 13, 20, 30, 45, 70, 110])
# Outside a target, dose falls by a factor of e over about this distance.
_FALL_OFF_MM = 25.0


def _within(distances_mm: Floats, edges_mm: Floats) -> Floats:
    # A 2 mm ramp for a step, so that a small change of contour makes a small change of feature.
    return np.asarray(((edges_mm - distances_mm[:, None]) / 2 + 0.5).clip(0, 1))


def equivalent_distance_mm(distances_mm: Floats, ratios: Floats) -> Floats:
    """One distance for several dose levels: a lower one counts as far off as dose takes to fall to it.

    `distances_mm` has a row for each level, highest first, measured to that level and all higher ones together.
    """
    lower_mm = np.maximum(distances_mm[1:], distances_mm[1:] / 4) - _FALL_OFF_MM * np.log(ratios[1:, None])
    return np.asarray(np.vstack([distances_mm[:1], lower_mm]).min(axis=0))


def dth(distances_mm: Floats, shares: Floats) -> Floats:
    """The share of the organ within each of `DTH_EDGES_MM` of the target."""
    return shares @ _within(distances_mm, DTH_EDGES_MM)


def gdth(distances_mm: Floats, ratios: Floats, shares: Floats) -> Floats:
    """[i, j] is the share within edge i of the primary target and edge j of the boost.

    A single level is both. With three or more, each lower level is the primary in proportion to its step in dose.
    """
    boost = _within(distances_mm[0], GDTH_EDGES_MM)
    primary = boost
    if len(ratios) > 1:
        lower = [_within(row, GDTH_EDGES_MM) for row in distances_mm[1:]]
        primary = np.average(lower, axis=0, weights=-np.diff(ratios))
    return np.asarray(np.einsum("p,pij->ij", shares, np.minimum(primary[:, :, None], boost[:, None, :])))
