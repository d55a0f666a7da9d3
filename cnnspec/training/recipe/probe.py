"""A linear discriminant probe that says how well some features tell each class from each other one."""

import numpy as np

from cnnspec.data.samples import Array

_FOLDS = 3
_MOST_FEATURES = 128
_RIDGE = 0.5


def separation(features: Array, labels: Array) -> Array:
    """For each pair of classes, the cross-validated area under the ROC curve: 0.5 is chance, 1 is perfect.

    `labels` are sorted, and run from 0 without a gap.
    """
    x = features - features.mean(0)
    spread = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    # What varies only by rounding must not be blown up into a feature.
    x /= np.maximum(spread, 1e-3)
    members = np.eye(labels[-1] + 1, dtype=np.float32)[labels]
    scores = np.empty_like(members)
    folds = np.arange(len(x)) % _FOLDS
    sums = [members[fold::_FOLDS].T @ x[fold::_FOLDS] for fold in range(_FOLDS)]
    for fold in range(_FOLDS):
        fitted = folds != fold
        counts = members[fitted].sum(0)[:, None]
        totals = sum(sums) - sums[fold]
        means = totals / counts - totals.sum(0) / counts.sum()
        # The fourth power favours a feature that marks one class clearly over one that marks many faintly.
        kept = np.argsort(-np.square(np.square(means) * counts).sum(0))[:_MOST_FEATURES]
        chosen, means = x[:, kept], means[:, kept]
        chosen -= chosen[fitted].mean(0)
        within = chosen[fitted] - means[labels[fitted]]
        covariance = within.T @ within / len(within)
        covariance += np.diag(_RIDGE * covariance.diagonal() + 0.05)
        weights = np.linalg.solve(covariance, means.T)
        scores[~fitted] = chosen[~fitted] @ weights - (means.T * weights).sum(0) / 2
    return _pairwise_auc(scores, labels)


def _pairwise_auc(scores: Array, labels: Array) -> Array:
    margins = scores[np.arange(len(labels)), labels][:, None] - scores
    counts = np.bincount(labels)
    auc = np.empty((len(counts), len(counts)))
    for each in range(len(counts)):
        wins = np.sign(margins[labels == each][:, labels] + margins[:, each]).mean(0)
        auc[each] = (1 + np.bincount(labels, wins) / counts) / 2
    return auc
