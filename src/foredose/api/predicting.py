"""Use a model: predict new patients, check finished plans, and measure the model on them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from foredose.anatomy.patient import Patient, describe_patient
from foredose.api.batches import Batch
from foredose.api.reading import Cases, Pending, Prescriptions, Sheet, pending_cases
from foredose.core.batch import Progress, Skipped, for_each_case, no_progress
from foredose.core.errors import CaseError, ForedoseError
from foredose.core.files import write_json, write_text
from foredose.evaluation.check import Delivered, PlanCheck, read_delivered
from foredose.evaluation.commissioning import Commissioning
from foredose.evaluation.errors import Comparison, compare
from foredose.formats.sheet import csv_text
from foredose.models.model import Model
from foredose.models.storage import as_model
from foredose.reports.pages import commissioning_page, patient_page, ranking_page
from foredose.tradeoffs.prediction import Prediction, predict_patient
from foredose.tradeoffs.steering import steer

ModelLike = str | Path | Model
_Result = TypeVar("_Result")


def _describe(case: Pending, *, with_dose: bool) -> tuple[Patient, Delivered | None]:
    read = case.read(with_dose=with_dose)
    return describe_patient(read, case.protocol), read_delivered(read) if with_dose else None


def _for_each_prediction(
    model: Model,
    found: tuple[list[Pending], list[Skipped]],
    finish: Callable[[Prediction, Delivered | None], _Result],
    progress: Progress,
    *,
    with_dose: bool,
) -> Batch[_Result]:
    def attempt(described: tuple[Patient, Delivered | None] | Skipped) -> _Result | Skipped:
        if isinstance(described, Skipped):
            return described
        try:
            return finish(predict_patient(model, described[0]), described[1])
        except CaseError as error:
            return Skipped(described[0].label, str(error))

    pending, skipped = found
    described = for_each_case(partial(_describe, with_dose=with_dose), pending, "Predicting", progress)
    return Batch(chain(skipped, map(attempt, described)))


def _write(out: str | Path | None, prediction: Prediction, plan: PlanCheck | None, *, report: bool) -> None:
    if out is not None:
        page = Path(out) / f"{prediction.case}.html"
        write_json(Path(out) / f"{prediction.case}.json", (plan or prediction).to_json())
        if report:
            write_text(page, patient_page(prediction, plan))
        else:
            # An earlier report would no longer match the numbers beside it.
            page.unlink(missing_ok=True)


def predict(
    model: ModelLike,
    cases: Cases,
    out: str | Path | None = None,
    *,
    at: Sequence[float] = (),
    goals: Mapping[str, float] | None = None,
    locks: Collection[str] = (),
    report: bool = True,
    sheet: Sheet = None,
    prescriptions: Prescriptions = None,
    progress: Progress = no_progress,
) -> Batch[Prediction]:
    """Predict from contours and prescriptions; dose is never read. With `out`, writes <case>.json and .html there.

    With `goals`, each case is steered from `at` to the position that gives them.
    """
    loaded = as_model(model)
    found = pending_cases(cases, loaded.protocol, sheet, prescriptions, with_dose=False)

    def finish(prediction: Prediction, _: Delivered | None) -> Prediction:
        prediction = steer(prediction.at(at), goals or {}, locks) if goals or locks else prediction.at(at)
        _write(out, prediction, None, report=report)
        # A fresh copy does not hold on to the scenarios that the files were written from.
        return replace(prediction)

    return _for_each_prediction(loaded, found, finish, progress, with_dose=False)


def _checks(model: Model, found: tuple[list[Pending], list[Skipped]], progress: Progress) -> Batch[PlanCheck]:
    def finish(prediction: Prediction, delivered: Delivered | None) -> PlanCheck:
        assert delivered is not None
        return PlanCheck(prediction, delivered)

    return _for_each_prediction(model, found, finish, progress, with_dose=True)


def check(
    model: ModelLike,
    cases: Cases,
    out: str | Path | None = None,
    *,
    report: bool = True,
    sheet: Sheet = None,
    prescriptions: Prescriptions = None,
    sum_phases: bool = False,
    progress: Progress = no_progress,
) -> Batch[PlanCheck]:
    """Judge finished plans, the one most worth replanning first. With `out`, writes each case and the ranking there."""
    loaded = as_model(model)
    plans = _checks(
        loaded,
        pending_cases(cases, loaded.protocol, sheet, prescriptions, with_dose=True, sum_phases=sum_phases),
        progress,
    )
    plans.sort(key=lambda plan: -plan.priority)
    if out is not None:
        if any(plan.case.lower() == "ranking" for plan in plans):
            raise ForedoseError("A case is called 'ranking', as the overview's files are. Rename its folder.")
        for plan in plans:
            _write(out, plan.prediction, plan, report=report)
        rows = [plan.overview() for plan in plans]
        write_json(Path(out) / "ranking.json", rows)
        write_text(
            Path(out) / "ranking.csv", "\ufeff" + csv_text([list(rows[0]), *(list(row.values()) for row in rows)])
        )
        write_text(Path(out) / "ranking.html", ranking_page(plans, plans.skipped, linked=report))
    return plans


def _compared(model: Model, plans: Iterable[PlanCheck]) -> list[Comparison]:
    comparisons = []
    for plan in plans:
        own = plan.prediction if plan.prediction.model is model else predict_patient(model, plan.prediction.patient)
        comparisons += compare(plan.case, plan.case, own.structures, plan.delivered.dvhs)
    return comparisons


def evaluate(
    model: ModelLike,
    cases: Cases,
    out: str | Path | None = None,
    *,
    against: Sequence[ModelLike] = (),
    sheet: Sheet = None,
    prescriptions: Prescriptions = None,
    sum_phases: bool = False,
    progress: Progress = no_progress,
) -> Commissioning:
    """Measure a model on finished plans, beside other models. With `out`, writes evaluation.json and .html there."""
    loaded, others = as_model(model), [as_model(other) for other in against]
    if any([o.name for o in other.protocol.organs] != [o.name for o in loaded.protocol.organs] for other in others):
        raise ForedoseError("The models' protocols have different organs. Evaluate each model by itself.")
    plans = _checks(
        loaded,
        pending_cases(cases, loaded.protocol, sheet, prescriptions, with_dose=True, sum_phases=sum_phases),
        progress,
    )
    names = [
        other.method if isinstance(given, Model) else f"{other.method} ({Path(given).name})"
        for other, given in zip(others, against, strict=True)
    ]
    result = Commissioning(
        loaded,
        False,
        _compared(loaded, plans),
        {
            name if names.count(name) == 1 else f"{name} {n}": _compared(other, plans)
            for n, (name, other) in enumerate(zip(names, others, strict=True), start=1)
        },
        skipped=plans.skipped,
        synthetic=any(plan.prediction.synthetic for plan in plans),
    )
    if out is not None:
        write_json(Path(out) / "evaluation.json", result.to_json())
        write_text(Path(out) / "evaluation.html", commissioning_page(result))
    return result
