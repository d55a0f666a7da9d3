"""The image-to-image task. What predicting does without is imported late, so that it starts soon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from cnnspec.compiler.additions import Scaling
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.resize import fit_rows
from cnnspec.data.values import Depth
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.base import Feeding, Measures
from cnnspec.tasks.mapping import MapTask, Showcase, output_sides, stretched, with_targets
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.tasks.tallied import Form, Samples, TalliedScores

if TYPE_CHECKING:
    from cnnspec.compiler.network import Network
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.language.diagnostics import Diagnostic

PSNR = Metric("psnr", "PSNR", 1, unit="dB")
_FORM = Form((PSNR,), bounds=(-inf, 100))
_HEADS = {"sigmoid": "unit", "hard_sigmoid": "unit", "relu": "unit", "tanh": "signed", "hard_tanh": "signed"}
_FEWEST_FLAT = 16


@dataclass(frozen=True)
class ImageToImage(MapTask):
    """Its head is `linear`, `unit` or `signed`: the range in which the network answers."""

    is_paired: bool = False
    """Otherwise each sample is its own target, at the output's size."""
    enlarges: tuple[float, ...] = ()
    channels: int = 0
    """0 for a network that gives its flat input back."""
    is_local: bool = False
    """Whether a position of the output depends only on the input near it."""
    noise: tuple[float, ...] = ()
    """By channel, the deviation of what a sample that is its own target gets before it is scored."""
    input_white: float | None = None
    shape: Shape = ()
    """Of the picture that it makes."""
    low: float = 0.0
    high: float = 1.0
    """Black and white, or else the range of the training targets."""
    whites: Mapping[str, float] | None = None
    """As a `Scale` has them; None if the values have no black and white."""
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()

    name = "image"
    ending = "conv classes 3x3 same"
    metrics = (PSNR,)
    output_name = "picture"
    refuses = ("calibration", "label_smoothing", "class_weight")

    @classmethod
    def of(cls, data: DatasetInfo) -> Self:
        from cnnspec.tasks.image.pairs import geometry, targets_of

        if targets_of(data.first) is None:
            return cls((), "linear", channels=data.shape[-1])
        factors, channels = geometry(data)
        return cls((), "linear", is_paired=True, enlarges=factors, channels=channels)

    @property
    def units(self) -> int:
        return self.channels

    @property
    def factors(self) -> tuple[float, ...]:
        return self.enlarges

    @property
    def _is_enlarging(self) -> bool:
        return any(factor != 1 for factor in self.enlarges)

    @property
    def _restores(self) -> bool:
        """Whether it learned to undo what training itself did to the samples."""
        return not self.is_paired and bool(self.noise or self._is_enlarging)

    @property
    def description(self) -> str:
        times = f", at {self.enlarges[-1]:g} times the size" if self._is_enlarging else ""
        kind = (
            "pairs"
            if self.is_paired
            else f"each sample as its own target{', under noise' * bool(self.noise)}"
        )
        return f"image to image, {kind}{times}"

    @property
    def output_scaling(self) -> Scaling:
        return Scaling(*(list(each) if len(each) > 1 else each[0] for each in (self.scale, self.offset)))  # type: ignore[arg-type]

    @property
    def output_in_words(self) -> str:
        values = f"from 0 to {self.high:g}, once clipped" if self.whites else "in the data's units"
        return f"{format_shape(self.shape)} values {values}"

    def check_head(self, network: Network) -> list[Diagnostic]:
        from cnnspec.tasks.endings import WRONG_ENDING, activation_error, sides_error, wrong_units

        takes, gives = network.input_shape, network.output_shape
        if not self.is_paired and takes == gives and prod(takes) >= _FEWEST_FLAT:
            error = None
        else:
            # A sample that is its own target may be made larger than it is given.
            factor = 1 if self.is_paired else max(1, round(gives[0] / takes[0]))
            sides = output_sides(
                takes[:-1], self.enlarges if self.is_paired else (factor,) * (len(takes) - 1)
            )
            error = sides_error(network, sides, "targets", self.ending)
            if not error and (
                len(takes) < 2 or gives[-1] not in (self.channels, min(takes[-1], self.channels))
            ):
                error = wrong_units(
                    network, self.channels, f"targets with {self.channels}", self.ending, WRONG_ENDING
                )
        harm = "cannot give a picture's values; `sigmoid` or `tanh` can"
        error = error or activation_error(network, WRONG_ENDING, None, dict.fromkeys(_HEADS, ""), harm)
        return [error] if error else []

    def for_network(self, network: Network) -> Self:
        from cnnspec.tasks.endings import last_activation

        takes, gives = network.input_shape, network.output_shape
        return replace(
            self,
            head=_HEADS.get(last_activation(network)[1] or "", "linear"),
            enlarges=tuple(new / old for new, old in zip(gives[:-1], takes, strict=False))
            if not self.is_paired
            else self.enlarges,
            channels=gives[-1] if len(gives) > 1 else 0,
            is_local=network.layers[-1].receptive_field is not None,
        )

    def encode(self, data: DatasetInfo) -> Targets:
        from cnnspec.data.info import map_targets
        from cnnspec.tasks.image.pairs import PairReader

        whites = {Depth[name]: white for name, white in (self.whites or {}).items()}
        scale = Scale(self.high if self.whites else None, whites, self.high > 1) if self.shape else None
        return map_targets(
            data, (), PairReader(data, self.is_paired, self.enlarges, self.channels, scale), ()
        )

    def for_training(self, feeding: Feeding) -> Self:
        train, scaling, peak = feeding.dataset.train, feeding.scaling, feeding.dataset.encoding.peak
        own = train.maps and train.maps.scale
        assert own
        some = train.take_targets(train.spread_indices())
        values = some.reshape(-1, self.channels or 1).astype(np.float64)
        low, high = (0.0, own.peak) if own.peak else (float(values.min()), float(values.max()))
        span = high - low or 1.0
        scale, offset = {"unit": (span, low), "signed": (span / 2, low + span / 2)}.get(
            self.head, (np.maximum(values.std(axis=0), 1e-3 * span), values.mean(axis=0))
        )
        if self.head == "linear" and scaling and not scaling.bound and self._is_like_its_input(train, scale):
            # Then `add input` passes a picture through unchanged.
            scale, offset = 1 / np.array(scaling.scale), -np.array(scaling.offset) / scaling.scale
        scale, offset = np.broadcast_arrays(np.atleast_1d(scale), offset)
        return replace(
            super().for_training(feeding),
            noise=() if self.is_paired else feeding.noise,
            input_white=peak,
            shape=some.shape[1:],
            low=low,
            high=low + span,
            whites={depth.name: white for depth, white in own.whites.items()} if own.peak else None,
            scale=tuple(scale.tolist()),
            offset=tuple(offset.tolist()),
        )

    def _is_like_its_input(self, train: Split, deviation: Any) -> bool:
        own = train.take(train.spread_indices()).std(dtype=np.float64)
        return self.channels in (0, train.shape[-1]) and 1 / 4 < own / np.mean(deviation) < 4

    def as_scored(self, split: Split) -> Split:
        return replace(split, noise=self.noise, white=self.input_white)

    def measure(self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float) -> Measures:
        outputs, targets = (ops.reshape(ops.cast(x, "float32"), (x.shape[0], -1)) for x in (outputs, targets))
        clipped = ops.clip(outputs, self.low, self.high) if self.whites else outputs
        loss = ops.mean(ops.square((outputs - targets) / float(np.mean(self.scale))), axis=1)
        error = ops.mean(ops.square((clipped - targets) / (self.high - self.low)), axis=1)
        return Measures(loss, loss, error[:, None])

    def figures(self, tallies: Array) -> Sequence[Array]:
        """From the squared error of all samples together, so that no flawless one lifts it."""
        return [-10 * np.log10(np.maximum(tallies[..., 0], 1e-10))]

    def wants_tiles(self, own: Shape, sides: Shape) -> bool:
        """Resizing would blur the very detail that such a network is there to make."""
        keeps_scale = self.usual_sides == sides or self._restores
        return self.is_local and bool(keeps_scale or super().wants_tiles(own, sides))

    def tile_scale(self, sides: Shape) -> tuple[float, ...]:
        return (1.0,) * len(sides) if self._restores else super().tile_scale(sides)

    def finished(self, output: Array, sides: Shape) -> Array:
        values = stretched(output, sides)
        if not self.whites:
            return values
        values = values.clip(self.low, self.high)
        return values if self.high == 1 else np.rint(values).astype(np.min_scalar_type(int(self.high)))

    def resized(self, answer: Array, sides: Shape) -> Array:
        return self.finished(answer, sides)

    def as_image(self, answer: Array) -> Image.Image | None:
        if (
            answer.ndim != 3
            or not self.whites
            or answer.shape[-1] not in ((1, 3, 4) if self.high <= 255 else (1,))
        ):
            return None
        if self.high < 255:
            answer = np.rint(answer * (255 / self.high)).astype(np.uint8)
        return Image.fromarray(answer[..., 0] if answer.shape[-1] == 1 else answer)

    def _copied(self, sample: Array) -> Array | None:
        """The input as the answer, where that is not the very target."""
        is_own_target = not (self.is_paired or self.noise or self._is_enlarging) and sample.size == prod(
            self.shape
        )
        if sample.size == prod(self.shape) and not self.channels:
            sample = sample.reshape(self.shape)
        if is_own_target or not (
            sample.shape[-1] == self.shape[-1] or {sample.shape[-1], self.shape[-1]} <= {1, 3}
        ):
            return None
        factor = self.high / self.input_white if self.input_white and self.whites else 1
        return np.asarray(fit_rows(sample[None], self.shape, "stretch")[0] * np.float32(factor))

    def score(self, outputs: Iterable[Array], split: Split) -> TalliedScores:
        def error(values: Array, target: Array) -> float:
            return float(np.square((values - target) / (self.high - self.low)).mean(dtype=np.float64))

        tallies, shown = np.zeros((len(split), 1)), Showcase(split.keys)
        loss, copying, total, squares = 0.0, 0.0, np.zeros(self.shape), 0.0
        for index, output, target in with_targets(outputs, split):
            output, target = output.reshape(self.shape), target.astype(np.float32)
            answer = output.clip(self.low, self.high) if self.whites else output
            tallies[index], loss = error(answer, target), loss + error(output, target)
            shown.offer(index, float(self.figures(tallies[index])[0]), answer.copy)
            copied = self._copied(split.take([index])[0])
            copying += inf if copied is None else error(copied, target)
            total += target - self.low
            squares += error(target, np.array(self.low))
        # The mean of a few targets lies nearer to them than any answer that was fixed beforehand.
        spread = squares - len(split) * error(total / len(split), np.zeros(1))
        constant = spread / (len(split) - 1) if len(split) > 1 else squares
        values = {
            "psnr": float(self.figures(tallies.mean(axis=0))[0]),
            "loss": loss / len(split) * float((self.high - self.low) / np.mean(self.scale)) ** 2,
            "baseline": float(self.figures(np.array([min(constant, copying / len(split))]))[0]),
            "baseline_kind": "input" if copying / len(split) < constant else "mean",
        }
        each = Samples(tallies, lambda means: self.figures(means)[0], split.target_keys, shown)
        return TalliedScores.of(_FORM, values, each, split)

    def read_scores(self, saved: Mapping[str, Any]) -> TalliedScores:
        return TalliedScores(_FORM, saved)

    def findings(self, run: RunSummary) -> Findings:
        from cnnspec.tasks import verdict

        baseline, details = "always giving the mean of the test targets", {}
        if scores := run.scores:
            details = {"galleries": scores.each.shown.galleries, "white": self.high if self.whites else None}
            if scores.baseline_kind == "input":
                baseline = f"giving the {'resized ' * self._is_enlarging}input back"
        examples = [(index, "") for index in verdict.at_random(len(run.dataset.train), 11)]
        return verdict.findings(run, baseline, examples, details)
