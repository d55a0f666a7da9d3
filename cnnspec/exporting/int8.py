"""Exports in int8: as much of the model as its score allows, measured beside the float model."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from cnnspec.artifacts.card import ModelCard
from cnnspec.artifacts.onnx_file import onnx_bytes
from cnnspec.data.samples import Array, Progress, in_batches
from cnnspec.data.splits.split import Split
from cnnspec.errors import ExportError, UsageError
from cnnspec.exporting.calibration_data import CalibrationData
from cnnspec.inference.predictor import reported
from cnnspec.onnx_backend.session import Session
from cnnspec.runtime.litert import litert_runner
from cnnspec.text import byte_size, counted

if TYPE_CHECKING:
    from onnx import ModelProto

    from cnnspec.onnx_backend.quantize import Quantizer

ALLOWED_LOSS = 1.0
"""In points, or what is as slight in the task's own metric."""
_AIMED_LOSS = ALLOWED_LOSS / 2
"""While more can be kept in float, since the first model to pass may have passed by chance."""
_STEPS = ((1 / 16, 0.05), (1 / 8, 0.05), (1 / 4, 0.05), (1 / 2, 0.05), (1, 0.05), (1, 1 / 3))
"""The share of the layers that compute in float, and the share of all weights that may be stored in it."""
_PROBED_SAMPLES, _CALIBRATION_BATCH = 16, 8
_TIMED_SECONDS = 0.3


@dataclass(frozen=True)
class Figures:
    size: int
    """In bytes."""
    seconds: float
    """For one sample, on this machine."""
    score: float
    """The task's first metric, on the validation data or, if there is none, on training samples."""


@dataclass(frozen=True)
class Comparison:
    float32: Figures
    int8: Figures
    lines: tuple[str, ...]


@dataclass(eq=False)
class _Model:
    size: int
    run: Callable[[Iterable[Array]], Iterable[Array]]
    card: ModelCard
    data: CalibrationData
    progress: Progress | None
    name: str

    def _score(self, split: Split, kind: str) -> float:
        task, label = self.card.task, f"Scoring {self.name} on {kind} samples"
        outputs = reported(self.run(split.chunks()), label, len(split), self.progress)
        return float(task.score(outputs, split).to_json()[task.metrics[0].name])

    @cached_property
    def train_score(self) -> float:
        return self._score(self.data.train, "training")

    @cached_property
    def score(self) -> float:
        return self._score(self.data.validation, "validation") if self.data.validation else self.train_score

    def stays_within(self, loss: float, of: "_Model") -> bool:
        return self.keeps(of.score, self.score, loss) and self.keeps(of.train_score, self.train_score, loss)

    def keeps(self, before: float, after: float, loss: float) -> bool:
        metric = self.card.task.metrics[0]
        return metric.sign * (before - after) <= (loss + 1e-7) * metric.point(before)

    def figures(self) -> Figures:
        times: list[float] = []
        while len(times) < 5 or sum(times[1:]) < _TIMED_SECONDS:
            started = time.perf_counter()
            list(self.run([self.data.samples[:1]]))
            times.append(time.perf_counter() - started)
        return Figures(self.size, float(np.median(times)), self.score)


def _comparison(plain: _Model, small: _Model, layers: str) -> Comparison:
    data, metric, both = plain.data, plain.card.task.metrics[0], (plain.figures(), small.figures())
    scored = f"{'validation' if data.validation else 'training'} {metric.name}"
    lines = [f"{'':7}  {'size':>8}  {'one sample':>10}  {scored}"]
    for name, each in zip(("float32", "int8"), both, strict=True):
        cost = f"{byte_size(each.size):>8}  {each.seconds * 1000:7.2f} ms"
        lines.append(f"{name:7}  {cost}  {metric.format(each.score, 2):>{len(scored)}}")
    lines.append(
        f"{layers} Calibrated on {counted(len(data.samples), 'training sample')}, "
        f"and scored on {counted(len(data.validation or data.train), 'sample')}."
    )
    if not data.is_the_runs:
        lines.append("This is not the run's own data, so the model may have been trained on scored samples.")
    return Comparison(*both, tuple(lines))


def _refusal(plain: _Model, small: _Model, way_out: str) -> ExportError:
    metric = plain.card.task.metrics[0]
    split, scores = "training", (plain.train_score, small.train_score)
    if plain.data.validation and not plain.keeps(plain.score, small.score, ALLOWED_LOSS):
        split, scores = "validation", (plain.score, small.score)
    before, after = (metric.format(score, 2) for score in scores)
    allowed = f"{ALLOWED_LOSS:g} point" if metric.is_share else metric.gap(metric.point(scores[0]))
    return ExportError(
        f"int8 takes the {split} {metric.name} from {before} to {after}, which loses more than "
        f"{allowed}, so nothing was written. {way_out}"
    )


def litert_comparison(
    plain: bytes, small: bytes, card: ModelCard, data: CalibrationData, progress: Progress | None
) -> Comparison:
    """Raises ExportError if the int8 file loses too much."""

    def opened(content: bytes, name: str) -> _Model:
        run = litert_runner(content)
        return _Model(len(content), lambda chunks: map(run, chunks), card, data, progress, name)

    before, after = opened(plain, "float32"), opened(small, "int8")
    if not after.stays_within(ALLOWED_LOSS, of=before):
        way_out = "A full-integer file has no float layers; an ONNX file keeps the sensitive ones in float"
        raise _refusal(before, after, way_out)
    return _comparison(before, after, "Every layer computes in int8.")


def quantized_onnx(
    model: "ModelProto", card: ModelCard, data: CalibrationData, progress: Progress | None
) -> tuple["ModelProto", Comparison]:
    """Raises ExportError if even a model that only stores its weights in int8 loses too much."""
    from cnnspec.onnx_backend.quantize import Quantizer

    def opened(model: "ModelProto", name: str) -> _Model:
        session = Session(onnx_bytes(model, card))
        return _Model(len(session.content), session.outputs, card, data, progress, name)

    if any(node.op_type in ("QuantizeLinear", "Cast") and "int8/" in node.name for node in model.graph.node):
        raise UsageError("this model is in int8 already")
    batches = in_batches([data.samples], _CALIBRATION_BATCH)
    quantizer = Quantizer(model, reported(batches, "Calibrating", len(data.samples), progress))
    if not quantizer.sizes:
        raise ExportError("this network has no convolution or dense layer to put in int8")
    plain, allowed = opened(model, "float32"), None
    for computed, stored in _choices(model, quantizer, data.samples[:_PROBED_SAMPLES], progress):
        name = f"int8 in {len(computed)} of {counted(len(quantizer.sizes), 'layer')}"
        small = opened(candidate := quantizer.model(computed, stored), name)
        if small.stays_within(_AIMED_LOSS, of=plain):
            allowed = candidate, small, len(computed), len(stored)
            break
        if not allowed and small.stays_within(ALLOWED_LOSS, of=plain):
            allowed = candidate, small, len(computed), len(stored)
    if not allowed:
        raise _refusal(plain, small, "Export it without int8")
    candidate, small, *counts = allowed
    layers = _layers_in_words(len(quantizer.sizes), *counts)
    if quantizer.share_left_out > 0.005:
        layers += (
            f" Layers of other kinds, with {quantizer.share_left_out:.0%} of the weights, stay in float."
        )
    return candidate, _comparison(plain, small, layers)


def _layers_in_words(layers: int, computed: int, stored: int) -> str:
    if computed == layers:
        return "Every convolution and dense layer computes in int8."
    if not computed:
        return f"The layers are too sensitive to compute in int8, but {stored} of {layers} are stored in it."
    return (
        f"Of {counted(layers, 'layer')}, {computed} compute in int8; the most sensitive compute in float"
        f"{f', {stored} of them from int8 weights' * bool(stored)}."
    )


def _choices(
    model: "ModelProto", quantizer: "Quantizer", samples: Array, progress: Progress | None
) -> Iterator[tuple[list[str], list[str]]]:
    """The layers that compute in int8 and those only stored in it, from all in int8 to the fewest."""
    from cnnspec.exporting.sensitivity import rounding_errors

    layers, sizes = list(quantizer.sizes), quantizer.sizes
    yield layers, []

    errors = {}
    for name, error in rounding_errors(model, quantizer, samples):
        errors[name] = error
        if progress:
            progress("Finding the sensitive layers", len(errors), len(layers))
    layers.sort(key=lambda name: -errors[name])
    earlier = None
    for share_of_layers, share_of_weights in _STEPS:
        count, room, stored = ceil(share_of_layers * len(layers)), share_of_weights * sum(sizes.values()), []
        for name in layers[:count]:
            if sizes[name] <= room:
                room -= sizes[name]
            else:
                stored.append(name)
        if earlier != (earlier := (layers[count:], stored)):
            yield earlier
