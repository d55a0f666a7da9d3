"""Ridge regression on standardised features, with the penalty that does best on samples left out in turn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cnnspec.data.samples import Array

LARGEST_SYSTEM = 8192
"""Of the samples and the features, the fewer may be this many."""
_PENALTIES = np.geomspace(0.003, 30, 9)
"""In units of the number of features."""


class Linear(NamedTuple):
    kernel: Array
    bias: Array
    left_out: Array
    """Each sample's outputs, from a fit to all the others."""


def fit_ridge(
    views: Sequence[Array], targets: Array, weights: Array, loss: Callable[[Array], float]
) -> Linear:
    """Each view has a row of features for each sample. `loss` judges the outputs for left-out samples.

    Only the first view chooses the penalty, since a sample's mirror image would give it away.
    """
    shares = weights.astype(np.float64) / weights.sum()
    mean, centre = shares @ views[0], shares @ targets
    deviation = np.sqrt(shares @ np.square(views[0] - mean))
    # What varies only by rounding must not be blown up into a feature.
    deviation = np.maximum(deviation, 1e-3 * deviation.mean() + 1e-12)
    root = np.sqrt(shares * len(shares))[:, None]
    x, y = [(view - mean) / deviation * root for view in views], (targets - centre) * root
    basis, strengths = _principal_axes(x[0])
    along, squares = basis.T @ y, np.square(basis)

    def left_out(penalty: float) -> Array:
        kept = strengths / (strengths + penalty)
        leverage = np.minimum(squares @ kept + shares, 1 - 1e-9)[:, None]
        return np.asarray(targets - (y - basis @ (kept[:, None] * along)) / root / (1 - leverage))

    penalty = min(_PENALTIES * len(mean), key=lambda each: loss(left_out(each)))
    kernel = _solved(np.concatenate(x), np.concatenate([y] * len(x)), penalty * len(x)) / deviation[:, None]
    return Linear(kernel, centre - mean @ kernel, left_out(penalty))


def _principal_axes(x: Array) -> tuple[Array, Array]:
    """The left singular vectors and the squared singular values, from the smaller Gram matrix."""
    is_wide = len(x) <= x.shape[1]
    strengths, axes = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    real = strengths > 1e-9 * strengths.max()
    strengths, axes = strengths[real], axes[:, real]
    return axes if is_wide else x @ axes / np.sqrt(strengths), strengths


def _solved(x: Array, y: Array, penalty: float) -> Array:
    if len(x) <= x.shape[1]:
        return np.asarray(x.T @ np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), y))
    return np.asarray(np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y))
