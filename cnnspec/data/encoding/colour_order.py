"""Whether a row of pixels has each pixel's colours together or, as CIFAR's do, a plane of each colour."""

import numpy as np

from cnnspec.data.resize import Layout
from cnnspec.data.samples import ArraySamples
from cnnspec.shapes import Shape

PLANAR, INTERLEAVED = "planar", "interleaved"
_CLEARLY, _LOOKED_AT = 0.85, 200


def order_of(samples: ArraySamples, shape: Shape) -> tuple[str, bool]:
    """The order that gives the smoother pictures, and whether that is clear."""
    rows = next(samples.chunks())[:_LOOKED_AT].astype(np.float64)

    def roughness(is_planar: bool) -> float:
        pictures = Layout(shape, is_planar=is_planar).arrange(rows)
        return sum(float(np.abs(np.diff(pictures, axis=axis)).mean()) for axis in (1, 2))

    interleaved, planar = roughness(False), roughness(True)
    return (
        (PLANAR, True) if planar < _CLEARLY * interleaved else (INTERLEAVED, interleaved < _CLEARLY * planar)
    )
