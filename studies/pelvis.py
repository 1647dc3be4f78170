"""Synthetic pelvic anatomies: prostate, seminal vesicles, optional nodes, bladder, rectum and femoral heads."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter

from foredose import Case, Grid, Region, Structure

PRESCRIPTION_GY = 76.0
VOXEL_MM = (5.0, 4.0, 4.0)
SEVEN_ANGLES_DEG = (0.0, 50.0, 100.0, 150.0, 210.0, 260.0, 310.0)
_GRID = Grid((-70, -112, -180), VOXEL_MM, (41, 57, 91))
_Z, _Y, _X = np.ix_(*(_GRID.centres_mm(axis) for axis in range(3)))
Mask = NDArray[np.bool_]


def _ellipsoid(centre_mm: ArrayLike, radii_mm: ArrayLike, wobble: ArrayLike = 0) -> Mask:
    (z, y, x), (a, b, c) = np.asarray(centre_mm), np.asarray(radii_mm)
    return np.asarray(((_Z - z) / a) ** 2 + ((_Y - y) / b) ** 2 + ((_X - x) / c) ** 2 <= 1 + np.asarray(wobble))


def _grown(mask: Mask, margin_mm: float) -> Mask:
    return np.asarray(distance_transform_edt(~mask, sampling=VOXEL_MM) <= margin_mm)


def pelvis(number: int, *, nodes: bool = False) -> Case:
    """One PTV around the prostate and the vesicles, and the pelvic nodes if asked. The number seeds everything."""
    random = np.random.default_rng([2018, number])
    between = random.uniform

    def wobble() -> NDArray[np.float64]:
        field = gaussian_filter(random.normal(size=_GRID.shape), 5, mode="wrap")
        return np.asarray(0.1 * field / field.std())

    body = np.broadcast_to(
        np.abs(_Y / between(92, 110)) ** 2.6 + np.abs(_X / between(150, 178)) ** 2.6 <= 1, _GRID.shape
    ).copy()
    gland_cc = np.clip(random.lognormal(np.log(42), 0.35), 20, 110)
    radii_mm = (750 * gland_cc / np.pi) ** (1 / 3) * np.array([1, 0.88, 1.14]) * between(0.92, 1.08, 3)
    gland = _ellipsoid((0, 0, 0), radii_mm, wobble())
    top_mm, back_mm, _ = radii_mm
    vesicles, length_mm = np.zeros(_GRID.shape, bool), between(10, 32)
    for side in (-1, 1):
        heading = np.array([between(0.5, 0.9), between(0.2, 0.6), side * between(0.4, 0.8)])
        for along in np.linspace(0, length_mm, 6):
            vesicles |= _ellipsoid((0.7 * top_mm, 0.55 * back_mm, side * 5) + along * heading, (6, 6, 7))
    clinical = gland | vesicles

    bladder_cc = np.clip(random.lognormal(np.log(190), 0.5), 60, 520)
    filled_mm = (750 * bladder_cc / np.pi) ** (1 / 3) * between(0.88, 1.12, 3)
    centre_mm = (between(0.4, 0.8) * top_mm + between(0.6, 0.85) * filled_mm[0], -between(0.3, 0.6) * filled_mm[1], 0)
    bladder = _ellipsoid(centre_mm + random.normal(0, 2, 3), filled_mm, wobble()) & ~clinical
    # The rectum follows the sacrum: back above the prostate, and widest at its ampulla.
    width_mm = between(10, 15) + between(1, 11) * np.exp(-(((_Z - between(0, 35)) / 28) ** 2))
    course_mm = back_mm + between(-2, 4) + width_mm + between(0.001, 0.008) * (_Z + 5) ** 2
    rectum = ((_Y - course_mm) ** 2 + ((_X - random.normal(0, 2) - random.normal(0, 0.06) * _Z) / 1.15) ** 2) <= (
        width_mm**2 * (1 + wobble())
    )
    rectum &= (-top_mm - between(15, 28) <= _Z) & (top_mm + between(35, 62) >= _Z) & ~clinical & ~bladder & body
    hip_mm, head_mm = np.array([between(2, 22), between(-12, 4), between(82, 98)]), (between(21, 26),) * 3
    for side in (-1, 1) if nodes else ():
        for z_mm in np.linspace(top_mm, top_mm + between(60, 80), 9):
            vessel_mm = (z_mm, 0.2 * z_mm, side * (between(56, 60) - 0.28 * (z_mm - top_mm)))
            clinical |= _ellipsoid(vessel_mm, (9, between(17, 22), 8)) & ~bladder

    def structure(name: str, mask: Mask, prescription_gy: float | None = None) -> Structure:
        return Structure(name, Region(_GRID, mask & body).cropped(), prescription_gy)

    organs = {
        "Bladder": bladder,
        "Rectum": rectum,
        "Femur_Head_L": _ellipsoid(hip_mm, head_mm),
        "Femur_Head_R": _ellipsoid(hip_mm * (1, 1, -1), head_mm),
    }
    return Case(
        f"pelvis-{number:03d}",
        {"PTV_High": structure("PTV_High", _grown(clinical, between(5, 9)), PRESCRIPTION_GY)}
        | {name: structure(name, mask) for name, mask in organs.items()},
        body=Region(_GRID, body),
        gantry_angles_deg=SEVEN_ANGLES_DEG,
        synthetic=True,
    )
