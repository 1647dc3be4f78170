"""Group DICOM files into cases by their UIDs."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from foredose.core.batch import Skipped
from foredose.core.errors import CaseError
from foredose.formats.dicom.files import Header, read_header
from foredose.formats.dicom.source import DicomSource, Phase

_WHOLE_PLAN = ("PLAN", "MULTI_PLAN")


def link_files(files: list[Path], *, with_dose: bool, sum_phases: bool) -> tuple[list[DicomSource], list[Skipped]]:
    headers, skipped = [], []
    for path in files:
        try:
            if header := read_header(path):
                headers.append(header)
        except CaseError as error:
            skipped.append(Skipped(path.parent.name, str(error)))
    archive = _Archive(headers)

    doses: dict[Header, list[Header]] = defaultdict(list)
    for dose in archive.of("RTDOSE"):
        try:
            doses[archive.structure_set_of(dose)].append(dose)
        except CaseError as error:
            if with_dose:
                skipped.append(Skipped(dose.path.parent.name, f"{dose.path} {error}"))
    plans: dict[Header, list[Header]] = defaultdict(list)
    for plan in archive.of("RTPLAN"):
        for structures in archive.with_uid("RTSTRUCT", plan.structure_set_uid, plan)[:1]:
            plans[structures].append(plan)

    sources = []
    for structures in archive.of("RTSTRUCT"):
        folder = _common_folder([structures, *plans[structures], *doses[structures]])
        source = DicomSource(folder.name or "case", folder, structures, ct=archive.ct_of(structures))
        if not (with_dose and doses[structures]):
            sources.append(replace(source, phases=tuple(Phase(plan, ()) for plan in plans[structures])))
            continue
        phases = archive.phases(doses[structures])
        sums = [phase for phase in phases if phase.doses[0].summation == "MULTI_PLAN"]
        for chosen in [sums or phases] if sum_phases else [[phase] for phase in phases]:
            sources.append(replace(source, phases=tuple(chosen)))
    return _told_apart(sources), skipped


class _Archive:
    def __init__(self, headers: list[Header]) -> None:
        self._index: dict[tuple[str, ...], list[Header]] = defaultdict(list)
        for header in headers:
            same_uid = self._index[header.modality, header.uid]
            if not any(_is_copy(header, other) for other in same_uid):
                same_uid.append(header)
                self._index[(header.modality,)].append(header)
                for frame in header.frames:
                    self._index[header.modality, "frame", frame].append(header)

    def of(self, *key: str) -> list[Header]:
        return self._index.get(key, [])

    def with_uid(self, modality: str, uid: str, asker: Header) -> list[Header]:
        return _nearest(self.of(modality, uid) if uid else [], asker)

    def plan_of(self, dose: Header) -> Header | None:
        return next((plan for uid in dose.plan_uids for plan in self.with_uid("RTPLAN", uid, dose)), None)

    def ct_of(self, structures: Header) -> tuple[Header, ...]:
        slices = [header for frame in structures.frames for header in self.of("CT", "frame", frame)]
        return tuple(_nearest(slices, structures))

    def structure_set_of(self, dose: Header) -> Header:
        plan = self.plan_of(dose)
        linked = self.with_uid("RTSTRUCT", (plan and plan.structure_set_uid) or dose.structure_set_uid, dose)
        if linked and dose.frames and linked[0].frames and not dose.frames & linked[0].frames:
            raise CaseError(
                f"is in another frame of reference than its structure set {linked[0].path.name}. "
                "Export both from one plan."
            )
        in_frame = [header for frame in dose.frames for header in self.of("RTSTRUCT", "frame", frame)]
        found = linked or _nearest([header for header in in_frame if header.patient_id == dose.patient_id], dose)
        if len(found) > 1:
            raise CaseError(
                "fits several structure sets. Export its RTPLAN too, or give it a folder with the right one."
            )
        if not found and in_frame:
            raise CaseError("has another patient ID than the structure set, and no UID links them. Export both again.")
        if not found:
            raise CaseError("has no structure set in its frame of reference. Export the plan's own RTSTRUCT with it.")
        return found[0]

    def phases(self, doses: list[Header]) -> list[Phase]:
        """Each whole-plan dose is one. A plan that has none is made of its beam or fraction group doses."""
        by_plan = defaultdict(list)
        for dose in doses:
            by_plan[dose.plan_uids].append(dose)
        phases = []
        for group in by_plan.values():
            plan = self.plan_of(group[0])
            whole = [dose for dose in group if dose.summation in _WHOLE_PLAN]
            fractions = [dose for dose in group if dose.summation == "FRACTION"]
            if not whole and plan is None:
                whole = fractions
            phases += [Phase(plan, (dose,)) for dose in whole] or [Phase(plan, tuple(fractions or group))]
        return phases


def _is_copy(header: Header, other: Header) -> bool:
    return filecmp.cmp(header.path, other.path, shallow=False)


def _common_folder(headers: list[Header]) -> Path:
    # Files on two drives have no common folder.
    folders = [header.path.parent for header in headers if header.path.anchor == headers[0].path.anchor]
    return Path(os.path.commonpath(folders))


def _nearest(candidates: list[Header], asker: Header) -> list[Header]:
    """Anonymisers reuse UIDs. Of several candidates, those closest in the folder tree are meant."""
    for folder in asker.path.parents if len(candidates) > 1 else ():
        if inside := [candidate for candidate in candidates if candidate.path.is_relative_to(folder)]:
            return inside
    return candidates


def _told_apart(sources: list[DicomSource]) -> list[DicomSource]:
    """Cases in one folder get the end of a UID. It traces them and, unlike a patient ID or plan name, names nobody."""
    uses = Counter(source.folder for source in sources)

    def ending(source: DicomSource) -> str:
        uid = next((dose.uid for phase in source.phases for dose in phase.doses), source.structures.uid)
        return re.sub(r"\D", "", uid)[-8:]

    return [replace(s, label=f"{s.label}-{ending(s)}") if uses[s.folder] > 1 else s for s in sources]
