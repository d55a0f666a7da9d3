"""`cnnspec.predict`."""

import os
from typing import Any

from cnnspec.data.samples import Progress
from cnnspec.errors import DataError, UsageError
from cnnspec.inference.inputs import gather
from cnnspec.inference.predictor import predictor_for
from cnnspec.text import with_reasons


def predict(
    run: Any,
    inputs: Any,
    *,
    top: int = 1,
    out: str | os.PathLike[str] | None = None,
    tiles: bool | None = None,
    overlay: bool = False,
    skip_unreadable: bool = False,
    value_range: float | None = None,
    progress: Progress | None = None,
) -> Any:
    """Gives a trained model's answer for each input, in order.

    Args:
        run: A `Run`, an opened model, a run folder, or a `.onnx` or `.keras` file.
        inputs: An image file, a folder, a data file, an array or a Pillow image; or a list of those.
        top: How many of the likeliest classes each prediction lists.
        out: The folder to write masks or pictures in. Without it, each answer holds its own as `pixels`.
        tiles: Whether to work in tiles, rather than on the resized input. Without it, only for large inputs.
        overlay: Also write each picture with its mask drawn over it.
        skip_unreadable: List a named file that cannot be read in the result's `unreadable`, as one inside a
            folder always is. Otherwise it raises DataError, so that results line up with the paths given.
        value_range: The value that stands for white in the inputs, where that is not clear.
        progress: Called with a label, the number done and the total.

    >>> import numpy as np
    >>> run = cnnspec.train("dense 10 softmax", "digits", epochs=5)
    >>> stroke = np.zeros((8, 8), "uint8")
    >>> stroke[:, 3:5] = 16
    >>> cnnspec.predict(run, stroke).labels
    ['1']
    """
    if top < 1:
        raise UsageError(f"top is a number of classes from 1 up, not {top}")
    predictor = predictor_for(run)
    card = predictor.card
    if top > 1 and card.task.name != "classification":
        raise UsageError(f"top ranks the classes of a classifier, and this model is for {card.task_name}")
    if value_range is not None:
        from cnnspec.compiler.settings.reading import parse_value_range  # The parser is slow to import.

        value_range = parse_value_range(value_range)
    found = gather(inputs, card.encoding, card.profile, value_range)
    if card.task.has_maps:
        from cnnspec.inference.map_prediction import predict_maps

        answers: Any = predict_maps(predictor, found, out, tiles, overlay, progress)
    elif out is not None or tiles or overlay:
        raise UsageError(
            f"a model for {card.task_name} makes no masks or pictures, "
            "so it takes no folder, tiles or overlay"
        )
    else:
        with found.chunks(progress) as chunks:
            outputs = predictor.outputs(chunks, len(found))
            answers = card.task.decode(outputs, found.names, top, found.unreadable, found.notes)
    refused = {name: why for name, why in found.unreadable.items() if name in found.named or not found.names}
    if refused and not skip_unreadable:
        raise DataError(f"cannot read {with_reasons(refused)}")
    return answers
