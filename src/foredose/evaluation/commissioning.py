"""The evidence on which a physicist accepts a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foredose import __version__
from foredose.core.batch import Progress, Skipped
from foredose.core.curves import as_dvh
from foredose.core.protocol import Protocol
from foredose.evaluation.errors import Comparison, cross_validated, paired_test, scored_errors_gy, summarise
from foredose.library.store import TrainingCase
from foredose.models.methods import LEAST_PATIENTS, Settings
from foredose.models.model import Model
from foredose.models.outcome import Value
from foredose.models.training import TooFewCasesError, train_model

_PEERS = ("ensemble", "localized", "stepwise", "ridge", "elastic-net-0.5", "lasso")


@dataclass(frozen=True)
class DroppedCase:
    case: str
    structure: str
    """Empty if the whole plan was dropped."""
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Commissioning:
    model: Model
    is_cross_validated: bool
    """Whether the figures are of the training cases, each held out, and not of separate cases."""
    comparisons: list[Comparison]
    others: dict[str, list[Comparison]] = field(default_factory=dict)
    """The same for other methods or models."""
    dropped: list[DroppedCase] = field(default_factory=list)
    learning_curve: dict[int, float] = field(default_factory=dict)
    """The DVH score in Gy by number of training patients."""
    skipped: list[Skipped] = field(default_factory=list)
    synthetic: bool = False

    def __repr__(self) -> str:
        return f"Commissioning({self.model.method}, DVH score {self.summary['dvh_score_gy']} Gy)"

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self.comparisons)

    @cached_property
    def side_by_side(self) -> dict[str, dict[str, Any]]:
        return {name: summarise(rows) | paired_test(self.comparisons, rows) for name, rows in self.others.items()}

    def pairs(self, structure: str, metric: str) -> list[tuple[Value, float]]:
        """Each case's predicted and delivered value."""
        return [comparison.metrics[metric] for comparison in self.comparisons if comparison.structure == structure]

    def to_json(self) -> dict[str, Any]:
        return {
            "foredose": __version__,
            "model": self.model.fingerprint,
            "method": self.model.method,
            "cross_validated": self.is_cross_validated,
            "synthetic": self.synthetic,
            **self.summary,
            "others": self.side_by_side,
            "dropped": [vars(case) for case in self.dropped],
            "learning_curve": self.learning_curve,
            "skipped": [{"case": case.label, "reason": case.reason} for case in self.skipped],
        }


def peer_methods(
    cases: Sequence[TrainingCase], protocol: Protocol, settings: Settings, labels: dict[int, str], progress: Progress
) -> dict[str, list[Comparison]]:
    """The papers' methods, cross-validated on the same cases and folds."""
    methods, peers = [method for method in _PEERS if method != settings.method], {}
    for done, method in enumerate(methods):
        progress("Comparing methods", done, len(methods))
        try:
            peers[method] = cross_validated(train_model(cases, protocol, Settings(method, settings.seed)).model, labels)
        except TooFewCasesError:
            continue
    progress("Comparing methods", len(methods), len(methods))
    return peers


def learning_curve(
    model: Model, cases: Sequence[TrainingCase], settings: Settings, progress: Progress
) -> dict[int, float]:
    """Train on ever more patients and score each model on the same fifth, which none of them saw."""
    plans, entries = model.predictor.plans, model.protocol.entries
    patients = sorted({plan.patient for plan in plans if plan.fold})
    sizes = [size for size in (LEAST_PATIENTS * 2**n for n in range(12)) if 1.3 * size < len(patients)] + [
        len(patients)
    ]
    scores = {}
    for done, size in enumerate(sizes if len(patients) >= LEAST_PATIENTS else []):
        progress("Learning curve", done, len(sizes))
        chosen = set(patients[:size])
        subset = [case for case, plan in zip(cases, plans, strict=True) if plan.patient in chosen]
        try:
            predictor = train_model(subset, model.protocol, settings).model.predictor
        except TooFewCasesError:
            continue
        errors_gy = []
        for case, plan in zip(cases, plans, strict=True):
            for name, curve in (
                predictor.estimate(plan.anatomy, case.example.points, None).curves.items() if plan.fold == 0 else ()
            ):
                if name in plan.curves:
                    gy, cc = plan.anatomy.reference_gy(name), plan.anatomy.shapes[name].volume_cc
                    errors_gy += scored_errors_gy(
                        entries[name], as_dvh(curve * gy, cc), as_dvh(plan.curves[name] * gy, cc)
                    )
        scores[size] = round(float(np.mean(errors_gy)), 4)
    progress("Learning curve", len(sizes), len(sizes))
    return scores
