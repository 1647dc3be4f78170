"""The patient as the dose engine sees it: a grid, a medium and beams."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from foredose.core.arrays import Floats, Ints, Mask
from foredose.core.case import Case, Image
from foredose.core.errors import CaseError, ForedoseError
from foredose.core.grid import Grid, Region, enclosing_box
from foredose.planning.matrix import BYTES_PER_ENTRY

NINE_ANGLES_DEG = tuple(float(angle) for angle in range(0, 360, 40))
DEFAULT_GRID_MM = 3.5
# No dose is calculated further above or below the targets.
_REACH_MM = 60.0
_AIR_HU, _SKIN_HU = -1000, -500
# The engine scores each beamlet this far to its sides.
_BEAMLET_RADIUS_MM = 50.0


@dataclass(frozen=True, eq=False)
class Setup:
    grid: Grid
    hu: Floats
    body: Mask
    """Dose is calculated only here."""
    target: Mask
    gantry_angles_deg: tuple[float, ...]
    beamlet_mm: float
    medium: str
    beams_from: str

    @cached_property
    def voxel_numbers(self) -> Ints:
        """Each grid point's row in the matrix, or -1."""
        return np.where(self.body, np.cumsum(self.body).reshape(self.body.shape) - 1, -1).astype(np.int32)

    def image(self, dose_gy: Floats, case: Case) -> Image:
        """One plan's dose on a grid that holds all structures. It is zero where none was calculated."""
        grid = self.grid.covering(
            enclosing_box([self.grid.box_mm, *(s.region.grid.box_mm for s in case.structures.values())])
        )
        first = grid.to_index(np.array(self.grid.origin_mm)).round().astype(int)
        values = np.zeros(grid.shape, np.float32)
        values[tuple(map(slice, first, first + self.grid.shape))][self.body] = dose_gy
        return Image(grid, values)

    @property
    def key(self) -> str:
        digest = hashlib.sha256(repr((self.grid, self.gantry_angles_deg, self.beamlet_mm)).encode())
        for array in (self.hu, self.body, self.target):
            digest.update(array.tobytes())
        return digest.hexdigest()[:32]

    @property
    def memory_gb(self) -> float:
        """An estimate of the job's peak, from the number of beamlets and the voxels that each reaches."""
        _, row_mm, column_mm = self.grid.spacing_mm
        points_mm, body_mm = (self.grid.to_mm(np.argwhere(mask).astype(float)) for mask in (self.target, self.body))
        entries = []
        for angle in np.radians(self.gantry_angles_deg):
            view = np.array([[1, 0], [0, np.sin(angle)], [0, np.cos(angle)]])
            cell_mm = max(self.beamlet_mm, row_mm, column_mm, self.grid.spacing_mm[0])
            cells = np.unique((points_mm @ view / cell_mm).round(), axis=0)
            sample = cells[:: max(1, len(cells) // 20)] * cell_mm
            reached = (
                (np.linalg.norm((body_mm[::11] @ view)[:, None] - sample, axis=2) < _BEAMLET_RADIUS_MM).sum()
                * 11
                / len(sample)
            )
            # The engine opens the field by a margin around the target.
            entries.append(1.35 * len(cells) * (cell_mm / self.beamlet_mm) ** 2 * reached)
        return float(1.0 + (BYTES_PER_ENTRY * sum(entries) + 24 * max(entries)) / 1e9)


def make_setup(case: Case, *, beamlet_mm: float, grid_mm: float | None) -> Setup:
    if not (2.5 <= beamlet_mm <= 20 and 1 <= (grid_mm or DEFAULT_GRID_MM) <= 10):
        raise ForedoseError("Beamlets must be 2.5 to 20 mm wide, and the dose grid 1 to 10 mm.")
    targets = reduce(Region.__or__, case.dose_levels.values())
    outline = case.body or (Region(case.ct.grid, case.ct.values > _SKIN_HU).cropped() if case.ct else None)
    if outline is None:
        raise CaseError("it has neither a CT nor a body outline to calculate dose in. Export one of them with it.")
    # The engine fails on a beamlet that misses the grid, and it opens the field well past the targets.
    box_mm = enclosing_box([outline.grid.box_mm, targets.grid.box_mm + np.outer((-2, 2), [beamlet_mm] * 3)])
    box_mm[:, 0] = box_mm[:, 0].clip(*(targets.grid.box_mm[:, 0] + (-_REACH_MM, _REACH_MM)))
    # Structures that came as coarse voxels are planned on those voxels.
    lattice = targets.grid
    if grid_mm is not None or min(lattice.spacing_mm[1:]) < 3:
        lattice = Grid(lattice.origin_mm, (grid_mm or DEFAULT_GRID_MM,) * 3, (1, 1, 1))
    grid = lattice.covering(box_mm + np.outer((-2, 2), lattice.spacing_mm))
    target = targets.on(grid)
    if not target.any():
        raise CaseError("the targets are smaller than a voxel of the dose grid. Use a finer --grid-mm.")
    body = outline.on(grid) | target
    hu = np.full(grid.shape, _AIR_HU, np.float32)
    hu[body] = case.ct.at(grid.to_mm(np.argwhere(body).astype(float))).clip(_AIR_HU, 3000) if case.ct else 0
    return Setup(
        grid,
        hu,
        body,
        target,
        case.gantry_angles_deg or NINE_ANGLES_DEG,
        float(beamlet_mm),
        "the CT" if case.ct else "water inside the body outline",
        "the plan's" if case.gantry_angles_deg else "equally spaced",
    )


def fitting_setup(case: Case, *, beamlet_mm: float, grid_mm: float | None, memory_gb: float) -> Setup:
    """Refuses a job that would not fit, and names a setting that would."""
    setup = make_setup(case, beamlet_mm=beamlet_mm, grid_mm=grid_mm)
    if (needed_gb := setup.memory_gb) <= memory_gb:
        return setup
    coarser = ((max(width, beamlet_mm), step) for width, step in ((5, 3.5), (5, 4), (5, 5), (7.5, 5), (10, 6), (15, 8)))
    fits = next(
        (
            f"Use --beamlet-mm {w:g} --grid-mm {s:g}, or raise"
            for w, s in coarser
            if make_setup(case, beamlet_mm=w, grid_mm=s).memory_gb <= memory_gb
        ),
        "Raise",
    )
    raise CaseError(
        f"planning it needs about {needed_gb:.1f} GB, over the limit of {memory_gb:g} GB. {fits} --memory-gb."
    )
