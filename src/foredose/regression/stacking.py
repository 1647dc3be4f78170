"""Stacking with non-negative weights (equations 3 to 5 of the 2018 paper)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foredose.core.arrays import Floats
from foredose.regression.elastic_net import FOLDS
from foredose.regression.learners import LEARNERS, fit_learners


def stacking_weights(held_out: Floats, truth: Floats) -> Floats:
    """The weights, none negative and with any sum, that best join the columns of held-out predictions."""
    return np.asarray(nnls(held_out, truth, maxiter=100 * held_out.shape[1])[0])


class StackedRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear learners joined by their leave-one-out predictions. Standardise the features first.

    A single learner is used as it is. Given `weights` (responses, learners) replace the stacking step.
    With more than `max_splits` cases or groups, several are left out at a time.

    After `fit`: `coef_`, `intercept_`, `weights_`, `learner_coef_` (responses, learners, 1 + features) and, if they
    were needed or `cross_validate` is set, the predictions `held_out_` (cases, responses, learners).
    """

    def __init__(
        self,
        learners: Sequence[str] = LEARNERS,
        weights: Floats | None = None,
        max_splits: int = 200,
        cross_validate: bool = False,
    ) -> None:
        self.learners = learners
        self.weights = weights
        self.max_splits = max_splits
        self.cross_validate = cross_validate

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Cases of one group are left out together."""
        if not self.learners or set(self.learners) - set(LEARNERS):
            raise ValueError(f"learners must be some of {LEARNERS}, not {self.learners}")
        checks: dict[str, Any] = {"multi_output": True, "y_numeric": True, "ensure_min_samples": FOLDS + 1}
        features, given = validate_data(self, X, y, dtype=float, **checks)
        responses = given.reshape(len(given), -1).astype(float)
        self.learner_coef_ = fit_learners(features, responses, self.learners)
        stacks = self.weights is None and len(self.learners) > 1
        if stacks or self.cross_validate:
            self.held_out_ = self._held_out(features, responses, groups)
        if stacks:
            pairs = zip(self.held_out_.transpose(1, 0, 2), responses.T, strict=True)
            self.weights_ = np.array([stacking_weights(*pair) for pair in pairs])
        else:
            self.weights_ = np.ones(self.learner_coef_.shape[:2]) * (1 if self.weights is None else self.weights)
        joined = np.einsum("rl,rlf->rf", self.weights_, self.learner_coef_).reshape(*given.shape[1:], -1)
        self.intercept_, self.coef_ = joined[..., 0], joined[..., 1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, dtype=float) @ self.coef_.T + self.intercept_)

    def _held_out(self, features: Floats, responses: Floats, groups: ArrayLike | None) -> Floats:
        number = np.arange(len(features)) if groups is None else np.unique(groups, return_inverse=True)[1]
        splits = number % self.max_splits
        if len(features) - np.bincount(splits).max() < FOLDS:
            raise ValueError(f"leaving out one group must leave at least {FOLDS} samples")
        predictions = np.empty((len(features), responses.shape[1], len(self.learners)))
        for split in range(splits.max() + 1):
            out = splits == split
            coefficients = fit_learners(features[~out], responses[~out], self.learners)
            predictions[out] = coefficients[..., 0] + np.einsum("rlf,nf->nrl", coefficients[..., 1:], features[out])
        return predictions
