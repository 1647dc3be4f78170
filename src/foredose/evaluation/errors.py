"""How far predictions were from the plans that were delivered."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

from foredose.core.curves import VOLUME_SHARES, VOLUMES_PCT, as_dvh, valid
from foredose.core.dvh import Dvh
from foredose.core.metrics import Metric
from foredose.core.protocol import Organ, Target
from foredose.models.curve_space import wrmse_pct
from foredose.models.model import Model
from foredose.models.outcome import Outcome, Value

_TARGET_TERMS = [Metric.parse(name) for name in ("D99%", "D95%", "D1%")]
_ORGAN_TERMS = [Metric.parse(name) for name in ("Mean", "D0.1cc")]
# OpenKBP's 0 to 80 Gy in steps of 0.5, as shares of its 70 Gy.
_RMSE_AXIS = np.linspace(0, 8 / 7, 161)


@dataclass(frozen=True)
class Comparison:
    """One structure of one case."""

    case: str
    patient: str
    structure: str
    is_target: bool
    metrics: dict[str, tuple[Value, float]]
    """The predicted and the delivered value."""
    rmse_pct: float
    wrmse_pct: float
    in_band: float
    """The share of the volume whose dose lies inside the band."""
    scored_errors_gy: list[float]


def scored_errors_gy(entry: Organ | Target, predicted: Dvh, delivered: Dvh) -> list[float]:
    """The terms that OpenKBP's DVH score is the mean of."""
    metrics = _TARGET_TERMS if isinstance(entry, Target) else _ORGAN_TERMS
    return [abs(float(metric.read(predicted) - metric.read(delivered))) for metric in metrics]


def compare(case: str, patient: str, outcomes: Mapping[str, Outcome], delivered: Mapping[str, Dvh]) -> list[Comparison]:
    comparisons = []
    for name, outcome in outcomes.items():
        if name in delivered:
            dvh, gy, entry = delivered[name], outcome.prescription_gy, outcome.entry
            curve_gy, (low, high) = dvh.dose_at(VOLUMES_PCT), outcome.band
            comparisons.append(
                Comparison(
                    case,
                    patient,
                    name,
                    isinstance(entry, Target),
                    {str(m): (outcome.metric(m), float(m.read(dvh, gy))) for m in entry.metrics},
                    rmse_pct(outcome.dvh, dvh, gy),
                    float(wrmse_pct(outcome.dvh.dose_gy / gy, curve_gy / gy, entry.weighting, gy)),
                    float(((low.dose_gy - 1e-6 <= curve_gy) & (curve_gy <= high.dose_gy + 1e-6)) @ VOLUME_SHARES),
                    scored_errors_gy(entry, outcome.dvh, dvh),
                )
            )
    return comparisons


def rmse_pct(one: Dvh, other: Dvh, prescription_gy: float, *, only_above: bool = False) -> float:
    apart_pct = one.volume_at(_RMSE_AXIS * prescription_gy) - other.volume_at(_RMSE_AXIS * prescription_gy)
    return float(np.sqrt(np.mean((apart_pct.clip(0) if only_above else apart_pct) ** 2)))


def cross_validated(model: Model, labels: Mapping[int, str]) -> list[Comparison]:
    """Each training case against its held-out prediction, with intervals from the errors of the other folds."""
    comparisons, entries = [], model.protocol.entries
    for plan, held in zip(model.predictor.plans, model.held_out, strict=True):
        outcomes, delivered = {}, {}
        for name in model.past_surprises[plan.number]:
            gy, cc = plan.anatomy.reference_gy(name), plan.anatomy.shapes[name].volume_cc
            if len(surprises := model.surprises(name, plan.fold)):
                scenarios = valid(held.curves[name] + surprises * held.error_sizes[name])
                outcomes[name] = Outcome(
                    entries[name], name, gy, as_dvh(held.curves[name] * gy, cc), as_dvh(scenarios * gy, cc)
                )
                delivered[name] = as_dvh(plan.curves[name] * gy, cc)
        comparisons += compare(labels.get(plan.number, f"case {plan.number}"), str(plan.patient), outcomes, delivered)
    return comparisons


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return round(float(np.mean(listed)), 4) if listed else None


def _statistics(pairs: Sequence[tuple[Value, float]]) -> dict[str, float | None]:
    return {
        "cases": len(pairs),
        "bias": _mean(v.value - truth for v, truth in pairs),
        "mean_error": _mean(abs(v.value - truth) for v, truth in pairs),
        "coverage": _mean(v.low - 1e-6 <= truth <= v.high + 1e-6 for v, truth in pairs),
        "width": _mean(v.high - v.low for v, _ in pairs),
    }


def summarise(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """Bias is predicted less delivered. Coverage is the share of delivered values inside their 90% interval."""
    organs = [c for c in comparisons if not c.is_target]
    by_structure = defaultdict(list)
    for comparison in comparisons:
        by_structure[comparison.structure].append(comparison)
    return {
        "cases": len({c.case for c in comparisons}),
        "dvh_score_gy": _mean(error for c in comparisons for error in c.scored_errors_gy),
        "organ_rmse_pct": _mean(c.rmse_pct for c in organs),
        "organ_wrmse_pct": _mean(c.wrmse_pct for c in organs),
        "organ_mean": _statistics([c.metrics["Mean[Gy]"] for c in organs]),
        "coverage": _statistics([pair for c in comparisons for pair in c.metrics.values()])["coverage"],
        "band_coverage": _mean(c.in_band for c in comparisons),
        "structures": {
            name: {
                "rmse_pct": _mean(c.rmse_pct for c in rows),
                "wrmse_pct": _mean(c.wrmse_pct for c in rows),
                "band_coverage": _mean(c.in_band for c in rows),
                "metrics": {metric: _statistics([c.metrics[metric] for c in rows]) for metric in rows[0].metrics},
            }
            for name, rows in by_structure.items()
        },
    }


def paired_test(ours: Sequence[Comparison], theirs: Sequence[Comparison]) -> dict[str, float | None]:
    """Their errors less ours, on the structures that both predict, with two-sided t-tests over patients."""
    others = {(c.case, c.structure): c for c in theirs}
    scores, wrmses = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    for own in ours:
        if other := others.get((own.case, own.structure)):
            scores[own.patient] += np.subtract(other.scored_errors_gy, own.scored_errors_gy).tolist()
            if not own.is_target:
                wrmses[own.patient].append(other.wrmse_pct - own.wrmse_pct)
    result = {}
    for name, by_patient in (("dvh_score", scores), ("wrmse", wrmses)):
        differences = np.array([np.mean(values) for values in by_patient.values()])
        is_testable = len(differences) > 1 and differences.std() > 0
        t = abs(differences.mean()) / differences.std(ddof=1) * np.sqrt(len(differences)) if is_testable else 0
        result[f"{name}_difference"] = _mean(differences)
        result[f"{name}_p"] = float(2 * stdtr(len(differences) - 1, -t)) if is_testable else None
    return result
