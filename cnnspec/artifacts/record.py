"""What a run was started with, so that `--resume` can refuse anything else and name the change."""

import platform
from collections.abc import Iterator
from importlib.metadata import distributions
from itertools import zip_longest
from typing import Any

from cnnspec.compiler.lower import lower
from cnnspec.compiler.settings.reading import settings_text
from cnnspec.layers.call import Call
from cnnspec.shapes import format_shape
from cnnspec.training.plan import Plan

_PACKAGES = ("cnnspec", "keras", "tensorflow", "jax", "numpy")


def versions() -> dict[str, str]:
    found = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **found}


def _written(value: Any) -> str:
    if not isinstance(value, Call):
        return repr(value)
    options = ", ".join(f"{name}={_written(option)}" for name, option in sorted(value.options.items()))
    return f"{value.target.rpartition('.')[2]}({options})"


def identity(plan: Plan) -> dict[str, Any]:
    """Everything that decides the weights; not comments, layout or where the data lies."""
    program = lower(plan.network)
    places = {step.name: index for index, step in enumerate(program.steps, 1)}
    layers = []
    for index, step in enumerate(program.steps, 1):
        sources = [places.get(name, 0) for name in step.inputs]
        layers.append(_written(step.call) + ("" if sources == [index - 1] else f" on {sources}"))
    augment, *lines, _ = settings_text(plan.settings, plan.augment).splitlines()
    settings = {line.split()[0]: line.strip() for line in (augment, *lines[1:])}
    settings.pop("data", None)
    return {
        "data": {
            "fingerprint": plan.dataset.fingerprint,
            "classes": list(plan.dataset.classes),
            "samples": plan.samples,
        },
        "input": format_shape(program.input_shape),
        "layers": layers,
        "settings": settings,
    }


def changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    if before["data"]["fingerprint"] != now["data"]["fingerprint"]:
        yield _data_change(before["data"], now["data"])
        return  # The rest may only follow from it.
    if before["input"] != now["input"]:
        yield f"the spec's input was {before['input']} and is now {now['input']}"
    for number, (old, new) in enumerate(zip_longest(before["layers"], now["layers"], fillvalue="absent"), 1):
        if old != new:
            yield f"the spec's layer {number} was {old} and is now {new}"
            break
    for name in before["settings"] | now["settings"]:
        old, new = (settings["settings"].get(name, f"no {name}") for settings in (before, now))
        if old != new:
            yield f"`{old}` is now `{new}`"


def _data_change(before: dict[str, Any], now: dict[str, Any]) -> str:
    if differing := sorted(set(before["classes"]) ^ set(now["classes"])):
        return f"the data's classes differ ({', '.join(map(repr, differing[:5]))})"
    old, new = (sum(data["samples"].values()) for data in (before, now))
    return (
        f"the data had {old:,} samples and now has {new:,}"
        if old != new
        else "the data's samples or labels differ"
    )
