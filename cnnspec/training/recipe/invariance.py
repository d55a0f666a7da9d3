"""Chooses the augmentation that the training data shows to keep a sample's class.

Linear probes try to tell each pair of classes apart, once from features that a change keeps and once from
features that it destroys. The change is made only if the first do well, and the second do little better.
"""

from math import log, prod, sqrt
from typing import NamedTuple

import numpy as np

from cnnspec.compiler.settings.values import Augment
from cnnspec.data.parallel import one_blas_thread
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.training.recipe.picture_features import (
    Thumbnails,
    placed_features,
    placeless_features,
    shrink,
    standardized,
    thumbnail_side,
)
from cnnspec.training.recipe.probe import separation

_SMALLEST_SIDE = 12
_FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS = 10, 300
_MOST_CLASSES = 100
"""Among more classes than this, confusing two of the smaller ones costs under a point of accuracy."""
_SUSPECT_PAIRS = 2

# Areas under the ROC curve, and a difference of them. The comments give the nearest that real sets come.
_TOLD_APART = 0.62  # CIFAR-10's cats and dogs reach about 0.67.
_PHOTOS = 0.8, 0.975  # The median pair of a set of photos is between 0.85 and 0.96.
_HANDED = 0.9  # Photos lit from one side reach 0.8, and MNIST 1.
_POSITION_LEAD = 0.25  # MNIST and Fashion-MNIST reach about 0.1, and small subsets of them 0.2.

# What one look at the data may cost.
_MOST_SAMPLES, _MOST_THUMBNAIL_PIXELS, _MOST_VALUES, _MOST_VALUES_READ = 1500, 1.3e6, 20e6, 300e6
_BATCH_VALUES = 400_000


class Evidence(NamedTuple):
    """Square tables, class against class, of the area under the best probe's ROC curve."""

    even: Array
    """From what a flip keeps."""
    odd: Array
    """From what a flip reverses."""
    placeless: Array
    """From what a shift keeps."""
    placed: Array
    """From where things are."""
    error: Array
    """The standard error of an area at chance."""


@one_blas_thread()
def safe_augment(train: Split, shift: int) -> Augment:
    """A horizontal flip and a shift of up to `shift` pixels, each only if the data shows it harmless."""
    if (side := min(train.shape[:2])) < _SMALLEST_SIDE:
        return Augment()
    shift = shift if shift <= side // 4 else 0
    # In the order of their content, and without copies, which a probe would only recognize.
    distinct = np.unique(train.keys, return_index=True)[1]
    labels = train.strata[distinct]
    counts = np.bincount(labels)
    largest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    classes = np.sort(largest[counts[largest] >= _FEWEST_OF_A_CLASS])
    budget = _sample_budget(train, shift)
    if not 2 <= len(classes) <= budget // _FEWEST_OF_A_CLASS:
        return Augment()
    if counts[counts < _FEWEST_OF_A_CLASS].sum() > 0.1 * len(labels):
        return Augment()

    each = min(budget // len(classes), _MOST_OF_A_CLASS)
    members = [distinct[labels == label] for label in classes]
    first = _gather(train, [indices[:each] for indices in members], shift)
    # Where position tells the class, as in a spectrogram, the axes mean something that a mirror would undo.
    flips = _tells_apart(first.even, first.error) and not (_needs_handedness(first) or _needs_position(first))
    shifts = shift > 0 and _tells_apart(first.placeless, first.error) and not _needs_position(first)

    # Many classes leave few samples for each, so the most doubtful get a closer look.
    suspects = _suspects(first)
    more = min(budget // 2 // len(suspects), _MOST_OF_A_CLASS)
    if (flips or shifts) and min(more, counts[classes[suspects]].max()) >= 1.5 * each:
        second = _gather(train, [members[suspect][:more] for suspect in suspects], shift)
        flips, shifts = flips and not _needs_handedness(second), shifts and not _needs_position(second)
    return Augment(flip="horizontal" if flips else None, shift=shift if shifts else 0)


def _tells_apart(kept: Array, error: Array) -> bool:
    """Whether what a change keeps tells the classes apart. If not, the class is in something unseen."""
    others = ~np.eye(len(kept), dtype=bool)
    typical, doubt = np.median(kept[others]), np.median(error)
    from_closest_rival = np.where(others, kept, 1).min(1)
    if typical < max(_TOLD_APART, 0.5 + 3 * doubt) or np.median(from_closest_rival) < _TOLD_APART - doubt:
        return False
    # Photos have pairs that are simply hard, such as cats and dogs. In other sets such a pair is a warning.
    floor = _TOLD_APART - _luck(error) if _PHOTOS[0] < typical < _PHOTOS[1] else 0.5 + 2.5 * error
    return bool(np.all((kept > floor)[others]))


def _needs_handedness(evidence: Evidence) -> bool:
    # Digits and letters mostly stay distinct in a mirror, but the net would waste its weights on them.
    handed = evidence.odd > np.clip(0.5 + _luck(evidence.error), _HANDED, 0.99)
    return bool(np.any(handed | (_lead(evidence.odd, evidence.even) > _luck(evidence.error))))


def _needs_position(evidence: Evidence) -> bool:
    # Position helps a linear probe a little on any set whose subjects are centred.
    return bool(np.any(_lead(evidence.placed, evidence.placeless) > _POSITION_LEAD + _luck(evidence.error)))


def _lead(ahead: Array, behind: Array) -> Array:
    """The difference of two areas, stretched near 1 so that its standard error is the same throughout."""
    return np.asarray((np.arcsin(2 * ahead - 1) - np.arcsin(2 * np.maximum(behind, 0.5) - 1)) / 2)


def _luck(error: Array) -> Array:
    """How far the luckiest of all the pairs and probes may stray by chance."""
    return np.asarray(error * sqrt(2 * log(2 * error.size)))


def _suspects(evidence: Evidence) -> Array:
    pairs = np.transpose(np.triu_indices(len(evidence.error), 1))
    leads = _lead(evidence.odd, evidence.even), _lead(evidence.placed, evidence.placeless)
    return np.unique([pairs[np.argsort(-lead[tuple(pairs.T)])[:_SUSPECT_PAIRS]] for lead in leads])


def _gather(train: Split, chosen: list[Array], shift: int) -> Evidence:
    """`chosen` has the indices of some samples of each class."""
    counts = np.array([len(indices) for indices in chosen])
    labels = np.repeat(np.arange(len(chosen)), counts)
    whole, cropped = _thumbnails(train, np.concatenate(chosen), shift)
    placed, placeless = placed_features(whole), placeless_features(cropped)

    def best(feature_sets: list[Array]) -> Array:
        return np.asarray(np.max([separation(features, labels) for features in feature_sets], axis=0))

    return Evidence(
        even=best([features.even for features in placed + placeless]),
        odd=best([features.odd for features in placed + placeless]),
        placeless=best([np.hstack(features) for features in placeless]),
        placed=best([np.hstack(features) for features in placed]),
        error=np.sqrt(np.add.outer(1 / counts, 1 / counts) / 12),
    )


def _thumbnails(train: Split, indices: Array, shift: int) -> tuple[Thumbnails, Thumbnails]:
    """Of the samples, and of random crops, which lose the border and the exact position as a shift does."""
    height, width, _ = train.shape
    down, across = _strides(train)
    corners = np.random.default_rng(0).integers(0, 2 * shift, (len(indices), 2), endpoint=True)
    whole, cropped = [], []
    step = max(_BATCH_VALUES * down * across // prod(train.shape), 1)
    for start in range(0, len(indices), step):
        batch = np.moveaxis(train.take(indices[start : start + step]), -1, 1)
        crops = [
            picture[:, top : top + height - 2 * shift : down, left : left + width - 2 * shift : across]
            for picture, (top, left) in zip(batch, corners[start : start + step].tolist(), strict=True)
        ]
        whole.append(shrink(batch[..., down // 2 :: down, across // 2 :: across]))
        cropped.append(shrink(np.array(crops)))
    return standardized(whole), standardized(cropped)


def _strides(train: Split) -> tuple[int, int]:
    """Large pictures are read at every second pixel, or more sparsely still."""
    return max(train.shape[0] // 96, 1), max(train.shape[1] // 96, 1)


def _sample_budget(train: Split, shift: int) -> int:
    values, sides = prod(train.shape), train.shape[:2]
    pixels = max(prod(thumbnail_side(side - cut) for side in sides) for cut in (0, 2 * shift))
    by_values = min(_MOST_VALUES * prod(_strides(train)), _MOST_VALUES_READ) / values
    return int(min(_MOST_SAMPLES, _MOST_THUMBNAIL_PIXELS / pixels, by_values))
