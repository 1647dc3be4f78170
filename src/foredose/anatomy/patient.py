"""All that a prediction needs to know of a case. It holds no dose, and is small enough to send between processes."""

from dataclasses import dataclass

from foredose.anatomy.features import Anatomy, Points, describe
from foredose.core.case import Case
from foredose.core.protocol import Protocol

_TRACE = 0.005


@dataclass(frozen=True, eq=False)
class Contoured:
    """A structure as it was drawn."""

    source_name: str
    volume_cc: float
    parts: dict[str, float]
    """Its shares in the shapes of the anatomy. Only a target that holds higher targets has more than itself."""
    prescription_source: str


@dataclass(frozen=True, eq=False)
class Patient:
    label: str
    anatomy: Anatomy
    points: Points
    structures: dict[str, Contoured]
    notes: tuple[str, ...]
    synthetic: bool


def describe_patient(case: Case, protocol: Protocol) -> Patient:
    anatomy, points = describe(case, protocol)
    structures = {}
    for name in protocol.entries:
        if structure := case.structures.get(name):
            volume_cc, parts = structure.region.volume_cc, {name: 1.0}
            if name in case.dose_levels:
                shares = {
                    level: structure.region.overlap_cc(region) / volume_cc for level, region in case.dose_levels.items()
                }
                parts = {level: share for level, share in shares.items() if share > _TRACE or level == name}
            structures[name] = Contoured(structure.source_name, volume_cc, parts, structure.prescription_source)
    return Patient(case.label, anatomy, points, structures, case.notes, case.synthetic)
