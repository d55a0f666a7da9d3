"""A classifier's last layer, solved rather than trained."""

from collections.abc import Sequence

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.tasks.ridge import Linear, fit_ridge

_FACTORS = np.geomspace(1, 64, 19)


def solve_head(views: Sequence[Array], labels: Array, weights: Array, classes: int, units: int) -> Linear:
    """Regression on the one-hot labels, times the factor that makes its outputs the best logits."""

    def losses(outputs: Array) -> Array:
        gaps = (outputs - outputs.max(axis=1, keepdims=True)).astype(np.float32)
        own = gaps[np.arange(len(labels)), labels]
        return np.array([weights @ (np.log(np.exp(gaps * f).sum(1)) - own * f) for f in _FACTORS.tolist()])

    fitted = fit_ridge(views, np.eye(classes)[labels], weights, lambda outputs: losses(outputs).min())
    factor = _FACTORS[losses(fitted.left_out).argmin()]
    # One unit speaks for the second class against the first.
    return Linear(*(factor * (each if units > 1 else np.diff(each)) for each in fitted))
