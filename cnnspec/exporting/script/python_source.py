"""Prints Keras calls as Python, laid out as ruff and Black would. Knows no layer's meaning."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cnnspec.ir.program import INPUT, Program
from cnnspec.layers.call import Call
from cnnspec.shapes import format_shape

WIDTH = 88
_INDENT = "    "
# The options that Keras code gives by place, for each class without its rank.
_BY_PLACE = {
    **dict.fromkeys(("Conv", "SeparableConv"), ("filters", "kernel_size")),
    **dict.fromkeys(("MaxPooling", "AveragePooling"), ("pool_size",)),
    **dict.fromkeys(("Dropout", "SpatialDropout"), ("rate",)),
    "DepthwiseConv": ("kernel_size",),
    "Dense": ("units",),
    "Activation": ("activation",),
    "Rescaling": ("scale",),
    "Reshape": ("target_shape",),
    "Resizing": ("height", "width"),
    "UpSampling": ("size",),
    "ZeroPadding": ("padding",),
    "Cropping": ("cropping",),
    "Input": ("shape",),
}


class Code(str):
    """Our own source text, where a value would be quoted."""


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """The opening, the items with their keywords, and the closing of a call, list or tuple."""
    if isinstance(value, list | tuple):
        opening, closing = "[]" if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
        return opening, [("", item) for item in value], closing
    if not isinstance(value, Call):
        return None
    by_place, items = _BY_PLACE.get(re.sub(r"^.*\.|[123]D$", "", value.target), ()), []
    for index, (key, item) in enumerate(value.options.items()):
        bare = tuple(value.options)[: index + 1] == by_place[: index + 1]
        items.append(("" if bare else f"{key}=", item))
    return f"{'' if value.target.startswith('layers.') else 'keras.'}{value.target}(", items, ")"


def expression(value: Any) -> str:
    if parts := _parts(value):
        opening, items, closing = parts
        return opening + ", ".join(key + expression(item) for key, item in items) + closing
    if isinstance(value, Code):
        return value
    if isinstance(value, float) and 1e-5 < value < 0.01 and len(repr(value)) > 12:
        return f"1 / {round(1 / value, 1):g}" if 1 / round(1 / value, 1) == value else repr(value)
    text = repr(value)
    if isinstance(value, str):
        return f'"{text[1:-1]}"' if '"' not in value else text
    return text.replace("e+", "e")


def laid_out(before: str, value: Any, after: str = "", depth: int = 0, comment: str = "") -> list[str]:
    """On one line if it fits, and otherwise with an item on each."""
    indent, comment = _INDENT * depth, comment and f"  # {comment}"
    line, parts = f"{indent}{before}{expression(value)}{after}{comment}", _parts(value)
    if len(line) <= WIDTH or not (parts and parts[1]):
        return [line]
    opening, items, closing = parts
    inner = [text for key, item in items for text in laid_out(key, item, ",", depth + 1)]
    return [indent + before + opening, *inner, f"{indent}{closing.lstrip(',')}{after}{comment}"]


def sequential(before: str, rows: Sequence[tuple[Any, str]], depth: int = 1) -> list[str]:
    """Each row is a layer and its comment."""
    inner = [line for layer, comment in rows for line in laid_out("", layer, ",", depth + 2, comment)]
    outer, middle = _INDENT * depth, _INDENT * (depth + 1)
    return [f"{outer}{before}keras.Sequential(", f"{middle}[", *inner, f"{middle}]", f"{outer})"]


def model_function(program: Program, summary: str) -> list[str]:
    lines = ["def build_model() -> keras.Model:", f'    """{summary}"""']
    steps = tuple(
        replace(step, call=Call(step.call.target, {**step.call.options, "trainable": False}))
        if step.frozen
        else step
        for step in program.steps
    )
    start, program = Call("Input", {"shape": program.input_shape}), replace(program, steps=steps)
    if len(steps) > 800:
        limit = f"    sys.setrecursionlimit({len(steps) + 1000})  # Keras walks a model by recursion."
        lines += ["    import sys", "", limit]
    before = [INPUT, *(step.name for step in steps)]
    if all(step.inputs == (name,) for step, name in zip(steps, before, strict=False)):
        rows = [(step.call, format_shape(step.output_shape)) for step in steps]
        return lines + sequential("return ", [(start, ""), *rows])
    return [*lines, *laid_out("inputs = ", start, depth=1), *_functional(program)]


def _functional(program: Program) -> Iterator[str]:
    """An output is `x` if only the next layer reads it, and otherwise has a name while it is needed."""
    last_read = {name: index for index, step in enumerate(program.steps) for name in step.inputs}
    readers = Counter(name for step in program.steps for name in step.inputs)
    variables, busy = {INPUT: "inputs"}, {"inputs": len(program.steps)}
    for index, step in enumerate(program.steps):
        needed = last_read.get(step.name, index + 1)
        stem = "x" if needed == index + 1 else "skip" if readers[step.name] > 1 else "branch"
        names = (f"{stem}{number if number > 1 else ''}" for number in range(1, len(busy) + 2))
        variable = next(name for name in names if busy.get(name, 0) <= index)
        sources = [Code(variables[name]) for name in step.inputs]
        variables[step.name], busy[variable] = variable, needed
        argument, shape = sources if len(sources) > 1 else sources[0], format_shape(step.output_shape)
        lines = laid_out(f"{variable} = ", step.call, f"({expression(argument)})", 1, shape)
        if len(lines[-1]) > WIDTH and len(sources) > 1:
            listed = laid_out("", argument, ",", 2)
            lines = [f"    {variable} = {expression(step.call)}(", *listed, f"    )  # {shape}"]
        yield from lines
    yield "    return keras.Model(inputs, x)"
