"""Prescriptions and beams from an RTPLAN. Every one of these tags may be absent."""

from dataclasses import dataclass
from math import atan2, cos, degrees, radians, sin
from pathlib import Path

from pydicom import Dataset

from foredose.formats.dicom.files import read_dataset, reading

# The directions, as DICOM's (x, y, z), in which a row and a column run for each patient position.
ORIENTATIONS = {
    "HFS": (1, 0, 0, 0, 1, 0),
    "HFP": (-1, 0, 0, 0, -1, 0),
    "FFS": (-1, 0, 0, 0, 1, 0),
    "FFP": (1, 0, 0, 0, -1, 0),
    "HFDL": (0, -1, 0, 1, 0, 0),
    "HFDR": (0, 1, 0, -1, 0, 0),
    "FFDL": (0, 1, 0, 1, 0, 0),
    "FFDR": (0, -1, 0, -1, 0, 0),
}


@dataclass(frozen=True)
class Plan:
    prescriptions_gy: dict[int | str, float]
    """By ROI number, or by description where the plan names no ROI."""
    gantry_angles_deg: tuple[float, ...]
    """As they would be with the patient head first and supine. Empty for arcs and for beams out of the axial plane."""
    treatment_beams: frozenset[int]
    fraction_groups: frozenset[int]


def _items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return list(dataset.get(keyword) or [])


def read_plan(path: Path) -> Plan:
    with reading(path):
        plan = read_dataset(path)
        prescriptions_gy: dict[int | str, float] = {}
        for reference in _items(plan, "DoseReferenceSequence"):
            # The dose at a calculation point is not what the target is prescribed.
            is_point = reference.get("DoseReferenceStructureType") in ("POINT", "COORDINATES")
            if reference.get("TargetPrescriptionDose") and not is_point:
                roi = reference.get("ReferencedROINumber")
                key = str(reference.get("DoseReferenceDescription") or "") if roi is None else int(roi)
                unused_key = f"reference {len(prescriptions_gy)}" if key in prescriptions_gy else key
                prescriptions_gy[unused_key] = float(reference.TargetPrescriptionDose)

        groups = _items(plan, "FractionGroupSequence")
        listed = [beam for group in groups for beam in _items(group, "ReferencedBeamSequence")]
        metered = {int(beam.ReferencedBeamNumber) for beam in listed if beam.get("BeamMeterset")}
        beams = {
            int(beam.BeamNumber): beam
            for beam in _items(plan, "BeamSequence") + _items(plan, "IonBeamSequence")
            if (beam.get("TreatmentDeliveryType") or "TREATMENT") == "TREATMENT"
            and (not metered or int(beam.BeamNumber) in metered)
        }
        starts = [
            point
            for beam in beams.values()
            for point in (beam.get("ControlPointSequence") or beam.get("IonControlPointSequence") or [])[:1]
            if point.get("GantryAngle") is not None
        ]
        position = next((setup.get("PatientPosition") for setup in _items(plan, "PatientSetupSequence")), None)
        is_fixed = not any(
            point.get("GantryRotationDirection") in ("CW", "CC") or float(point.get("PatientSupportAngle") or 0) % 360
            for point in starts
        )
        angles_deg = {
            _supine_deg(float(point.GantryAngle), ORIENTATIONS.get(str(position), ORIENTATIONS["HFS"]))
            for point in starts
        }
        return Plan(
            prescriptions_gy,
            tuple(sorted(angles_deg)) if is_fixed else (),
            frozenset(beams or metered),
            frozenset(int(group.get("FractionGroupNumber") or 1) for group in groups),
        )


def _supine_deg(gantry_deg: float, orientation: tuple[int, ...]) -> float:
    """At 0 degrees the source is at the top of an axial image, and at 90 on its right."""
    across, up = sin(radians(gantry_deg)), cos(radians(gantry_deg))
    x, y = (across * orientation[axis] - up * orientation[3 + axis] for axis in (0, 1))
    return round(degrees(atan2(x, -y)), 3) % 360


def dose_parts(path: Path, *, by_beam: bool) -> list[int]:
    """The numbers of the beams, or of the fraction groups, whose dose an RTDOSE holds."""
    with reading(path):
        plans = _items(read_dataset(path), "ReferencedRTPlanSequence")
        groups = [group for plan in plans for group in _items(plan, "ReferencedFractionGroupSequence")]
        if by_beam:
            return [
                int(beam.ReferencedBeamNumber) for group in groups for beam in _items(group, "ReferencedBeamSequence")
            ]
        return [int(group.ReferencedFractionGroupNumber) for group in groups]
