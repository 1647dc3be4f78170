"""From a source on disk to a Case."""

from dataclasses import replace
from functools import reduce

import numpy as np

from foredose.core.case import Case, Image, Structure
from foredose.core.contours import Contours
from foredose.core.errors import CaseError
from foredose.core.grid import PIXEL_MM, Grid, Region, enclosing_box, pixel_lattice
from foredose.core.protocol import BODY, Protocol
from foredose.dosimetry.histogram import level_dvhs
from foredose.dosimetry.scanlines import fill
from foredose.formats.export import Export, Source
from foredose.formats.matching import Choices, Match, match_rois
from foredose.formats.prescriptions import contradiction

_BODY_PIXEL_MM = 2.0
_ASK = "Answer in the sheet that `foredose import --dry-run` writes, and pass it with --sheet."


def read_case(
    source: Source,
    protocol: Protocol,
    choices: Choices,
    *,
    with_dose: bool,
    with_ct: bool = False,
    needs_dose: bool = True,
) -> Case:
    export = source.read()
    case = assemble(source, export, match_rois(export, protocol, choices))
    dose = source.read_dose() if with_dose else None
    if with_dose and needs_dose and dose is None:
        raise CaseError(f"there is no dose for it in {source.folder}. Export the plan's dose with the structures.")
    if dose and (faults := dose_faults(case, dose)):
        raise CaseError(" ".join(faults.values()))
    return replace(case, dose=dose, ct=source.read_ct() if with_ct else None)


def dose_faults(case: Case, dose: Image) -> dict[str, str]:
    """For each level whose prescription the dose contradicts, why."""
    delivered = level_dvhs(case, dose)
    faults = {}
    for rank, (name, prescription_gy) in enumerate(case.prescriptions_gy.items()):
        target = case.structures[name]
        called = f"{target.source_name} (prescription from the {target.prescription_source})"
        if fault := contradiction(called, prescription_gy, delivered.get(name), is_top=rank == 0):
            faults[name] = fault
    return faults


def assemble(source: Source, export: Export, matches: list[Match]) -> Case:
    if questions := list(dict.fromkeys(match.question for match in matches if match.question)):
        raise CaseError(" ".join([*questions, _ASK]))
    used = [match for match in matches if match.structure not in ("", BODY)]
    if not any(match.is_target for match in used):
        raise CaseError(f"no ROI is recognised as a target (PTV). Name one with --prescription 'ROI=70Gy'. {_ASK}")
    lattice = _lattice(used)
    notes = [*export.notes, *(match.note for match in matches if match.note)]
    if unknown := [repr(match.roi.name) for match in matches if match.is_unknown_organ]:
        notes.append(
            f"Left out as not in the protocol: {', '.join(unknown)}. To use an organ, name it in the sheet, "
            "or add it to the protocol and train again."
        )
    structures = {}
    for name in dict.fromkeys(match.structure for match in used):
        parts = [match for match in used if match.structure == name]
        region = reduce(Region.__or__, (_region(match.roi.shape, lattice) for match in parts))
        source_name = " + ".join(match.roi.name for match in parts)
        if region.is_empty and not parts[0].is_target:
            notes.append(f"{source_name!r} is under {PIXEL_MM:g} mm across, so it is left out.")
            continue
        contours = parts[0].roi.shape if len(parts) == 1 and isinstance(parts[0].roi.shape, Contours) else None
        joined = tuple(match.roi.name for match in parts) if len(parts) > 1 else ()
        structures[name] = Structure(
            source_name, region, parts[0].prescription_gy, parts[0].prescription_source, contours, joined
        )
    body = next((match.roi.shape for match in matches if match.structure == BODY), None)
    coarse = replace(lattice, spacing_mm=(lattice.spacing_mm[0], _BODY_PIXEL_MM, _BODY_PIXEL_MM))
    return Case(
        source.label,
        structures,
        body=_region(body, coarse) if body else None,
        gantry_angles_deg=export.gantry_angles_deg,
        notes=tuple(notes),
        synthetic=export.synthetic,
        source=str(source.folder),
        patient_key=export.patient_key,
    )


def _region(shape: Contours | Region | None, lattice: Grid) -> Region:
    assert shape is not None
    return fill(shape, lattice) if isinstance(shape, Contours) else shape


def _lattice(used: list[Match]) -> Grid:
    """On the contours' own planes if those are evenly spaced, and on thin slices if not."""
    drawn = [(match, match.roi.shape) for match in used if isinstance(match.roi.shape, Contours)]
    if not drawn:
        return Grid((0, 0, 0), (PIXEL_MM,) * 3, (1, 1, 1))
    box_mm = enclosing_box(contours.box_mm for match, contours in drawn if match.is_target)
    z_mm, bottom_mm, top_mm = np.concatenate([contours.planes_mm for _, contours in drawn]).T
    slice_mm = float(np.mean(top_mm - bottom_mm))
    number = ((z_mm - z_mm.min()) / slice_mm).round()
    slice_mm = float(np.ptp(z_mm) / number.max()) if number.max() else slice_mm
    if np.abs(z_mm - z_mm.min() - number * slice_mm).max() < 0.15 and np.ptp(top_mm - bottom_mm) < 0.3:
        return pixel_lattice(box_mm, z_mm.min(), slice_mm)
    return pixel_lattice(box_mm, box_mm[0, 0] + PIXEL_MM / 2, PIXEL_MM)
