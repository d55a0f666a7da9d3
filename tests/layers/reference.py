"""Writes the tables of docs/layers.md from the layer classes.

Run: python -m tests.layers.reference
"""

import inspect
from pathlib import Path

from cnnspec.compiler.binding import usage
from cnnspec.language.literals import write_value
from cnnspec.layers.activations import ACTIVATION
from cnnspec.layers.joins import Join
from cnnspec.layers.linear import Linear
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.registry import BUILT_IN
from cnnspec.layers.weight_options import CONSTRAINTS, INITIALIZERS

PAGE = Path(__file__).parents[2] / "docs" / "layers.md"
MARK = "<!-- Generated below by `python -m tests.layers.reference`. -->"


def table(parameters):
    lines = ["| argument | value | default | meaning |", "| --- | --- | --- | --- |"]
    for parameter in parameters:
        names = ", ".join(f"`{name}`" for name in (parameter.spelling, *parameter.aliases))
        default = "" if parameter.default is None else f"`{write_value(parameter.default)}`"
        lines.append(
            f"| {names} | {parameter.type.description} | {'required' if parameter.required else default} "
            f"| {parameter.doc} |"
        )
    return "\n".join(lines)


def section(kind):
    examples = [f"```cnn\n{example.replace('; ', chr(10))}\n```" for example in kind.examples]
    if issubclass(kind, Join):
        return [f"### {kind.word}", f"`{kind.word} NAME…`", kind.__doc__, *examples]
    shared = signature_of(Linear).parameters if issubclass(kind, Linear) else ()
    own = [parameter for parameter in signature_of(kind).parameters if parameter not in shared]
    note = " It also takes the [shared arguments](#shared-arguments)." if shared else ""
    form = f"`{usage(kind.word, signature_of(kind))}`"
    return [
        f"### {kind.word}",
        form,
        inspect.cleandoc(kind.__doc__) + note,
        *([table(own)] if own else []),
        *examples,
    ]


def named(entries):
    return ", ".join(
        f"`{name}({', '.join(types)})`" if types else f"`{name}`" for name, (_, types) in entries.items()
    )


def page():
    parts = [
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK,
        "## Statements",
        *(part for kind in BUILT_IN for part in section(kind)),
        "## Shared arguments",
        "Of `conv`, `sepconv`, `dwconv`, `tconv` and `dense`.",
        table(signature_of(Linear).parameters),
        "## Names",
        "Activations: " + ", ".join(f"`{word}`" for word in ACTIVATION.words) + ".",
        f"Initializers, each argument optional: {named(INITIALIZERS)}.",
        f"Constraints, each argument optional: {named(CONSTRAINTS)}.",
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
