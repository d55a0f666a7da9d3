"""Whether a mask stays true in a mirror. It does not for a left and a right lung, or for / and \\ stripes."""

import numpy as np

from cnnspec.data.splits.split import Split

_MOST_SAMPLES = 200
_ONE_SIDED, _SLANTED = 0.2, 0.25


def survives_mirroring(train: Split, classes: int) -> bool:
    indices = train.spread_indices()[:_MOST_SAMPLES]
    sums = np.zeros((5, 256))
    for sample, mask in zip(train.take(indices), train.take_targets(indices), strict=True):
        down, across = np.gradient(sample.mean(axis=-1, dtype=np.float32))
        position = np.broadcast_to(np.linspace(-1, 1, mask.shape[1]), mask.shape)
        for row, values in zip(
            sums, (None, position, position**2, down * across, down**2 + across**2), strict=True
        ):
            row += np.bincount(mask.ravel(), None if values is None else values.ravel(), 256)
    count, first, second, slant, energy = sums[:, :classes][:, sums[0, :classes] > 0]
    centres = first / count
    # A class that keeps to one side is harmless, unless another keeps to the other side.
    sided = centres[np.abs(centres) > np.maximum(_ONE_SIDED, np.sqrt((second / count - centres**2).clip(0)))]
    is_handed = len(set(np.sign(sided).tolist())) == 2
    return not (is_handed or (2 * np.abs(slant) > _SLANTED * energy + 1e-9).any())
