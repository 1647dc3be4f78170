"""Curves: DVHs as the dose at fixed volumes, which is how models store, correct and trade them off.

In this form any ascending array is a valid DVH, and mean dose and every Dx are linear in it.
"""

import numpy as np

from foredose.core.arrays import Floats
from foredose.core.dvh import Dvh

_TAILS_PCT = (0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 3, 5, 95, 97, 98.5, 99, 99.5, 99.8, 100)
VOLUMES_PCT: Floats = np.array(sorted({*_TAILS_PCT, *range(2, 100, 2)}, reverse=True), dtype=float)
VOLUME_SHARES: Floats = np.convolve(-np.diff(VOLUMES_PCT), [0.5, 0.5]) / 100
"""`curve @ VOLUME_SHARES` is the mean dose."""


def valid(curves: Floats) -> Floats:
    return np.sort(curves, axis=-1).clip(0)


def as_dvh(curves_gy: Floats, volume_cc: float = 1.0) -> Dvh:
    return Dvh(curves_gy, VOLUMES_PCT, volume_cc)


def from_samples(doses: Floats, shares: Floats) -> Floats:
    """The curve of samples that each stand for a share of the volume. Leading axes of `doses` are kept."""
    rows = doses.reshape(-1, doses.shape[-1])
    order = np.argsort(rows, axis=1)
    colder_pct = 100 * (np.cumsum(shares[order], axis=1) - shares[order] / 2) / shares.sum()
    curves = [
        np.interp(100 - VOLUMES_PCT, pct, row[rank]) for row, rank, pct in zip(rows, order, colder_pct, strict=True)
    ]
    return np.reshape(curves, (*doses.shape[:-1], len(VOLUMES_PCT)))
