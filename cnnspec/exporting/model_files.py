"""Writes the formats that hold weights. A run's card goes into each."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cnnspec.artifacts.card import CARD_FILE, ModelCard
from cnnspec.artifacts.keras_file import add_card, copy_model
from cnnspec.artifacts.onnx_file import is_onnx, onnx_bytes
from cnnspec.data.samples import Progress
from cnnspec.data.values import ranges_of
from cnnspec.errors import DataError, UsageError
from cnnspec.exporting.calibration_data import calibration_data
from cnnspec.exporting.int8 import Comparison, litert_comparison, quantized_onnx
from cnnspec.exporting.source import ExportSource
from cnnspec.runtime.converting import convert, trial_sample
from cnnspec.runtime.process import owns_process
from cnnspec.runtime.startup import request_backend
from cnnspec.shapes import format_shape

SAVED_MODEL_EXTRAS = "assets.extra"


@dataclass(frozen=True)
class Shipping:
    int8: bool = False
    any_size: bool = False
    data: Any = None
    """To calibrate on."""
    progress: Progress | None = None


Writer = Callable[[ExportSource, Path, Shipping], Comparison | None]


def write_keras(source: ExportSource, path: Path, shipping: Shipping) -> None:
    if source.trained and source.trained.file and not is_onnx(source.trained.file):
        return copy_model(source.trained.file, path)
    source.keras_model().save(path)
    return add_card(path, source.trained.card) if source.trained else None


def write_onnx(source: ExportSource, path: Path, shipping: Shipping) -> Comparison | None:
    from cnnspec.onnx_backend.any_size import add_fitting

    card, comparison = source.card, None
    fitting = _fitting(source) if shipping.any_size else None
    model = source.onnx_model()
    if card and shipping.int8:
        data = calibration_data(card, shipping.data, shipping.progress)
        model, comparison = quantized_onnx(model, card, data, shipping.progress)
    if fitting:
        add_fitting(model, *fitting)
    path.write_bytes(onnx_bytes(model, card))
    return comparison


def _fitting(source: ExportSource) -> tuple[Any, ...]:
    """The picture's shape, how it is fitted, and what brings its bytes to the model's values."""
    card = source.card
    shape = card.encoding.picture_shape if card else source.network.input_shape
    if len(shape) != 3 or shape[-1] not in (1, 3, 4) or (card and card.origin):
        raise UsageError(f"`any-size` is for pictures, and this model takes {format_shape(shape)}")
    if not card:
        return shape, source.network.train.fit or "stretch", 1.0
    with suppress(DataError):
        # For some models, what a dark picture means depends on its own values, which a graph must not guess.
        dark_and_bright = ranges_of(np.array([[0, 1], [0, 255]], np.uint8))
        dark, bright = card.encoding.scale.factors(dark_and_bright, str, pictures=True).tolist()
        if dark == bright <= 1:
            return shape, card.fit, bright
    raise UsageError("`any-size` takes pixels from 0 to 255, and this model was trained on other values")


def _convert(source: ExportSource, to: str, path: Path) -> None:
    if owns_process():
        request_backend("tensorflow")  # That spares a second process.
    model = source.keras_model()
    convert(model, to, path, trial_sample(model, 1 / source.card.value_scale if source.card else 1))


def _card_text(card: ModelCard) -> str:
    return json.dumps(card.listing(0).to_json(), indent=1)


def _add_to_litert(path: Path, card: ModelCard) -> None:
    """LiteRT's own tools attach files in this way, which leaves the model's bytes as they are."""
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(CARD_FILE), _card_text(card))


def write_litert(source: ExportSource, path: Path, shipping: Shipping) -> Comparison | None:
    card = source.card
    if not (card and shipping.int8):
        _convert(source, "LiteRT", path)
        if card:
            _add_to_litert(path, card)
        return None
    data = calibration_data(card, shipping.data, shipping.progress)
    with TemporaryDirectory() as folder:
        write_litert(source, plain := Path(folder, "float.tflite"), Shipping())
        convert(source.keras_model(), "int8 LiteRT", path, data.samples)
        _add_to_litert(path, card)
        return litert_comparison(plain.read_bytes(), path.read_bytes(), card, data, shipping.progress)


def write_saved_model(source: ExportSource, path: Path, shipping: Shipping) -> None:
    _convert(source, "SavedModel", path)
    if source.card:
        (path / SAVED_MODEL_EXTRAS).mkdir()
        (path / SAVED_MODEL_EXTRAS / CARD_FILE).write_text(_card_text(source.card))
