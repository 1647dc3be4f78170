"""The 2018 paper's stack written plainly with scikit-learn and statsmodels.

It is the baseline of `ensemble_speed.py`, and the independent implementation that the tests compare with.
"""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, RidgeCV

from foredose.regression.learners import L1_RATIOS, P_TO_ENTER, RIDGE_PENALTIES


def stepwise(x, y):
    chosen = []

    def fit(columns):
        return sm.OLS(y, np.column_stack([np.ones(len(y)), x[:, columns]])).fit()

    while candidates := [column for column in range(x.shape[1]) if column not in chosen and np.ptp(x[:, column])]:
        p_value, best = min((fit([*chosen, column]).pvalues[-1], column) for column in candidates)
        if not p_value < P_TO_ENTER:
            break
        chosen.append(best)
    coefficients = np.zeros(1 + x.shape[1])
    coefficients[[0, *(column + 1 for column in chosen)]] = fit(chosen).params
    return coefficients


def learners(x, y, **solver):
    """(learners, 1 + features) for one response."""
    models = [RidgeCV(RIDGE_PENALTIES), *(ElasticNetCV(l1_ratio=ratio, cv=5, **solver) for ratio in L1_RATIOS.values())]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return np.array([stepwise(x, y), *(np.r_[model.fit(x, y).intercept_, model.coef_] for model in models)])


def held_out(x, y, case, **solver):
    return learners(np.delete(x, case, axis=0), np.delete(y, case), **solver) @ np.r_[1, x[case]]


def stack(x, y, **solver):
    """The stacked coefficients, intercept first."""
    weights = nnls(np.array([held_out(x, y, case, **solver) for case in range(len(x))]), y)[0]
    return weights @ learners(x, y, **solver)
