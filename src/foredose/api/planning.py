"""From a chosen tradeoff to objectives, and to a plan that verifies it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foredose.anatomy.examples import delivered_curves_gy
from foredose.anatomy.patient import describe_patient
from foredose.api.predicting import ModelLike
from foredose.api.reading import Cases, Pending, Prescriptions, Sheet, pending_cases
from foredose.core.batch import Progress, no_progress
from foredose.core.errors import ForedoseError
from foredose.core.files import write_json, write_text
from foredose.models.model import Model
from foredose.models.storage import as_model
from foredose.planning.engine import engine_name
from foredose.planning.exporters import EXPORTERS
from foredose.planning.objectives import ObjectiveSet, make_objectives
from foredose.planning.problem import optimise
from foredose.planning.setup import fitting_setup
from foredose.planning.verification import VerificationPlan, complexity
from foredose.reports.pages import plan_page
from foredose.tradeoffs.prediction import predict_patient


def _only_case(model: Model, case: Cases, sheet: Sheet, prescriptions: Prescriptions, *, with_dose: bool) -> Pending:
    pending, skipped = pending_cases(case, model.protocol, sheet, prescriptions, with_dose=with_dose)
    if skipped or len(pending) != 1:
        found = ", ".join(case.label for case in pending[:5])
        raise ForedoseError(
            "\n".join(map(str, skipped)) or f"This takes one case, but there are {len(pending)} ({found}). Give one."
        )
    return pending[0]


def objectives(
    model: ModelLike,
    case: Cases,
    out: str | Path | None = None,
    *,
    format: str = "json",
    at: Sequence[float] = (),
    sheet: Sheet = None,
    prescriptions: Prescriptions = None,
) -> ObjectiveSet:
    """Objectives for one case. With `out`, writes them there as eclipse, esapi, raystation, csv or json."""
    if format not in EXPORTERS:
        raise ForedoseError(f"There is no format {format!r}. Use one of {', '.join(EXPORTERS)}.")
    loaded = as_model(model)
    read = _only_case(loaded, case, sheet, prescriptions, with_dose=False).read(with_dose=False)
    result = make_objectives(predict_patient(loaded, describe_patient(read, loaded.protocol)).at(at))
    if out is not None:
        write_text(Path(out), EXPORTERS[format](result))
    return result


def plan(
    model: ModelLike,
    case: Cases,
    out: str | Path | None = None,
    *,
    at: Sequence[float] = (),
    tradeoffs: bool = False,
    beamlet_mm: float = 5.0,
    grid_mm: float | None = None,
    memory_gb: float = 6.0,
    cache_gb: float = 8.0,
    sheet: Sheet = None,
    prescriptions: Prescriptions = None,
    progress: Progress = no_progress,
) -> list[VerificationPlan]:
    """Optimise a verification plan for one case, at this position.

    With `tradeoffs`, the 2020 paper's twelve samples follow it, and the projection of the case's dose if it has one.
    """
    from foredose.formats.dicom.writing import write_dicom

    engine, loaded = engine_name(), as_model(model)
    from foredose.planning.cache import influence_matrix

    if out is not None and any(Path(out).glob("R[SDP].dcm")) and not (Path(out) / "plan.json").exists():
        raise ForedoseError(f"{out} holds DICOM files that the plan would replace. Give it a folder of its own.")
    pending = _only_case(loaded, case, sheet, prescriptions, with_dose=tradeoffs)
    has_dose = tradeoffs and pending.has_dose()
    read = pending.read(with_dose=has_dose, with_ct=True)
    prediction = predict_patient(loaded, describe_patient(read, loaded.protocol)).at(at)
    wanted = {"prediction": prediction}
    for sample in prediction.samples() if tradeoffs else ():
        direction = int(np.abs(sample.position).argmax())
        wanted[f"direction{direction + 1}_{sample.position[direction]:+g}SD"] = sample
    if tradeoffs and read.dose is not None:
        wanted["clinical-fitted"] = prediction.project(delivered_curves_gy(read, read.dose))

    read = replace(read, dose=None)
    setup = fitting_setup(read, beamlet_mm=beamlet_mm, grid_mm=grid_mm, memory_gb=memory_gb)
    matrix = influence_matrix(setup, cache_gb, progress)
    sets = [make_objectives(position) for position in wanted.values()]
    fluence, dose_gy = optimise(read, setup, matrix, sets, progress, normalise=loaded.protocol.normalise_d95)
    calculation = {
        "engine": engine,
        "medium": setup.medium,
        "gantry_angles_deg": setup.gantry_angles_deg,
        "beams": setup.beams_from,
        "beamlet_mm": setup.beamlet_mm,
        "beamlets": matrix.beamlet_count,
        "grid_mm": setup.grid.spacing_mm,
        "normalised_to_d95": loaded.protocol.normalise_d95,
    }
    plans = []
    for number, ((name, position), modulation) in enumerate(
        zip(wanted.items(), complexity(matrix, fluence), strict=True)
    ):
        dose = setup.image(dose_gy[:, number], read)
        plans.append(
            VerificationPlan(
                name, read, position, sets[number], dose, fluence[:, number], float(modulation), calculation
            )
        )
    del matrix

    for made in plans if out is not None else ():
        is_first = made is plans[0]
        folder = Path(str(out)) / ("" if is_first else made.name)
        write_json(
            folder / "plan.json",
            made.to_json() | ({"plans": [other.overview() for other in plans]} if is_first else {}),
        )
        write_dicom(replace(read, dose=made.dose, synthetic=prediction.synthetic), folder)
        write_text(folder / "report.html", plan_page(made, plans if is_first else [made]))
    return plans
