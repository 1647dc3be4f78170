"""A structure as it was drawn: closed loops on axial planes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foredose.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Contours:
    """Each plane stands for a slab and is filled by the even-odd rule, so holes and islands need no marking."""

    planes_mm: Floats
    """One row for each plane, ascending: its z, and the bottom and top of its slab."""
    points_mm: Floats
    """The (y, x) vertices of all loops, one loop after another."""
    loop_starts: Ints
    """Loop i is `points_mm[loop_starts[i] : loop_starts[i + 1]]`."""
    plane_starts: Ints
    """Plane k holds loops `plane_starts[k]` up to `plane_starts[k + 1]`."""

    @cached_property
    def box_mm(self) -> Floats:
        y_mm, x_mm = self.points_mm.T
        return np.array(
            [[self.planes_mm[0, 1], y_mm.min(), x_mm.min()], [self.planes_mm[-1, 2], y_mm.max(), x_mm.max()]]
        )

    def loops_mm(self, plane: int) -> list[Floats]:
        loops = range(self.plane_starts[plane], self.plane_starts[plane + 1])
        return [self.points_mm[self.loop_starts[i] : self.loop_starts[i + 1]] for i in loops]

    @classmethod
    def from_loops(cls, planes_mm: Floats, loops_mm: list[list[Floats]]) -> "Contours":
        """Build from a list of loops for each plane."""
        flat = [loop for plane in loops_mm for loop in plane]
        return cls(
            np.ascontiguousarray(planes_mm, dtype=float),
            np.ascontiguousarray(np.concatenate(flat), dtype=float),
            np.cumsum([0, *map(len, flat)]),
            np.cumsum([0, *map(len, loops_mm)]),
        )
