"""`cnnspec.explain`."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import prod
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from cnnspec.artifacts.onnx_file import is_onnx
from cnnspec.artifacts.trained_model import TrainedModel, open_model
from cnnspec.compiler.settings.reading import parse_value_range
from cnnspec.data.resize import Fit
from cnnspec.data.samples import Array, Progress, in_batches
from cnnspec.errors import DataError, ExportError, UsageError
from cnnspec.inference.grad_cam import GradCam, Heat, logit_shares
from cnnspec.inference.inputs import gather
from cnnspec.inference.maps import convolved
from cnnspec.inference.originals import originals
from cnnspec.onnx_backend.emit import session_of
from cnnspec.report.pictures import heat_image
from cnnspec.shapes import Shape, format_shape
from cnnspec.text import listed, quoted, with_reasons

_BATCH_VALUES, _LARGEST_BATCH = 4_000_000, 64
_SMALLEST_SIDE = 224


@dataclass(frozen=True, eq=False)
class Explanation:
    path: str
    label: str
    """The class that is explained."""
    confidence: float | None
    """The probability of `label`; None for a number."""
    value: float | None
    """For regression, the prediction of the column `label`."""
    predicted: str
    peak: tuple[float, ...] | None
    """The hottest place, as a share of each side, height before width; None if nothing speaks for `label`."""
    output: Path | None
    layers: tuple[str, ...]
    _heat: tuple[Heat, Shape, Fit] = field(repr=False)

    @property
    def heat(self) -> Array:
        """From 0 to 1, with the input's sides; those of a photo are at most 1,024."""
        heat, sides, fit = self._heat
        return heat.over(sides, fit)

    def to_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "_heat"}
        return shown | {"output": self.output and str(self.output)}


class Explanations(list[Explanation]):
    """One for each sample that could be read, in the order given."""

    def __init__(self, unreadable: dict[str, str], notes: list[str]) -> None:
        self.unreadable, self.notes = unreadable, notes


def explain(
    run: Any,
    inputs: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    label: str | int | None = None,
    layer: str | None = None,
    skip_unreadable: bool = False,
    value_range: float | None = None,
    progress: Progress | None = None,
) -> Explanations:
    """Shows where a trained model looked in each input, by Grad-CAM.

    Args:
        run: A `Run`, an opened model, a run folder, or its `.keras` file.
        inputs: Whatever `predict` takes.
        out: A folder, which gets a PNG for each input. No file in it is written over.
        label: The name of the class to explain, in place of the predicted one.
        layer: The name or path of a layer or block, in place of the maps that the head reads.
        skip_unreadable: As for `predict`.
        value_range: As for `predict`.
        progress: Called with a label, the number done and the total.

    >>> import numpy as np
    >>> run = cnnspec.train("conv 8 3 relu; dense 10 softmax", "digits", epochs=1)
    >>> (found,) = cnnspec.explain(run, 16 * np.eye(8), "heat", label="4")
    >>> found.label, found.heat.shape, found.output.is_file()
    ('4', (8, 8), True)
    """
    trained = open_model(run)
    card, folder = trained.card, None if out is None else Path(out).expanduser()
    if trained.file and is_onnx(trained.file):
        raise UsageError(f"explain needs gradients, which {trained.file} cannot give; give its run's folder")
    if card.task.has_maps:
        raise UsageError(
            "this model's answers show where it looks already; `predict --overlay` draws its masks"
        )
    if label is not None and str(label) not in card.classes:
        raise UsageError(f"the model has no class {quoted(str(label))}; it has {listed(card.classes, 20)}")
    if folder and folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; the pictures need a folder")
    found = gather(inputs, card.encoding, card.profile, parse_value_range(value_range))
    cam = GradCam(trained.program, trained.weights, None if layer is None else _step_of(trained, layer))
    shape = _convolved_shape(trained, cam.rank)
    are_numbers = card.task.name == "regression"
    results, given = Explanations(found.unreadable, found.notes), originals(found)
    size = min(max(1, _BATCH_VALUES // prod(cam.head.input_shape[1:])), _LARGEST_BATCH)
    with found.chunks(progress and partial(_explaining, progress)) as chunks:
        for fronts in in_batches(_fronts(cam, trained, chunks, len(found)), size):
            logits = np.asarray(cam.head(fronts, training=False))
            chances = card.task.strengths(logits)
            # Numbers in different units have no largest, so the first is explained.
            guesses = np.zeros(len(chances), int) if are_numbers else chances.argmax(axis=1)
            chosen = guesses if label is None else np.full(len(guesses), card.classes.index(str(label)))
            heats = cam(
                fronts,
                logit_shares(chosen, logits.shape[1])
                if card.task.has_classes
                else np.eye(logits.shape[1], dtype=np.float32)[chosen],
                shape[:-1],
            )
            for heat, own, guess, row in zip(heats, chosen, guesses, chances, strict=True):
                name, values = found.names[len(results)], next(given)
                values = values if shape == card.encoding.picture_shape else values.reshape(shape)
                hot = heat.over(sides := values.shape[:-1], card.fit)
                peak = (np.array(np.unravel_index(hot.argmax(), sides)) + 0.5) / sides
                white = 255 if values.dtype == np.uint8 and card.encoding.peak == 255 else None
                results.append(
                    Explanation(
                        path=name,
                        label=card.classes[own],
                        confidence=None if are_numbers else round(float(row[own]), 7),
                        value=float(row[own]) if are_numbers else None,
                        predicted=card.classes[guess],
                        peak=tuple(peak.round(4).tolist()) if hot.any() else None,
                        output=folder
                        and _write(heat_image(values, white, hot, _SMALLEST_SIDE), folder, name),
                        layers=tuple(cam.layers),
                        _heat=(heat, sides, card.fit),
                    )
                )
    refused = {name: why for name, why in found.unreadable.items() if name in found.named or not results}
    if refused and not skip_unreadable:
        raise DataError(f"cannot read {with_reasons(refused)}")
    return results


def _explaining(progress: Progress, label: str, done: int, total: int) -> None:
    progress("Explaining", done, total)


def _step_of(trained: TrainedModel, layer: str) -> str | None:
    """The last step of a layer or block, so that a convolution's map is the one after its activation."""
    maps, paths = convolved(trained.program), trained.network.paths
    path = paths.get(layer, layer)
    own = [name for name, step in maps.items() if f"{step.path}/".startswith(f"{path}/")]
    if maps and not own:
        names = listed(reversed([name for name in paths if name in maps]), 8)
        raise UsageError(f"{quoted(layer)} is not a layer that gives a map; from the last, those are {names}")
    return own[-1] if own else None


def _convolved_shape(trained: TrainedModel, rank: int) -> Shape:
    """A sample's shape, or the one that the network gives it before it convolves it."""
    picture = trained.card.encoding.picture_shape
    if len(picture) == rank + 1:
        return picture
    for step in trained.program.steps:
        if len(step.output_shape) == rank + 1 and prod(step.output_shape) == prod(picture):
            return step.output_shape
    raise UsageError(f"the network's maps have other axes than its {format_shape(picture)} input")


def _fronts(cam: GradCam, trained: TrainedModel, chunks: Iterable[Array], samples: int) -> Iterator[Array]:
    try:
        return session_of(cam.front, trained.weights).outputs(chunks)
    except ExportError:  # A host's own layer kind.
        from cnnspec.runtime.build import model_from
        from cnnspec.runtime.models import run_model

        return run_model(model_from(cam.front, trained.weights), chunks, samples)


def _write(image: Image.Image, folder: Path, name: str) -> Path:
    """To the first name that is free, so that no picture and no input is written over."""
    folder.mkdir(parents=True, exist_ok=True)
    last = PurePath(name)
    stem = re.sub(r"[^\w.-]+", "_", last.name if name.endswith("]") else last.stem).strip("._")[-60:]
    numbers = count(1)
    while True:
        number = next(numbers)
        try:
            with (path := folder / f"{stem or 'input'}-heat{f'-{number}' * (number > 1)}.png").open(
                "xb"
            ) as file:
                image.save(file, "png", compress_level=1)
        except FileExistsError:
            continue
        return path
