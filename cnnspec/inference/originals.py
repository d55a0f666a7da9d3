"""The inputs as they were before they were fitted to a network, to draw on."""

from collections.abc import Iterator

import numpy as np

from cnnspec.data.encoding.arrays import arranged_chunks
from cnnspec.data.images.pixels import pixels_of
from cnnspec.data.images.reading import header_size, read_image
from cnnspec.data.resize import fit_rows
from cnnspec.data.samples import Array, ImageFiles
from cnnspec.errors import DataError
from cnnspec.inference.inputs import Inputs, Opened
from cnnspec.shapes import Shape
from cnnspec.text import printable

_LARGEST_SIDE = 1024


def originals(inputs: Inputs) -> Iterator[Array]:
    """Take each only once `inputs` has decoded it, so that it is known which files cannot be read."""
    for source in inputs.sources:
        if isinstance(source, Opened):
            yield fit_rows(pixels_of(source.shown)[None], _bounded(source.picture.size), "stretch")[0]
        elif isinstance(source, ImageFiles):
            for name in (name for name in source.names if name not in inputs.unreadable):
                size = header_size(source.root / name) or inputs.encoding.picture_shape
                picture = read_image(source.root / name, _bounded(size), "stretch", "predicting")
                if isinstance(picture, str):
                    raise DataError(f"cannot read {printable(name)} ({picture})")
                yield picture.pixels
        else:
            for rows in arranged_chunks(source, inputs.encoding):
                yield from np.asarray(rows)


def _bounded(size: Shape) -> Shape:
    factor = min(1, _LARGEST_SIDE / max(size[:2]))
    return (*(max(1, round(side * factor)) for side in size[:2]), 3 if size[2] == 1 else size[2])
