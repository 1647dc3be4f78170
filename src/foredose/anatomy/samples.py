"""The few hundred points that stand for a structure."""

from collections.abc import Callable

import numpy as np

from foredose.core.arrays import Floats
from foredose.core.grid import Region

POINTS = 384
_CANDIDATES = 16384
_EDGES = (1 - np.cos(np.linspace(0, np.pi, POINTS + 1))) / 2
SHARES: Floats = np.diff(_EDGES)
"""The share of the structure's volume that each point stands for: least at both ends, where DVH limits are read."""


def sample_points_mm(region: Region, dose_guess: Callable[[Floats], Floats]) -> Floats:
    """Points from the coldest part to the hottest by a rough guess of the dose. No randomness is involved."""
    filled = np.flatnonzero(region.mask)
    count = np.arange(_CANDIDATES)
    # Irrational strides spread the points evenly without ever falling in step with the rows of pixels.
    picks = ((count + count * 0.7548777 % 1) * len(filled) / _CANDIDATES).astype(int)
    index = np.column_stack(np.unravel_index(filled[picks], region.mask.shape)).astype(float)
    index[:, 0] += 0.999 * (count * 0.5698403 % 1 - 0.5)
    candidates_mm = region.grid.to_mm(index)
    order = np.argsort(dose_guess(candidates_mm).round(5), kind="stable")
    return np.asarray(candidates_mm[order[((_EDGES[1:] + _EDGES[:-1]) / 2 * _CANDIDATES).astype(int)]])
