"""What a run was started with, so that `--resume` can refuse anything else and name the change."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from itertools import zip_longest
from typing import Any

from cnnspec.compiler.settings.reading import setting_line
from cnnspec.compiler.settings.values import Augment, TrainSettings, as_json
from cnnspec.data.dataset import Dataset
from cnnspec.ir.program import Program
from cnnspec.layers.call import Call
from cnnspec.shapes import format_shape

_PACKAGES = ("cnnspec", "keras", "tensorflow", "jax", "numpy")


def versions() -> dict[str, str]:
    found = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **found}


def _as_json(value: Any) -> Any:
    if not isinstance(value, Call):
        return as_json(value)
    return {
        "call": value.target.rpartition(".")[2],
        "options": {k: _as_json(v) for k, v in value.options.items()},
    }


def identity(
    program: Program, dataset: Dataset, settings: TrainSettings, augment: Augment, start: Sequence[str]
) -> dict[str, Any]:
    """Everything that decides the weights, as JSON values; not comments, layout or where the data lies.

    `start` has the hashes of the weights that it starts from.
    """
    places = {step.name: number for number, step in enumerate(program.steps, 1)}
    return {
        "data": {
            "fingerprint": dataset.fingerprint,
            "classes": list(dataset.classes),
            "samples": dataset.counts,
        },
        "input": list(program.input_shape),
        "layers": [
            _as_json(s.call)
            | {"inputs": [places.get(name, 0) for name in s.inputs]}
            | ({"frozen": True} if s.frozen else {})
            for s in program.steps
        ],
        "settings": as_json(vars(settings) | {"data": None, "weights": None, "augment": augment}),
        "start": list(start),
    }


def changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """A setting that a record lacks counts as not given, so a new setting leaves older runs as they were."""
    if before["data"]["fingerprint"] != now["data"]["fingerprint"]:
        yield _data_change(before["data"], now["data"])
        return  # The rest may only follow from it.
    if before.get("start", []) != now["start"]:
        yield "the weights that it starts from differ"
    if before["input"] != now["input"]:
        yield f"the spec's input was {format_shape(before['input'])} and is now {format_shape(now['input'])}"
    for number, (old, new) in enumerate(zip_longest(before["layers"], now["layers"]), 1):
        if old != new:
            yield f"the spec's layer {number} was {_written(old, number)} and is now {_written(new, number)}"
            break
    for name in before["settings"] | now["settings"]:
        old, new = (record["settings"].get(name) for record in (before, now))
        if old != new:
            yield f"`{setting_line(name, old)}` is now `{setting_line(name, new)}`"


def _written(layer: Any, number: int = 0) -> str:
    if not isinstance(layer, dict):
        return "absent" if number else repr(layer)
    options = ", ".join(f"{name}={_written(value)}" for name, value in sorted(layer["options"].items()))
    return (
        "frozen " * ("frozen" in layer)
        + f"{layer['call']}({options})"
        + (f" on {layer['inputs']}" if number and layer["inputs"] != [number - 1] else "")
    )


def _data_change(before: dict[str, Any], now: dict[str, Any]) -> str:
    if differing := sorted(set(before["classes"]) ^ set(now["classes"])):
        return f"the data's classes differ ({', '.join(map(repr, differing[:5]))})"
    old, new = (sum(data["samples"].values()) for data in (before, now))
    return (
        f"the data had {old:,} samples and now has {new:,}"
        if old != new
        else "the data's samples or labels differ"
    )
