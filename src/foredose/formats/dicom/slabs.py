"""How thick a slab each contour plane stands for. DICOM does not say, so it is read from the planes' spacing."""

import numpy as np

from foredose.core.arrays import Floats, Ints
from foredose.core.errors import CaseError

SAME_PLANE_MM = 0.11
_JUMP = 1.9
_THICKEST_USUAL_MM = 10.0


def group_planes(z_mm: Floats) -> tuple[Floats, Ints]:
    """The distinct planes, ascending, and the one that each z lies on. Exports round z in different ways."""
    order = np.argsort(z_mm)
    plane = np.empty(len(z_mm), dtype=int)
    plane[order] = np.cumsum(np.diff(z_mm[order], prepend=z_mm[order[:1]]) > SAME_PLANE_MM)
    return np.bincount(plane, z_mm) / np.bincount(plane), plane


class Slices:
    """The planes on which any ROI of a structure set is drawn."""

    def __init__(self, z_mm: Floats, external_z_mm: Floats) -> None:
        self._z_mm, _ = group_planes(z_mm)
        self._steps_mm = steps_mm = np.diff(self._z_mm)
        # A step far longer than those beside it skips slices that hold no contour, unless the body spans it.
        self._is_void = np.zeros(len(steps_mm), dtype=bool)
        if len(steps_mm) > 1:
            beside_mm = np.maximum(np.r_[0, steps_mm[:-1]], np.r_[steps_mm[1:], 0])
            long_mm = max(_THICKEST_USUAL_MM, _JUMP * np.percentile(steps_mm, 25))
            in_body = np.isin(np.arange(len(self._z_mm)), self._index(external_z_mm))
            self._is_void = ((steps_mm > _JUMP * beside_mm) | (steps_mm > long_mm)) & ~(in_body[:-1] & in_body[1:])

    def _index(self, z_mm: Floats) -> Ints:
        return np.searchsorted((self._z_mm[1:] + self._z_mm[:-1]) / 2, z_mm)

    def slabs_mm(self, z_mm: Floats) -> Floats:
        """For one ROI's planes: z, bottom and top. Slabs meet halfway, and each end is capped by half a slice."""
        if not len(self._steps_mm):
            raise CaseError("all contours lie on one plane, so the slice thickness is unknown. Export the body too.")
        index, steps_mm = self._index(z_mm), np.diff(z_mm)
        is_even = len(steps_mm) > 1 and np.ptp(steps_mm) <= 2 * SAME_PLANE_MM
        is_joined = is_even | ((np.diff(index) == 1) & ~self._is_void[index[:-1].clip(max=len(self._is_void) - 1)])
        if len(steps_mm) > 1:
            # Another ROI on planes of its own must not cut this one apart.
            is_joined |= (
                np.abs(steps_mm - np.median(steps_mm)) + np.median(steps_mm) - steps_mm.min() <= 2 * SAME_PLANE_MM
            )
        below_mm, above_mm = np.r_[0, steps_mm * is_joined], np.r_[steps_mm * is_joined, 0]
        real = ~self._is_void
        lone_mm = np.interp(z_mm, (self._z_mm[:-1] + self._steps_mm / 2)[real], self._steps_mm[real])
        cap_mm = np.where(below_mm + above_mm > 0, below_mm + above_mm, lone_mm)
        below_mm, above_mm = (np.where(mm > 0, mm, cap_mm) for mm in (below_mm, above_mm))
        return np.column_stack([z_mm, z_mm - below_mm / 2, z_mm + above_mm / 2])
