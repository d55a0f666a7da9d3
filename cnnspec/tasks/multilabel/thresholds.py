"""Where a tag's score starts to count, and a solved head's scores as logits."""

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.tasks.tallied import ratio

_LOGITS = np.linspace(-4, 2, 25)
_SOFTNESS = 0.25
_PULL = 0.25
"""The F1 that a step of one logit must gain, on a tag with one positive sample."""


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def best_thresholds(probabilities: Array, tags: Array) -> Array:
    """For F1. One threshold is found for all tags, and each leaves it as far as its own samples bear out."""
    clipped = probabilities.clip(1e-7, 1 - 1e-7)
    logits, positives = np.log(clipped / (1 - clipped)), tags.sum(axis=0)

    def f1(level: float) -> Array:
        # A soft step keeps the choice from resting on one sample that lies just beside it.
        given = sigmoid((logits - level) / _SOFTNESS)
        return ratio(2 * (given * tags).sum(axis=0), given.sum(axis=0) + positives)

    curves = np.array([f1(level) for level in _LOGITS.tolist()])
    mean = curves.sum(axis=1) / max(np.count_nonzero(positives), 1)
    shared = _LOGITS[(mean - _PULL * _LOGITS**2 / max(positives.sum(), 1)).argmax()]
    costs = _PULL * np.square(_LOGITS - shared)[:, None] / np.maximum(positives, 1)
    return sigmoid(_LOGITS[(curves - costs).argmax(axis=0)])


def platt_scaling(scores: Array, tags: Array) -> tuple[Array, Array]:
    """For each tag, the factor and offset that make its scores logits (Platt, 1999)."""
    positives = tags.sum(axis=0)
    wanted = np.where(tags, (positives + 1) / (positives + 2), 1 / (len(tags) - positives + 2))
    inputs = np.stack([scores, np.ones_like(scores)], axis=-1)
    # The prior holds a tag with few samples near a threshold at a half.
    prior, pull = np.array([8.0, -4.0]), np.diag([0.02, 0.02])
    fitted = np.tile(prior / 2, (tags.shape[1], 1))
    for _ in range(25):
        chances = sigmoid(np.einsum("nck,ck->nc", inputs, fitted))
        slope = np.einsum("nc,nck->ck", chances - wanted, inputs) + (fitted - prior) @ pull
        curve = np.einsum("nck,ncl->ckl", inputs * (chances * (1 - chances))[..., None], inputs) + pull
        step = np.linalg.solve(curve, slope[..., None])[..., 0]
        fitted -= step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 2, 1)
    return fitted[:, 0], fitted[:, 1]
