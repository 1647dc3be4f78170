"""Train a model, together with the fits that leave each fold out and so measure its errors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

from foredose.anatomy.examples import Example
from foredose.core.batch import Progress, in_threads, no_progress
from foredose.core.curves import valid
from foredose.core.errors import ForedoseError
from foredose.core.protocol import Protocol
from foredose.library.store import TrainingCase
from foredose.models import ensemble
from foredose.models.cohort import FOLDS, PastPlan, errors_of, number_patients
from foredose.models.correction import FirstStage, fit_second_stage
from foredose.models.ensemble import Ensemble
from foredose.models.methods import LEAST_PATIENTS, MAIN_METHODS, Settings
from foredose.models.model import Fit, HeldOut, Model, Predictor, first_stages
from foredose.models.quality import UsualExcess, excess
from foredose.models.uncertainty import ErrorSizes, Estimate
from foredose.models.voxels import TrainingPoints, point_quantiles, voxel_curves
from foredose.regression.learners import LEARNERS

FILTER_SHARE = 0.1
# Fits that only measure errors stack on this many splits in place of leaving out one patient at a time.
_QUICK_SPLITS = 8
_SCREENING_EFFORT = 0.3
_WHOLE_NETWORKS = 4
_FOLD_PAIRS = list(combinations(range(FOLDS), 2))

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class TooFewCasesError(ForedoseError):
    """The method needs more patients than there are."""


@dataclass(frozen=True)
class Dropped:
    number: int
    structure: str
    """Empty if the whole plan was dropped."""
    reason: str


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    dropped: list[Dropped]


def train_model(
    cases: Sequence[TrainingCase], protocol: Protocol, settings: Settings, progress: Progress = no_progress
) -> Trained:
    examples = [case.example for case in cases]
    hashes, anatomies = [case.patient_hash for case in cases], [example.anatomy for example in examples]
    patients = number_patients(hashes, anatomies, settings.seed).tolist() if cases else []
    if (count := len(set(patients))) < LEAST_PATIENTS:
        raise TooFewCasesError(
            f"There are too few cases to train on: {len(cases)}, of {count} different patients. "
            "Import plans of at least "
            f"{LEAST_PATIENTS} patients; 20 or more give useful accuracy."
        )
    plans = [
        PastPlan(c.number, int(p), c.example.anatomy, c.example.curves) for c, p in zip(cases, patients, strict=True)
    ]
    trainer = _Trainer(
        Predictor(settings.method, protocol, plans, settings.reference_cases), examples, settings, progress
    )
    predictor, dropped = trainer.fit()

    sizes, held_out = _calibrate(predictor, trainer.held_out(predictor))
    usual = UsualExcess.fit([held.excess for held in held_out])
    return Trained(Model(predictor, held_out, sizes, usual, any(case.synthetic for case in cases)), dropped)


def _calibrate(predictor: Predictor, estimates: Sequence[Estimate]) -> tuple[ErrorSizes, list[HeldOut]]:
    pairs = list(zip(predictor.plans, estimates, strict=True))
    sound = [(p.anatomy, e, errors_of(p, e.curves)) for p, e in pairs if p.number not in predictor.dropped]
    if not any(name not in anatomy.prescriptions_gy for anatomy, _, errors in sound for name in errors):
        raise TooFewCasesError(
            "No organ is contoured in enough cases. Check the names with `foredose import --dry-run`."
        )
    error_sizes, held_out = ErrorSizes.fit(sound, predictor.protocol), []
    for plan, estimate in pairs:
        sizes = error_sizes(plan.anatomy, estimate, predictor.protocol)
        held_out.append(HeldOut(estimate.curves, sizes, excess(plan.anatomy, plan.curves, estimate.curves, sizes)))
    return error_sizes, held_out


@dataclass
class _Trainer:
    predictor: Predictor
    examples: list[Example]
    settings: Settings
    progress: Progress

    def fit(self) -> tuple[Predictor, list[Dropped]]:
        if self.settings.method == "blend":
            return self._blend()
        if self.settings.method == "localized":
            dropped = self._inferior(self.held_out(self.predictor)) if self.settings.filters else []
            return replace(self.predictor, dropped=tuple(case.number for case in dropped)), dropped
        ensembles = self._ensembles([*((fold,) for fold in range(FOLDS)), ()], FILTER_SHARE * self.settings.filters)
        dropped = [
            Dropped(
                number,
                name,
                f"its cross-validated wRMSE is {error_pct:.1f}%, against a median of {fit.typical_wrmse_pct:.1f}%",
            )
            for name, fit in ensembles[-1].items()
            for number, error_pct in fit.dropped_wrmse_pct.items()
        ]
        return replace(self.predictor, fits=tuple(map(Fit, ensembles))), dropped

    def held_out(self, predictor: Predictor) -> list[Estimate]:
        def estimate(case: int) -> Estimate:
            return predictor.estimate(
                self.examples[case].anatomy, self.examples[case].points, predictor.plans[case].fold
            )

        return self._each("Cross-validating", estimate, range(len(self.examples)))

    def _each(self, step: str, job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        return in_threads(job, list(items), step, self.progress)

    def _without(self, folds: Sequence[int]) -> list[int]:
        """The positions of the plans to learn from."""
        dropped = set(self.predictor.dropped)
        return [case for case, p in enumerate(self.predictor.plans) if p.fold not in folds and p.number not in dropped]

    def _ensembles(self, left_out: Sequence[Sequence[int]], filter_share: float) -> list[Ensemble]:
        settings, entries = self.settings, self.predictor.protocol.entries
        learners = LEARNERS if settings.method in MAIN_METHODS else (settings.method,)
        given = settings.weights_from.predictor.fits[-1].ensemble if settings.weights_from else {}

        def fit(job: tuple[Sequence[int], str]) -> ensemble.StructureFit | None:
            folds, name = job
            return ensemble.fit_structure(
                [self.predictor.plans[case] for case in self._without(folds)],
                entries[name],
                learners,
                filter_share=filter_share,
                keep=settings.keep,
                weights=given[name].weights if name in given else None,
                max_splits=_QUICK_SPLITS if folds else 200,
            )

        jobs = [(folds, name) for folds in reversed(left_out) for name in entries]
        fits = dict(zip(jobs, self._each("Fitting linear models", fit, jobs), strict=True))
        return [{name: fitted for name in entries if (fitted := fits[folds, name])} for folds in left_out]

    def _inferior(self, estimates: Sequence[Estimate]) -> list[Dropped]:
        """At most a third: with more, the poor plans are the clinic's standard."""
        plans, excesses = self.predictor.plans, [held.excess for held in _calibrate(self.predictor, estimates)[1]]
        usual = UsualExcess.fit(excesses)
        reason = "its organs get {:.0f}% more dose than predicted without it, where sound plans stay within {:.0f}%"
        return [
            Dropped(plan.number, "", reason.format(usual.percent_over(value), usual.percent_over(usual.limit)))
            for value, plan in sorted(zip(excesses, plans, strict=True), key=lambda pair: -pair[0])[: len(plans) // 3]
            if value > usual.limit and plan.number not in self.settings.keep
        ]

    def _screen(self, points: TrainingPoints) -> list[Dropped]:
        """Find inferior plans with quickly trained networks."""
        seed, protocol = self.settings.seed, self.predictor.protocol
        networks = self._each(
            "Screening plans",
            lambda fold: points.fit(self._without([fold]), effort=_SCREENING_EFFORT, seed=seed + fold),
            range(FOLDS),
        )

        def held_out(case: int) -> Estimate:
            example, network = self.examples[case], networks[self.predictor.plans[case].fold]
            quantiles = point_quantiles([network], points.scaling, example.anatomy, example.points, protocol)
            voxels = voxel_curves(quantiles, example.anatomy)
            return Estimate({n: valid(v.median) for n, v in voxels.items()}, {n: v.spread for n, v in voxels.items()})

        return self._inferior([held_out(case) for case in range(len(self.examples))])

    def _blend(self) -> tuple[Predictor, list[Dropped]]:
        """Each member is fitted once without each pair of folds.

        A fold's second stage then learns from predictions by members that saw neither that fold nor the case predicted,
        so the cross-validation is fully nested. The final first stage averages these networks and a few on all cases.
        """
        protocol, plans = self.predictor.protocol, self.predictor.plans
        points = TrainingPoints(self.examples, protocol)
        dropped = self._screen(points) if self.settings.filters else []
        self.predictor = replace(self.predictor, dropped=tuple(case.number for case in dropped), scaling=points.scaling)
        without = [*_FOLD_PAIRS, *[()] * _WHOLE_NETWORKS]
        networks = self._each(
            "Fitting the voxel model",
            lambda n: points.fit(self._without(without[n]), effort=1, seed=100 * self.settings.seed + n),
            range(len(without)),
        )
        left_out = [*_FOLD_PAIRS, *((fold,) for fold in range(FOLDS)), ()]
        ensembles = dict(zip(left_out, self._ensembles(left_out, 0), strict=True))
        unseen_by = [tuple(n for n, pair in enumerate(_FOLD_PAIRS) if fold in pair) for fold in range(FOLDS)]

        def stages(case: int) -> dict[int | None, list[FirstStage]]:
            """By the other fold that was left out, if any."""
            anatomy, fold = plans[case].anatomy, plans[case].fold
            own_networks = [networks[n] for n in unseen_by[fold]]
            quantiles = point_quantiles(own_networks, points.scaling, anatomy, self.examples[case].points, protocol)
            parts = {None: (quantiles, (fold,))} | {
                sum(_FOLD_PAIRS[n]) - fold: (quantiles[k : k + 1], _FOLD_PAIRS[n])
                for k, n in enumerate(unseen_by[fold])
            }
            return {
                other: first_stages(
                    anatomy,
                    voxel_curves(part, anatomy),
                    ensemble.predict(ensembles[folds], anatomy),
                    self.predictor.localized(anatomy, folds)[0],
                )
                for other, (part, folds) in parts.items()
            }

        # Those that saw all cases are listed twice, and so weigh about as much as the rest together.
        everyone = (*range(len(networks)), *range(len(_FOLD_PAIRS), len(networks)))
        sound = self._without(())
        staged = list(zip(sound, self._each("Stacking", stages, sound), strict=True))
        fits = [
            Fit(
                ensembles[() if fold is None else (fold,)],
                everyone if fold is None else unseen_by[fold],
                fit_second_stage(
                    [(plans[case], by_fold[fold]) for case, by_fold in staged if fold in by_fold], protocol
                ),
            )
            for fold in (*range(FOLDS), None)
        ]
        return replace(self.predictor, fits=tuple(fits), networks=tuple(networks)), dropped
