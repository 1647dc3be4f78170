"""Signed distance from points to a region's surface."""

import numpy as np

from foredose.core.arrays import Floats, Ints, Mask, kernel
from foredose.core.grid import Region

AXIAL_STRETCH = 4.0
"""Coplanar beams make dose fall about this much faster along the patient's axis than across it."""
FAR_MM = 200.0


def signed_distances_mm(region: Region, points_mm: Floats) -> Floats:
    """Negative inside. The columns are: as it is, with the axis stretched, and within the point's own slice."""
    mask = np.pad(region.mask, 1)
    spacing_mm = np.array(region.grid.spacing_mm)
    return _nearest(mask, *_outlines(mask, spacing_mm), region.grid.to_index(points_mm) + 1, spacing_mm)


@kernel
def _outlines(mask: Mask, spacing_mm: Floats) -> tuple[Floats, Floats, Ints]:
    """The midpoints of the pixel edges between inside and outside, and where each slice's begin."""
    slices, rows, columns = mask.shape
    total = 0
    for k in range(slices):
        for j in range(1, rows):
            for i in range(1, columns):
                total += (mask[k, j, i] != mask[k, j - 1, i]) + (mask[k, j, i] != mask[k, j, i - 1])
    y_mm, x_mm = np.empty(total, np.float32), np.empty(total, np.float32)
    starts = np.zeros(slices + 1, np.int64)
    n = 0
    for k in range(slices):
        for j in range(1, rows):
            for i in range(1, columns):
                if mask[k, j, i] != mask[k, j - 1, i]:
                    y_mm[n], x_mm[n] = (j - 0.5) * spacing_mm[1], i * spacing_mm[2]
                    n += 1
                if mask[k, j, i] != mask[k, j, i - 1]:
                    y_mm[n], x_mm[n] = j * spacing_mm[1], (i - 0.5) * spacing_mm[2]
                    n += 1
        starts[k + 1] = n
    return y_mm, x_mm, starts


@kernel
def _nearest(mask: Mask, y_mm: Floats, x_mm: Floats, starts: Ints, index: Floats, spacing_mm: Floats) -> Floats:
    slices, rows, columns = mask.shape
    distances_mm = np.empty((len(index), 3))
    for p in range(len(index)):
        z = index[p, 0]
        own = min(max(int(np.floor(z + 0.5)), 0), slices - 1)
        j = min(max(int(np.floor(index[p, 1] + 0.5)), 0), rows - 1)
        i = min(max(int(np.floor(index[p, 2] + 0.5)), 0), columns - 1)
        y, x = np.float32(index[p, 1] * spacing_mm[1]), np.float32(index[p, 2] * spacing_mm[2])
        inside = mask[own, j, i]
        plain = stretched = in_slice = FAR_MM**2
        for step in (1, -1):
            k = own if step == 1 else own - 1
            while 0 <= k < slices:
                along = (max(abs(z - k) - 0.5, 0.0) * spacing_mm[0]) ** 2
                if along >= plain and along * AXIAL_STRETCH**2 >= stretched:
                    break
                # Whole numbers, because the compiler vectorises their minimum and not that of floats.
                least = np.int32(0 if mask[k, j, i] != inside else 64 * FAR_MM**2)
                if least:
                    ys, xs = y_mm[starts[k] : starts[k + 1]], x_mm[starts[k] : starts[k + 1]]
                    for n in range(len(ys)):
                        dy, dx = ys[n] - y, xs[n] - x
                        least = min(least, np.int32(np.float32(64) * (dy * dy + dx * dx)))
                across = least / 64
                plain = min(plain, across + along)
                stretched = min(stretched, across + along * AXIAL_STRETCH**2)
                if k == own:
                    in_slice = across
                k += step
        sign = -1.0 if inside else 1.0
        distances_mm[p, 0] = sign * np.sqrt(plain)
        distances_mm[p, 1] = sign * np.sqrt(stretched)
        distances_mm[p, 2] = sign * np.sqrt(in_slice)
    return distances_mm
