"""Predicts masks and pictures, each at its input's own size."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cnnspec.data.encoding.arrays import arranged_chunks
from cnnspec.data.encoding.profile import statistics
from cnnspec.data.images.reading import header_size, read_image, shown_picture
from cnnspec.data.parallel import in_parallel
from cnnspec.data.resize import Fit, fit_rows
from cnnspec.data.samples import Array, ImageFiles, Progress
from cnnspec.data.splits.split import scaled
from cnnspec.data.values import measure
from cnnspec.errors import UsageError
from cnnspec.files import replacing
from cnnspec.inference.inputs import Inputs, Opened
from cnnspec.inference.output_folder import claimed, output_stems
from cnnspec.inference.predictor import Predictor
from cnnspec.inference.tiles import in_tiles
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.answers import Answers
from cnnspec.tasks.mapping import MapTask, output_sides, unpadded
from cnnspec.tasks.segmentation.codes import overlaid
from cnnspec.text import counted

_DARK = 64


@dataclass(frozen=True)
class Made:
    path: str
    output: Path | None
    """The file that was written."""
    pixels: Array | None = field(repr=False)
    """The mask or picture, if no file was written. A mask has the values that the training masks have."""
    overlay: Path | None = None
    """The file with the mask drawn over the picture, if that was asked for."""

    def to_json(self) -> dict[str, Any]:
        drawn = {"overlay": str(self.overlay)} if self.overlay else {}
        return {"path": self.path, "output": self.output and str(self.output), **drawn}

    def cells(self) -> Sequence[str]:
        return [value or "" for value in self.to_json().values()]


class _Sample(NamedTuple):
    sides: Shape
    fitted: Callable[[Shape, Fit], Array | str]
    """On the model's scale; or why it cannot be read."""


def _samples(inputs: Inputs) -> Iterator[Callable[[], _Sample]]:
    """Each is opened by whichever thread works on it."""
    encoding = inputs.encoding

    def of_file(files: ImageFiles, name: str) -> _Sample:
        def fitted(shape: Shape, fit: Fit) -> Array | str:
            if isinstance(files, Opened):
                picture = shown_picture(files.shown, shape, fit)
            elif isinstance(read := read_image(files.root / name, shape, fit, purpose), str):
                return read
            else:
                picture = read
            return np.asarray(
                scaled(picture.pixels[None], inputs.factors(files, picture.range, [name].__getitem__))[0]
            )

        size = files.picture.size if isinstance(files, Opened) else header_size(files.root / name)
        return _Sample((size or encoding.picture_shape)[:-1], fitted)

    def of_row(row: Array, factor: float) -> _Sample:
        return _Sample(
            row.shape[:-1], lambda shape, fit: fit_rows(row[None], shape, fit)[0] * np.float32(factor)
        )

    purpose: Any = "predicting" if encoding.scale.takes_255_as_white else "scoring"
    for source in inputs.sources:
        if isinstance(source, ImageFiles):
            yield from (partial(of_file, source, name) for name in source.names)
        else:
            rows = (row for chunk in arranged_chunks(source, encoding) for row in chunk)
            factors = inputs.factors(source, measure(source), source.name)
            yield from (partial(of_row, *each) for each in zip(rows, factors.tolist(), strict=True))


class _Answered(NamedTuple):
    answer: Array
    statistics: Array | None
    """Of the fitted sample; None if it went in tiles."""


def _answer(predictor: Predictor, task: MapTask, sample: _Sample, tiles: bool | None) -> _Answered | str:
    encoding, own = predictor.card.encoding, sample.sides
    sides, channels = encoding.picture_shape[:-1], encoding.picture_shape[-1]
    wanted, is_flat = output_sides(own, task.factors), encoding.shape != encoding.picture_shape
    scale = task.tile_scale(sides)
    if tiles is None:
        tiles = task.wants_tiles(own, sides)
        # A crop would leave the ends of the sample without an answer.
        if encoding.fit == "crop" and not tiles and len({a / b for a, b in zip(sides, own, strict=True)}) > 1:
            tiles, scale = True, (max(np.divide(sides, own)),) * len(own)
    if tiles and not is_flat and sides and own != sides:
        scale = (
            scale
            if encoding.fit == "stretch"
            else ((min if encoding.fit == "pad" else max)(scale),) * len(own)
        )
        if isinstance(pixels := sample.fitted((*output_sides(own, scale), channels), "stretch"), str):
            return pixels
        bands = in_tiles(pixels, sides, task.factors, partial(predictor.outputs, count=1 << 30))
        answer = np.concatenate([task.finished(band, band.shape[:-1]) for band in bands])
        return _Answered(task.resized(answer, wanted), None)
    if isinstance(pixels := sample.fitted(encoding.picture_shape, encoding.fit), str):
        return pixels
    output = next(predictor.outputs([pixels[None]], 1))[0]
    output = unpadded(output.reshape(pixels.shape) if is_flat else output, own, encoding.fit)
    return _Answered(task.finished(output, wanted), statistics(pixels[None], encoding))


def _write(task: MapTask, answer: Array, folder: Path, stem: Path) -> Path:
    image = task.as_image(answer)
    with replacing(path := claimed(folder, stem, ".png" if image else ".npy")) as draft:
        image.save(draft, compress_level=3) if image else np.save(draft, task.written(answer))
    return path


def _looks_black(task: MapTask) -> bool:
    """Whether no class of a written mask shows in a viewer."""
    image = task.as_image(np.arange(len(task.classes), dtype=np.uint8)[None])
    return image is not None and image.mode == "L" and np.asarray(image).max() < _DARK


def predict_maps(
    predictor: Predictor,
    inputs: Inputs,
    out: str | os.PathLike[str] | None,
    tiles: bool | None,
    overlay: bool,
    progress: Progress | None,
) -> Answers[Made]:
    """Fills in the names, the unreadable files and the notes of `inputs`."""
    task, encoding = predictor.card.task, inputs.encoding
    assert isinstance(task, MapTask)
    can_overlay = hasattr(task, "colours") and len(encoding.shape) == 3
    if overlay and (out is None or not can_overlay):
        raise UsageError("an overlay is drawn for the masks of pictures, in the folder that `out` names")
    names = [source.name(index) for source in inputs.sources for index in range(len(source))]
    are_files = [type(source) is ImageFiles for source in inputs.sources for _ in range(len(source))]
    folder = None if out is None else Path(out).expanduser()
    stems = output_stems(folder, names, are_files) if folder else []

    def work(job: tuple[int, Callable[[], _Sample]]) -> tuple[Made, Array | None] | str:
        number, sample = job[0], job[1]()
        if isinstance(found := _answer(predictor, task, sample, tiles), str):
            return found
        if folder is None:
            return Made(names[number], None, task.written(found.answer)), found.statistics
        over = None
        if overlay:
            if isinstance(below := sample.fitted((*sample.sides, encoding.shape[-1]), "stretch"), str):
                return below
            drawn = overlaid(below, encoding.peak, found.answer, task.colours)  # type: ignore[attr-defined]
            with replacing(over := claimed(folder, stems[number], ".overlay.jpg")) as draft:
                Image.fromarray(drawn).save(draft, quality=90)
        written = _write(task, found.answer, folder, stems[number])
        return Made(names[number], written, None, over), found.statistics

    made, fitted = [], dict[int, Array]()
    each = (in_parallel if predictor.trained.session and len(names) > 1 else map)(
        work, enumerate(_samples(inputs))
    )
    for number, result in enumerate(each):
        if isinstance(result, str):
            inputs.unreadable[names[number]] = result
        else:
            made.append(result[0])
            inputs.names.append(names[number])
            fitted |= {} if result[1] is None else {number: result[1]}
        if progress:
            progress("Predicting", number + 1, len(names))
    if fitted and inputs.profile:
        own = [names[number] for number in fitted]
        inputs.notes += inputs.profile.notes(np.concatenate(list(fitted.values())), own.__getitem__, encoding)
    if tiled := len(made) - len(fitted):
        inputs.notes.append(
            f"{counted(tiled, 'input')} went in tiles of {format_shape(encoding.shape[:-1])}, at the "
            "scale of the "
            "training samples; `--no-tiles` resizes each to one tile."
        )
    if made and folder and not overlay and can_overlay and _looks_black(task):
        inputs.notes.append(
            f"A mask holds the classes' own values, up to {max(map(int, task.classes))}, so it looks black; "
            "`--overlay` draws it in colour."
        )
    return Answers(made, ["path", "output", *["overlay"] * overlay], inputs.unreadable, inputs.notes)
