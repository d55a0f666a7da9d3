"""Gathers a trained network's features at several depths, for its task to find wrong labels with."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from cnnspec.artifacts.weights import Weights
from cnnspec.data.samples import SPLITS, Array
from cnnspec.inference.maps import convolved, last_maps, leading_to, shapes_of
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape
from cnnspec.tasks.run_summary import LabelCheck, Suspect
from cnnspec.training.loop import TrainingLoop

_MOST_SAMPLES, _MOST_OUTPUTS, _MOST_FEATURES = 3000, 600_000, 1024


def check_labels(loop: TrainingLoop, weights: Weights) -> LabelCheck:
    dataset, task = loop.plan.dataset, loop.plan.task
    splits = {name: split for name in SPLITS if (split := getattr(dataset, name))}
    keys = np.sort(np.concatenate([split.keys for split in splits.values()]))
    # The samples' hashes are in no order, so the lowest are a fair sample.
    highest = keys[: min(_MOST_SAMPLES, _MOST_OUTPUTS // len(task.classes))][-1]
    chosen = {name: np.flatnonzero(split.keys <= highest) for name, split in splits.items()}
    parts = {name: loop.trained_part(split) for name, split in splits.items()}
    program, shapes = _tapped(parts["train"][0])
    fed = (rows for name, own in chosen.items() for rows in parts[name][1].subset(own).chunks())
    batches = [list(_pooled(batch, shapes)) for batch in loop.inference(program, weights)(fed)]
    places = [(name, index) for name, own in chosen.items() for index in own.tolist()]
    doubts = task.doubts(
        [np.concatenate(rows) for rows in zip(*batches, strict=True)],
        np.concatenate([splits[name].targets[own] for name, own in chosen.items()]),
        np.array([name != "train" for name, _ in places]),
    )
    found = [(*places[doubt.row], doubt) for doubt in doubts]
    return LabelCheck(
        len(places), [Suspect(name, splits[name], index, doubt) for name, index, doubt in found]
    )


def _tapped(program: Program) -> tuple[Program, list[Shape]]:
    """It gives, end to end: its input, a map midway, its last map, and the input of its last dense layer."""
    shapes, maps = shapes_of(program), list(convolved(program))
    last = sorted(last_maps(program), key=maps.index)[-1:]
    dense = [step.inputs[0] for step in program.steps if step.call.target == "layers.Dense"][-1:]
    taps = {name: shapes[name] for name in (INPUT, *maps[len(maps) // 2 :][:1], *last, *dense)}
    flat = [
        Step(f"tap_{name}", Call("layers.Flatten", {}), (name,), (prod(shape),), f"tap_{name}")
        for name, shape in taps.items()
    ]
    if len(flat) > 1:
        names, total = tuple(step.name for step in flat), sum(map(prod, taps.values()))
        flat.append(Step("taps", Call("layers.Concatenate", {}), names, (total,), "taps"))
    needed = leading_to(program, taps)
    steps = (*(step for step in program.steps if step.name in needed), *flat)
    return Program(program.input_shape, steps), list(taps.values())


def _pooled(batch: Array, shapes: Sequence[Shape]) -> Iterator[Array]:
    """Each tap's rows, with maps averaged on as fine a grid as leaves few enough features."""
    parts = np.split(batch, np.cumsum(list(map(prod, shapes)))[:-1], axis=1)
    for rows, shape in zip(parts, shapes, strict=True):
        rows = rows.reshape(-1, *(shape if len(shape) > 1 else (*shape, 1)))
        most = _MOST_FEATURES * (1 if len(shape) > 1 else 4)  # A vector's neighbours have nothing in common.
        cells = max(1, int((most / rows.shape[-1]) ** (1 / (rows.ndim - 2))))
        for axis, side in enumerate(rows.shape[1:-1], 1):
            if side > cells:
                rows = np.add.reduceat(rows, np.arange(cells) * side // cells, axis)
        yield rows.reshape(len(rows), -1).copy()  # A view would keep the whole batch.
