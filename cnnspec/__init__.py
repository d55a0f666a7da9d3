"""A compiler for convolutional networks. Importing it loads no framework."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cnnspec.compiler.check import check
from cnnspec.compiler.network import Network
from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.errors import CnnspecError
from cnnspec.language.diagnostics import Diagnostic, Mistake, SpecError
from cnnspec.layers.base import Layer, Weight
from cnnspec.layers.call import Call
from cnnspec.layers.registry import register_layer

__all__ = [
    "Call",
    "CnnspecError",
    "Diagnostic",
    "Layer",
    "Mistake",
    "Network",
    "SpecError",
    "Weight",
    "check",
    "compile",
    "load",
    "parse",
    "register_layer",
]


def parse(
    text: str,
    *,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
    folder: StrPath | None = None,
    name: str = "<spec>",
) -> Network:
    """Checks spec text, raising SpecError for its mistakes. `use` reads only inside `folder`, if one is given."""
    return check(text, input=input, classes=classes, set=set, folder=folder, name=name).require()


def load(
    path: StrPath,
    *,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
) -> Network:
    """Checks a spec file, raising SpecError for its mistakes."""
    return check(Path(path), input=input, classes=classes, set=set).require()


def compile(spec: Network | str) -> Any:
    """The bare network as a `keras.Model`, with fresh weights and no input scaling."""
    from cnnspec.compiler.lower import lower

    program = lower(parse(spec) if isinstance(spec, str) else spec)
    from cnnspec.runtime.build import build_model

    return build_model(program)
