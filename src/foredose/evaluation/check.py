"""A finished plan against what was achievable."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from foredose.anatomy.examples import MOST_UNCOVERED_PCT, delivered_curves_gy
from foredose.core.arrays import Floats
from foredose.core.case import Case
from foredose.core.dvh import Dvh
from foredose.core.errors import CaseError
from foredose.core.protocol import Organ
from foredose.dosimetry.histogram import structure_dvhs
from foredose.models.outcome import Value
from foredose.models.quality import excess
from foredose.tradeoffs.prediction import Prediction
from foredose.tradeoffs.wording import metric_words

WORSE, TRADEOFF, BETTER, AS_PREDICTED = "worse than achievable", "tradeoff", "better than predicted", "as predicted"
# All organs together are flagged past this many standard deviations of the sound plans.
_FLAG_SD = 2.0
# One structure alone is flagged when it is off by this many times the way to its interval's edge, and by this much.
_GROSS, _GROSS_GY = 2.5, 3.0


@dataclass(frozen=True, eq=False)
class Delivered:
    """A plan's dose, read for comparison with a prediction."""

    dvhs: dict[str, Dvh]
    """Of the structures as they were contoured."""
    curves_gy: dict[str, Floats]
    """Of the organs and dose levels."""


def read_delivered(case: Case) -> Delivered:
    if case.dose is None:
        raise CaseError("it has no dose to compare with. Export the plan's dose with the structures.")
    dvhs = {
        name: dvh for name, dvh in structure_dvhs(case, case.dose).items() if dvh.uncovered_pct <= MOST_UNCOVERED_PCT
    }
    return Delivered(dvhs, delivered_curves_gy(case, case.dose))


@dataclass(frozen=True)
class Finding:
    """One structure's key metric."""

    metric: str
    words: str
    is_organ: bool
    delivered_gy: float
    predicted: Value
    on_hyperplane_gy: float
    """At the plan's own place on the hyperplane."""

    @property
    def difference_gy(self) -> float:
        return self.delivered_gy - self.predicted.value

    @property
    def loss_gy(self) -> float:
        """More dose for an organ, less for a target."""
        return self.difference_gy if self.is_organ else -self.difference_gy

    @property
    def loss(self) -> float:
        """In units of the way to the interval's edge: past 1 is outside it."""
        edge_gy = self.predicted.high if self.difference_gy > 0 else self.predicted.low
        return self.loss_gy / max(abs(edge_gy - self.predicted.value), 0.5)

    @property
    def is_notable(self) -> bool:
        """Over halfway to the interval's edge, and over 1 Gy."""
        return abs(self.loss) > 0.5 and abs(self.loss_gy) > 1


@dataclass(frozen=True, eq=False)
class PlanCheck:
    prediction: Prediction
    delivered: Delivered

    @property
    def case(self) -> str:
        return self.prediction.case

    @cached_property
    def projection(self) -> Prediction:
        """The plan's place on the hyperplane."""
        return self.prediction.project(self.delivered.curves_gy)

    @cached_property
    def findings(self) -> dict[str, Finding]:
        return {
            name: Finding(
                str(outcome.entry.key_metric),
                metric_words(outcome.entry),
                isinstance(outcome.entry, Organ),
                float(outcome.entry.key_metric.read(self.delivered.dvhs[name])),
                outcome.metric(outcome.entry.key_metric),
                self.projection.key_metrics_gy[name],
            )
            for name, outcome in self.prediction.structures.items()
            if name in self.delivered.dvhs
        }

    @cached_property
    def _excess(self) -> float:
        anatomy = self.prediction.patient.anatomy
        delivered, predicted, sizes = (
            {name: gy / anatomy.reference_gy(name) for name, gy in curves.items()}
            for curves in (self.delivered.curves_gy, self.prediction.centre_gy, self.prediction.error_sizes_gy)
        )
        return excess(anatomy, delivered, predicted, sizes)

    @property
    def excess_pct(self) -> float:
        """How much more dose the organs get outside the targets, all told, than in a typical plan."""
        return self.prediction.model.usual_excess.percent_over(self._excess)

    @cached_property
    def priority(self) -> float:
        """How much a replan promises. From 1 up the plan is flagged."""
        overall = self.prediction.model.usual_excess.deviations(self._excess) / _FLAG_SD
        losses = [f for f in self.findings.values() if f.loss_gy > 0]
        # What other structures clearly gained is set against one structure's loss.
        gained_gy = -sum(f.loss_gy for f in self.findings.values() if f.loss < -0.5)
        return max([overall, *(min(f.loss / _GROSS, (f.loss_gy - 2 * gained_gy) / _GROSS_GY) for f in losses)])

    @property
    def flagged(self) -> bool:
        return self.priority >= 1

    @property
    def verdict(self) -> str:
        if self.flagged:
            return WORSE
        if {finding.loss > 0 for finding in self.findings.values() if finding.is_notable} == {True, False}:
            return TRADEOFF
        return BETTER if self.prediction.model.usual_excess.deviations(self._excess) < -_FLAG_SD else AS_PREDICTED

    @property
    def summary(self) -> str:
        notable = sorted((f for f in self.findings.values() if f.is_notable), key=lambda f: -f.loss)
        shown = notable if len(notable) <= 3 else [*notable[:2], notable[-1]] if notable[-1].loss < 0 else notable[:3]
        return (
            ", ".join(f"{f.words} {f.difference_gy:+.1f} Gy" for f in shown)
            or "every structure is close to its prediction"
        )

    @property
    def warnings(self) -> list[str]:
        unjudged = [name for name in self.prediction.structures if name not in self.findings]
        return self.prediction.warnings + [
            f"{name} lies partly or wholly off the dose grid, so it is not judged." for name in unjudged
        ]

    def overview(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "verdict": self.verdict,
            "flagged": self.flagged,
            "priority": round(self.priority, 3),
            "excess_pct": round(self.excess_pct, 2),
            "position": self.projection.position.round(3).tolist(),
            "summary": self.summary,
        }

    def to_json(self) -> dict[str, Any]:
        content: dict[str, Any] = self.prediction.to_json() | self.overview() | {"warnings": self.warnings}
        for name, finding in self.findings.items():
            outcome, dvh = self.prediction.structures[name], self.delivered.dvhs[name]
            content["structures"][name] |= {
                "delivered_dvh": dvh.thinned().to_json(),
                "delivered": {
                    str(m): round(float(m.read(dvh, outcome.prescription_gy)), 3) for m in outcome.entry.metrics
                },
                "key_metric": finding.metric,
                "difference_gy": round(finding.difference_gy, 3),
                "on_hyperplane_gy": round(finding.on_hyperplane_gy, 3),
            }
        return content
