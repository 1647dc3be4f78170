"""Varied phantom anatomies, built from ellipsoids and tubes."""

from dataclasses import dataclass

import numpy as np

from foredose.core.arrays import Floats, Mask
from foredose.core.grid import Grid


@dataclass(frozen=True, eq=False)
class Phantom:
    grid: Grid
    body: Mask
    targets: dict[str, tuple[float, Mask]]
    """Nested, highest first, with prescriptions in Gy."""
    organs: dict[str, Mask]
    rivals: list[tuple[list[str], list[str]]]
    """The planted tradeoffs: the organs that each spares, and those that pay. If none pay, coverage does."""


class _Shapes:
    def __init__(self, shape: tuple[int, int, int], voxel_mm: float, random: np.random.Generator) -> None:
        self.grid = Grid(tuple((1 - np.array(shape)) * voxel_mm / 2), (voxel_mm,) * 3, shape)
        self._axes_mm = np.ix_(*(self.grid.centres_mm(axis) for axis in range(3)))
        self._random = random

    def blob(
        self, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...], wander_mm: float = 2, *, tube: bool = False
    ) -> Mask:
        """An ellipsoid, or a tube along the patient, a little off its usual place and size."""
        centre: Floats = centre_mm + self._random.normal(0, wander_mm, 3).clip(-2 * wander_mm, 2 * wander_mm)
        radii: Floats = radii_mm * self._random.uniform(0.85, 1.15, 3) if wander_mm else np.array(radii_mm)
        z, y, x = (
            ((mm - middle) / radius) ** 2 for mm, middle, radius in zip(self._axes_mm, centre, radii, strict=True)
        )
        return np.asarray((z <= 1) & (y + x <= 1) if tube else z + y + x <= 1)


def head_and_neck(random: np.random.Generator) -> Phantom:
    shapes = _Shapes((56, 48, 48), 4.0, random)
    blob, size = shapes.blob, random.uniform(0.8, 1.25)
    body = blob((0, 0, 0), (120, 92, 86), 0, tube=True)
    boost = blob((10, -14, random.uniform(-16, 16)), (24 * size, 18 * size, 19 * size), 4)
    necks = [blob((-14, 4, side * 38), (random.uniform(42, 62), 19, 14), 3) for side in (-1, 1)]
    organs = {
        "Brainstem": blob((72, 34, 0), (24, 12, 13)),
        "SpinalCord": blob((-28, 42, 0), (72, 6, 6), 1.5, tube=True),
        "Parotid_L": blob((34, 6, 56), (24, 17, 12)),
        "Parotid_R": blob((34, 6, -56), (24, 17, 12)),
        "Larynx": blob((-42, -24, 0), (19, 14, 14)),
        "Cavity_Oral": blob((32, -54, 0), (18, 21, 23)),
    }
    if random.random() < 0.15:
        del organs[("Larynx", "Brainstem")[random.integers(2)]]
    targets = {"PTV_High": (70.0, boost), "PTV_Low": (56.0, boost | necks[0] | necks[1])}
    rivals = [(["Parotid_R"], ["Parotid_L"]), (["Larynx"], ["Cavity_Oral"]), (["SpinalCord", "Brainstem"], [])]
    return Phantom(shapes.grid, body, targets, organs, rivals)


def prostate(random: np.random.Generator) -> Phantom:
    shapes = _Shapes((40, 52, 76), 4.0, random)
    blob, size, filling = shapes.blob, random.uniform(0.85, 1.25), random.uniform(0.8, 1.3)
    body = blob((0, 0, 0), (90, 100, 148), 0, tube=True)
    gland = blob((-14, 0, 0), (27 * size, 25 * size, 29 * size))
    vesicles = blob((16, 16, 0), (14, 12, 30))
    organs = {
        "Bladder": blob((-4 + 28 * filling, -26, 0), (30 * filling, 29 * filling, 33 * filling), 3),
        "Rectum": blob((-4, 20 + 17 * size, 0), (50, 15, 17), tube=True),
        "Femur_Head_L": blob((0, -2, 90), (23, 23, 23)),
        "Femur_Head_R": blob((0, -2, -90), (23, 23, 23)),
    }
    targets = {"PTV_High": (78.0, gland), "PTV_Low": (54.0, gland | vesicles)}
    rivals = [(["Rectum"], ["Bladder"]), (["Femur_Head_R"], ["Femur_Head_L"]), (["Rectum", "Bladder"], [])]
    return Phantom(shapes.grid, body, targets, organs, rivals)
