"""Principal directions of a table with gaps."""

import numpy as np

from foredose.core.arrays import Floats

_ROUNDS = 60


def principal_directions(table: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The directions as rows one standard deviation long, each row's scores in those units, and the variance shares.

    Gaps are NaN. The covariance is estimated by expectation-maximisation under a low-rank model, so no row is dropped
    and no gap counts as a value. Without gaps this is ordinary PCA.
    """
    known = ~np.isnan(table)
    rows, columns = table.shape
    centred = np.where(known, table - np.nanmean(table, axis=0), 0)
    filled = centred * np.sqrt(rows / known.sum(axis=0))
    covariance = filled.T @ filled / (rows - 1)
    rank = min(count, columns - 1, rows - 2)
    for _ in range(1 if known.all() else _ROUNDS):
        variances, vectors = (part[..., ::-1] for part in np.linalg.eigh(covariance))
        noise = max(variances[rank:].mean(), 1e-9 * variances[0], 1e-30)
        loadings = vectors[:, :rank] * np.sqrt((variances[:rank] - noise).clip(0))
        # What each row's known entries say of its factors, and so of its gaps.
        doubt = np.linalg.inv(np.einsum("rc,ci,cj->rij", known, loadings, loadings) / noise + np.eye(rank))
        filled = np.where(known, centred, np.einsum("rij,rj->ri", doubt, centred @ loadings / noise) @ loadings.T)
        unseen = (~known[:, :, None] * loadings) @ np.linalg.cholesky(doubt)
        spread = np.tensordot(unseen, unseen, axes=([0, 2], [0, 2])) + np.diag(noise * (~known).sum(axis=0))
        covariance = (filled.T @ filled + spread) / (rows - 1)
    kept = np.flatnonzero(variances[:count] > max(1e-9 * variances[0], 1e-12))
    deviations = np.sqrt(variances[kept])
    return (vectors[:, kept] * deviations).T, filled @ vectors[:, kept] / deviations, variances[kept] / variances.sum()
