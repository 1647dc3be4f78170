"""A trained model: what it holds, and its estimate for an anatomy."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foredose.anatomy.features import Anatomy, Points
from foredose.anatomy.similarity import AnatomyIndex
from foredose.core.arrays import Floats
from foredose.core.protocol import Protocol
from foredose.models import ensemble, localized
from foredose.models.cohort import Curves, PastPlan, errors_of
from foredose.models.correction import FirstStage, SecondStage
from foredose.models.ensemble import Ensemble
from foredose.models.novelty import TrainingRanges
from foredose.models.quality import UsualExcess
from foredose.models.uncertainty import OWN_POOL, ErrorSizes, Estimate, widened
from foredose.models.voxels import VoxelCurves, point_quantiles, voxel_curves
from foredose.regression.components import Scaling
from foredose.regression.network import Network


@dataclass(frozen=True, eq=False)
class Fit:
    """What was fitted with all cases, or with one fold left out. A method leaves the parts that it lacks empty."""

    ensemble: Ensemble
    networks: tuple[int, ...] = ()
    """Positions in `Predictor.networks`."""
    second_stage: SecondStage | None = None


@dataclass(frozen=True, eq=False)
class Predictor:
    method: str
    protocol: Protocol
    plans: list[PastPlan]
    reference_cases: int
    dropped: tuple[int, ...] = ()
    """The numbers of the plans that were too poor to learn from."""
    fits: tuple[Fit, ...] = ()
    """One without each fold, and last the one with all."""
    networks: tuple[Network, ...] = ()
    scaling: Scaling | None = None

    @cached_property
    def index(self) -> AnatomyIndex:
        return AnatomyIndex([plan.anatomy for plan in self.plans])

    def by_similarity(self, anatomy: Anatomy, without_folds: Sequence[int | None]) -> list[tuple[PastPlan, float]]:
        """The plans that may be learned from, the most similar first, each with its dissimilarity."""
        distances, dropped = self.index.dissimilarity(anatomy), set(self.dropped)
        ranked = ((self.plans[index], float(distances[index])) for index in np.argsort(distances, kind="stable"))
        return [(plan, s) for plan, s in ranked if plan.fold not in without_folds and plan.number not in dropped]

    def localized(self, anatomy: Anatomy, without_folds: Sequence[int | None]) -> tuple[Curves, dict[int, Curves]]:
        return localized.predict(
            anatomy, [plan for plan, _ in self.by_similarity(anatomy, without_folds)], self.reference_cases
        )

    def estimate(self, anatomy: Anatomy, points: Points, fold: int | None) -> Estimate:
        """With a fold, from the fit that left it out."""
        if self.method == "localized":
            return Estimate(self.localized(anatomy, [fold])[0], {})
        fit = self.fits[-1 if fold is None else fold]
        linear = ensemble.predict(fit.ensemble, anatomy)
        if fit.second_stage is None or self.scaling is None:
            return Estimate(linear, {})
        networks = [self.networks[position] for position in fit.networks]
        voxels = voxel_curves(point_quantiles(networks, self.scaling, anatomy, points, self.protocol), anatomy)
        uses_localized = any(weights[2] > 0 for weights in fit.second_stage.weights.values())
        stages = first_stages(anatomy, voxels, linear, self.localized(anatomy, [fold])[0] if uses_localized else {})
        stages = [stage for stage in stages if self.protocol.entries[stage.name].family in self.families_seen]
        return Estimate(fit.second_stage(stages, self.protocol), {stage.name: stage.voxels.spread for stage in stages})

    @cached_property
    def families_seen(self) -> set[str]:
        """Dose levels are told apart by their prescriptions, so one that was never seen is still a target."""
        entries = self.protocol.entries
        return {entries[name].family for plan in self.plans for name in plan.curves} | {
            t.family for t in self.protocol.targets
        }


def first_stages(anatomy: Anatomy, voxels: dict[str, VoxelCurves], linear: Curves, local: Curves) -> list[FirstStage]:
    return [FirstStage(name, anatomy, curves, [linear.get(name), local.get(name)]) for name, curves in voxels.items()]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The prediction for a training case by the fit that left its patient out."""

    curves: Curves
    error_sizes: Curves
    excess: float


@dataclass(frozen=True, eq=False)
class Model:
    predictor: Predictor
    held_out: list[HeldOut]
    """In the order of `predictor.plans`."""
    error_sizes: ErrorSizes
    usual_excess: UsualExcess
    synthetic: bool

    @property
    def method(self) -> str:
        return self.predictor.method

    @property
    def protocol(self) -> Protocol:
        return self.predictor.protocol

    @cached_property
    def fingerprint(self) -> str:
        """Ties a prediction to the commissioning report of the model that made it."""
        curves = [curve for held in self.held_out for curve in held.curves.values()]
        return hashlib.sha256(np.concatenate(curves).tobytes() + self.protocol.model_dump_json().encode()).hexdigest()[
            :10
        ]

    @cached_property
    def ranges(self) -> TrainingRanges:
        return TrainingRanges([plan.anatomy for plan in self.predictor.plans])

    @cached_property
    def past_surprises(self) -> dict[int, Curves]:
        """By case number: the held-out errors in units of the size that was expected for them."""
        return {
            plan.number: {name: error / held.error_sizes[name] for name, error in errors_of(plan, held.curves).items()}
            for plan, held in zip(self.predictor.plans, self.held_out, strict=True)
        }

    @cached_property
    def highest_dose(self) -> float:
        """In any training plan, relative to its highest prescription."""
        plans = self.predictor.plans
        return max(
            float(c[-1]) * p.anatomy.reference_gy(name) / p.anatomy.top_gy
            for p in plans
            for name, c in p.curves.items()
        )

    def fold_of(self, anatomy: Anatomy) -> int | None:
        """The fold of a patient who is among the training cases."""
        twins = self.predictor.index.twins(anatomy)
        return self.predictor.plans[twins[0]].fold if len(twins) else None

    @cached_property
    def _surprises(self) -> dict[tuple[str, int | None], Floats]:
        return {}

    def surprises(self, name: str, fold: int | None) -> Floats:
        """Those of patients outside the fold, for this structure or ones like it. Empty if there are too few."""
        if (name, fold) not in self._surprises:
            entries, dropped = self.protocol.entries, set(self.predictor.dropped)
            alike = [
                (entries[other], surprise)
                for plan in self.predictor.plans
                if plan.fold != fold and plan.number not in dropped
                for other, surprise in self.past_surprises[plan.number].items()
                if type(entries[other]) is type(entries[name])
            ]
            own = [surprise for entry, surprise in alike if entry.name == name]
            family = [surprise for entry, surprise in alike if entry.family == entries[name].family]
            pool = next((pool for pool in (own, family) if len(pool) >= OWN_POOL), [surprise for _, surprise in alike])
            self._surprises[name, fold] = widened(np.array(pool)) if len(pool) >= 4 else np.empty(0)
        return self._surprises[name, fold]
