"""The segmentation task. What predicting does without is imported late, so that it starts soon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import isclose
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from cnnspec.compiler.settings.values import Augment
from cnnspec.data.resize import fit_mask
from cnnspec.shapes import Shape
from cnnspec.tasks.base import Feeding, Measures, Probe
from cnnspec.tasks.mapping import MapTask, Showcase, stretched, unpadded, with_targets
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.tasks.segmentation.codes import IGNORED, colour_of, distinct_colours
from cnnspec.tasks.tallied import Form, Samples, TalliedScores, macro, parts, ratio
from cnnspec.text import listed

if TYPE_CHECKING:
    from cnnspec.compiler.network import Network
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.language.diagnostics import Diagnostic

MIOU = Metric("miou", "mIoU", 1, is_share=True)
_COLUMNS = {"IoU": "iou", "Precision": "precision", "Recall": "recall"}
_FORM = Form((MIOU,), "class", {**{k: Metric(v, k, 1, True) for k, v in _COLUMNS.items()}, "Pixels": None})


@dataclass(frozen=True)
class Segmentation(MapTask):
    """`classes` are the masks' own values. One output channel speaks for the second of two classes."""

    ignore: str = "none"
    by_index: bool = False
    """Whether a mask with a palette is read by its indices, rather than its colours."""
    palette: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    """Of each class in the cross-entropy."""

    name = "segmentation"
    ending = "conv classes 1x1 softmax"
    metrics = (MIOU,)

    @classmethod
    def of(cls, data: DatasetInfo) -> Self:
        from cnnspec.tasks.segmentation.reading import meaning_of

        classes, ignore, by_index, palette = meaning_of(data)
        return cls(classes, ignore=ignore, by_index=by_index, palette=palette)

    @property
    def description(self) -> str:
        ignored = f", ignoring {self.ignore}" * (self.ignore != "none")
        return f"segmentation into {len(self.classes)} classes ({listed(self.classes, 12)}){ignored}"

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"ignore": self.ignore}

    @property
    def output_in_words(self) -> str:
        return f"at each position, {self.output_name} for the mask values"

    @property
    def colours(self) -> Sequence[str]:
        """To draw the classes in."""
        own = self.palette or [name for name in self.classes if name.startswith("#")]
        is_grey = all(len(set(colour_of(name))) == 1 for name in own)
        return distinct_colours(len(self.classes)) if is_grey else own

    def check_head(self, network: Network) -> list[Diagnostic]:
        from cnnspec.tasks.endings import WRONG_ENDING, activation_error, sides_error, with_task, wrong_units

        units, count = network.output_shape[-1], len(self.classes)
        error = sides_error(network, network.input_shape[:-1], "masks", self.ending)
        if not error and units != count and (units, count) != (1, 2):
            has = f"{count} classes in its masks ({listed(self.classes, 12)})"
            return with_task(wrong_units(network, count, has, self.ending), "`--ignore` leaves a value out")
        alone = f"`sigmoid` scores each of the {count} classes alone, but a position has exactly one"
        wanted, others = ("softmax", {"sigmoid": alone, "log_softmax": ""}) if units > 1 else ("sigmoid", {})
        return list(filter(None, [error or activation_error(network, WRONG_ENDING, wanted, others)]))

    def encode(self, data: DatasetInfo) -> Targets:
        from cnnspec.tasks.segmentation.reading import Meaning, mask_targets

        return mask_targets(data, Meaning(self.classes, self.ignore, self.by_index, self.palette))

    def for_training(self, feeding: Feeding) -> Self:
        own = super().for_training(feeding)
        if feeding.settings.class_weight != "balanced":
            return own
        counts = self.counts(feeding.dataset.train)
        return replace(own, weights=tuple(ratio(counts.sum() / np.count_nonzero(counts), counts).tolist()))

    def counts(self, split: Split) -> Array:
        each = (
            np.bincount(split.take_targets([index]).ravel(), minlength=256) for index in range(len(split))
        )
        return np.asarray(sum(each, np.zeros(256, int))[: len(self.classes)])

    def safe_augment(self, train: Split, shift: int, by_strata: Probe) -> Augment:
        from cnnspec.tasks.segmentation.mirroring import survives_mirroring

        return Augment("horizontal" if survives_mirroring(train, len(self.classes)) else None)

    @property
    def tallies(self) -> int:
        return 5 * len(self.classes)

    def measure(self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float) -> Measures:
        count, samples = len(self.classes), outputs.shape[0]
        outputs = ops.reshape(outputs, (samples, -1, outputs.shape[-1]))
        if outputs.shape[-1] == 1:
            outputs = ops.concatenate(
                [ops.zeros_like(outputs) if from_logits else 1 - outputs, outputs], axis=-1
            )
        # With the positions last, each pass runs along them however few classes there are.
        outputs = ops.transpose(outputs if from_logits else ops.log(ops.maximum(outputs, 1e-7)), (0, 2, 1))
        numbers = ops.cast(ops.reshape(targets, (samples, 1, -1)), "float32")
        truth = ops.cast(ops.equal(numbers, np.arange(count, dtype=np.float32)[:, None]), "float32")
        scored = ops.cast(ops.not_equal(numbers, IGNORED), "float32")
        planes = [outputs[:, number : number + 1] for number in range(count)]
        gaps = outputs - ops.stop_gradient(reduce(ops.maximum, planes))
        powers = ops.exp(gaps)
        total = reduce(ops.add, [powers[:, number : number + 1] for number in range(count)])
        surprise, chances = ops.log(total) - gaps, powers * (scored / total)
        guessed = ops.cast(gaps >= 0, "float32") * scored
        sums = [ops.sum(x, axis=2) for x in (guessed * truth, guessed, truth, chances * truth, chances)]
        positions, by_class = ops.maximum(ops.sum(sums[2], axis=1), 1), ops.sum(surprise * truth, axis=2)
        objective = ops.sum(by_class * np.array(self.weights or 1, np.float32), axis=1)
        if smoothing:
            objective = (1 - smoothing) * objective + smoothing * ops.sum(
                surprise * scored, axis=(1, 2)
            ) / count
        return Measures(
            objective / positions, ops.sum(by_class, axis=1) / positions, ops.concatenate(sums, axis=1)
        )

    def batch_objective(self, ops: Any, tallies: Any) -> Any:
        """The Dice loss of the classes that the batch has, which makes a rare one count as IoU does."""
        _, _, true, shared, claimed = ops.split(tallies, 5)
        present = ops.minimum(true, 1)
        return ops.sum(present * (1 - 2 * shared / (true + claimed + 1))) / ops.maximum(ops.sum(present), 1)

    def figures(self, tallies: Array) -> Sequence[Array]:
        found, guessed, true = (tallies[..., n * self.units : (n + 1) * self.units] for n in range(3))
        return [macro(found, guessed + true - found)]

    def wants_tiles(self, own: Shape, sides: Shape) -> bool:
        """Not a view like the training ones, with more pixels and no more ground.

        Its proportions tell, unless they are square, as both tiles and the maps that they are cut from are.
        """
        usual = self.usual_sides
        is_oblong = len(usual) == 2 and usual[0] != usual[1]
        is_same_frame = is_oblong and isclose(own[0] / own[1], usual[0] / usual[1], rel_tol=0.02)
        return super().wants_tiles(own, sides) and not is_same_frame

    def finished(self, output: Array, sides: Shape) -> Array:
        if output.shape[-1] == 1:
            return (stretched(output, sides)[..., 0] > (0 if self.head == "logits" else 0.5)).astype(np.uint8)
        if output.shape[:-1] == sides:
            return np.asarray(output.argmax(axis=-1), np.uint8)
        # A class at a time, since all of them at a large picture's size could take gigabytes.
        best, numbers = np.full(sides, -np.inf, np.float32), np.zeros(sides, np.uint8)
        for number in np.unique(output.argmax(axis=-1)).tolist():
            own = stretched(output[..., number : number + 1], sides)[..., 0]
            numbers[own > best] = number
            np.maximum(best, own, out=best)
        return numbers

    def resized(self, answer: Array, sides: Shape) -> Array:
        return fit_mask(answer, sides, "stretch", 0)

    def written(self, answer: Array) -> Array:
        if self.classes[0].startswith("#"):
            return np.asarray(np.array(list(map(colour_of, self.classes)), np.uint8)[answer])
        values = np.array(list(map(int, self.classes)))
        kind = np.int32 if values.min() < 0 else np.min_scalar_type(values.max())
        return np.asarray(values.astype(kind)[answer])

    def as_image(self, answer: Array) -> Image.Image | None:
        if answer.ndim != 2:
            return None
        image = Image.fromarray(self.written(answer))
        if self.palette:
            palette = np.zeros((256, 3), np.uint8)
            palette[list(map(int, self.classes))] = list(map(colour_of, self.palette))
            image.putpalette(palette.tobytes())
        return image

    def _loss(self, output: Array, target: Array) -> float:
        if output.shape[-1] == 1:
            output = np.concatenate(
                [np.zeros_like(output) if self.head == "logits" else 1 - output, output], -1
            )
        rows, numbers = output.reshape(-1, output.shape[-1]), target.ravel()
        scored = np.flatnonzero(numbers != IGNORED)
        own = rows[scored, numbers[scored]]
        surprise = (
            np.logaddexp.reduce(rows[scored], axis=1) - own
            if self.head == "logits"
            else -np.log(own.clip(1e-7))
        )
        return float(surprise.sum(dtype=np.float64) / max(len(scored), 1))

    def score(self, outputs: Iterable[Array], split: Split) -> TalliedScores:
        """At each mask's own size, as `predict` writes it."""
        assert split.maps
        count, losses, shown = self.units, [], Showcase(split.keys)
        tallies = np.zeros((len(split), 3 * count), np.int64)
        for index, output, fitted in with_targets(outputs, split):
            losses.append(self._loss(output, fitted))
            truth = split.maps.unfitted(int(split.targets[index]))
            inside = output if truth is None else unpadded(output, truth.shape, split.maps.fit)
            truth = fitted if truth is None else truth
            pairs = truth.astype(np.int32) * count + self.finished(inside, truth.shape)
            table = np.bincount(pairs.ravel(), minlength=count**2)[: count**2].reshape(count, count)
            tallies[index] = np.concatenate([table.diagonal(), table.sum(axis=0), table.sum(axis=1)])
            own = float(self.figures(tallies[index])[0])
            shown.offer(index, own, partial(self.finished, output, fitted.shape))
        found, guessed, true = tallies.sum(axis=0).reshape(3, count)
        values = {
            "miou": float(self.figures(tallies.sum(axis=0))[0]),
            "pixel_accuracy": float(ratio(found.sum(), true.sum())),
            "loss": float(np.mean(losses)),
            "baseline": float(ratio(true.max(), true.sum() * np.count_nonzero(true))),
            "per_class": parts(
                self.classes,
                iou=ratio(found, guessed + true - found),
                precision=ratio(found, guessed),
                recall=ratio(found, true),
                support=true,
            ),
        }
        each = Samples(tallies, lambda means: self.figures(means)[0], split.target_keys, shown)
        return TalliedScores.of(_FORM, values, each, split)

    def read_scores(self, saved: Mapping[str, Any]) -> TalliedScores:
        return TalliedScores(_FORM, saved)

    def findings(self, run: RunSummary) -> Findings:
        from cnnspec.tasks import verdict

        scores, sentences, details = run.scores, [], {}
        if scores:
            weakest = [row for row in scores.weakest(min(3, self.units - 1)) if row["support"]]
            names = ", ".join(f"{verdict.named(row['name'])} (IoU {row['iou']:.0%})" for row in weakest)
            sentences.append(
                f"It labels {scores.pixel_accuracy:.1%} of the scored pixels rightly. "
                f"The weakest {'classes are' if len(weakest) > 1 else 'class is'} {names}."
            )
            details = {
                "galleries": scores.each.shown.galleries,
                "colours": dict(zip(self.classes, self.colours, strict=True)),
            }
        examples = [(index, "") for index in verdict.at_random(len(run.dataset.train), 11)]
        return verdict.findings(run, "giving every pixel the commonest class", examples, details, sentences)
