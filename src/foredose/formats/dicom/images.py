"""RTDOSE and CT as images in patient coordinates."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from foredose.core.arrays import Floats
from foredose.core.case import Image
from foredose.core.errors import CaseError
from foredose.core.grid import Grid
from foredose.formats.dicom.files import read_dataset, reading


def read_dose(path: Path) -> Image:
    with reading(path):
        dose = read_dataset(path)
        if str(dose.get("DoseUnits")).upper() != "GY":
            raise CaseError("its dose is relative, or has no unit. Export absolute dose in Gy.")
        if dose.get("DoseType") == "ERROR":
            raise CaseError("it holds a dose difference. Export the plan dose.")
        if not dose.get("PixelData") or not float(dose.get("DoseGridScaling") or 0) > 0:
            raise CaseError("it is cut off, or holds no dose grid or no DoseGridScaling. Export it with the 3D dose.")
        frames = int(dose.get("NumberOfFrames") or 1)
        Grid((0, 0, 0), (1, *dose.PixelSpacing), (frames, dose.Rows, dose.Columns))
        offsets_mm = np.atleast_1d(np.array(dose.get("GridFrameOffsetVector") or [0], dtype=float))
        if frames < 2 or len(offsets_mm) != frames:
            raise CaseError(f"it has {frames} dose planes and positions for {len(offsets_mm)}. Export the 3D dose.")
        corner_mm = np.array(dose.ImagePositionPatient, dtype=float)
        normal = np.cross(*np.reshape(dose.ImageOrientationPatient, (2, 3)).astype(float))
        if offsets_mm[0] != 0:
            # PS3.3 C.8.8.3.2: offsets that do not start at zero are the planes' own z.
            if abs(offsets_mm[0] - corner_mm[2]) > 0.01 or abs(normal[2]) < 0.99:
                raise CaseError(
                    "its GridFrameOffsetVector starts neither at 0 nor at its first plane. Export it again."
                )
            offsets_mm = (offsets_mm - offsets_mm[0]) * np.sign(normal[2])
        if not float(dose.DoseGridScaling) < 1e20:
            raise CaseError("its DoseGridScaling is absurd. Export it again.")
        dose_gy = dose.pixel_array.astype(np.float32)
        dose_gy *= np.float32(dose.DoseGridScaling)
        return _image(dose, dose_gy.reshape(frames, dose.Rows, dose.Columns), corner_mm + offsets_mm[:, None] * normal)


def read_ct(paths: list[Path]) -> Image:
    planes, corners_mm = [], []
    for path in paths:
        with reading(path):
            ct = read_dataset(path)
            Grid((0, 0, 0), (1, *ct.PixelSpacing), (len(paths), ct.Rows, ct.Columns))
            planes.append(
                ct.pixel_array * np.float32(ct.get("RescaleSlope", 1)) + np.float32(ct.get("RescaleIntercept", 0))
            )
            corners_mm.append(np.array(ct.ImagePositionPatient, dtype=float))
    with reading(paths[0].parent):
        return _image(ct, np.array(planes, dtype=np.float32), np.array(corners_mm))


def _image(dataset: Dataset, values: Floats, corners_mm: Floats) -> Image:
    """From (planes, rows, columns), with each plane's first pixel as DICOM's (x, y, z), to ascending (z, y, x)."""
    along_row, along_column = np.reshape(dataset.ImageOrientationPatient, (2, 3)).astype(float)
    directions = np.array([np.cross(along_row, along_column), along_column, along_row])[:, ::-1]
    axes = np.abs(directions).argmax(axis=1)
    if not np.abs(directions - directions.round()).max() < 1e-3 or len(set(axes)) < 3:
        raise CaseError("its grid is tilted against the patient's axes. Export it on an axial grid.")
    row_step_mm, column_step_mm = map(float, dataset.PixelSpacing)
    centres_mm = [corners_mm[:, ::-1][:, axes[0]]] + [
        corners_mm[0, ::-1][axes[i]] + np.arange(values.shape[i]) * step_mm * directions[i, axes[i]].round()
        for i, step_mm in ((1, row_step_mm), (2, column_step_mm))
    ]
    order = np.argsort(centres_mm[0])
    if (np.diff(order) != 1).any():
        values = values[order]
    values = np.flip(values, [i for i in (1, 2) if directions[i, axes[i]] < 0]).transpose(np.argsort(axes))
    centres_mm = [np.sort(centres_mm[i]) for i in np.argsort(axes)]
    if any(len(mm) < 2 or not np.diff(mm).min() > 0.009 for mm in centres_mm):
        raise CaseError("it has under two planes, or two in one place. Export it again.")
    # Uneven planes are interpolated onto even ones.
    steps_mm = [_even_step_mm(mm) for mm in centres_mm]
    shape = [round((mm[-1] - mm[0]) / step) + 1 for mm, step in zip(centres_mm, steps_mm, strict=True)]
    grid = Grid(tuple(mm[0] for mm in centres_mm), tuple(steps_mm), tuple(shape))
    return Image(grid, _interpolated(values, centres_mm, grid))


def _even_step_mm(centres_mm: Floats) -> float:
    """A step that meets every plane if there is one, so that nothing is lost."""
    span_mm = centres_mm[-1] - centres_mm[0]
    least = round(span_mm / np.diff(centres_mm).min())
    for count in (len(centres_mm) - 1, least, 2 * least, 3 * least, 4 * least):
        position = (centres_mm - centres_mm[0]) / span_mm * count
        if np.abs(position - position.round()).max() * span_mm / count < 0.06:
            break
    return float(span_mm / count)


def _interpolated(values: Floats, centres_mm: list[Floats], grid: Grid) -> Floats:
    for axis, old_mm in enumerate(centres_mm):
        new_mm = grid.centres_mm(axis)
        if len(new_mm) != len(old_mm) or np.abs(new_mm - old_mm).max() >= 0.06:
            index = np.interp(new_mm, old_mm, np.arange(len(old_mm)))
            low = index.astype(int)
            share = (index - low).astype(np.float32).reshape([-1 if a == axis else 1 for a in range(3)])
            values = values.take(low, axis) * (1 - share) + values.take(low + 1, axis, mode="clip") * share
    return np.ascontiguousarray(values)


def sum_doses(doses: list[Image]) -> Image:
    """On the finest of their grids, where all of them are known."""
    if len(doses) == 1:
        return doses[0]
    boxes_mm = np.array([dose.grid.box_mm for dose in doses])
    shared_mm = np.array([boxes_mm[:, 0].max(axis=0), boxes_mm[:, 1].min(axis=0)])
    if (shared_mm[1] <= shared_mm[0]).any():
        raise CaseError("the dose grids to be summed do not overlap. Export the plan sum instead.")
    grid = min((dose.grid for dose in doses), key=lambda grid: grid.voxel_cc).covering(shared_mm)
    total_gy = np.zeros(grid.shape, dtype=np.float32)
    for dose in doses:
        total_gy += _interpolated(dose.values, [dose.grid.centres_mm(axis) for axis in range(3)], grid)
    return Image(grid, total_gy)
