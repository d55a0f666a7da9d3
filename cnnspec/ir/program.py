"""A network as a graph of Keras calls: what is built, rewritten for speed, and printed as source."""

from dataclasses import dataclass, replace

from cnnspec.errors import UsageError
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape

INPUT = "input"
"""The name by which steps read the program's input."""


@dataclass(frozen=True)
class Step:
    """One Keras layer, called `name`, applied to the outputs of earlier steps."""

    name: str
    call: Call
    inputs: tuple[str, ...]
    output_shape: Shape
    path: str = ""
    """Its weights are stored under this, such as `stage2/unit1/conv1/bn`. Empty for a rewrite's own step."""
    frozen: bool = False
    """Whether training leaves its weights and statistics as they are."""


@dataclass(frozen=True)
class Program:
    """Steps in running order; the last gives the output."""

    input_shape: Shape
    steps: tuple[Step, ...]

    def reading(self, source: str, instead_of: str = INPUT) -> tuple[Step, ...]:
        """The steps, with each one that read `instead_of` reading `source`."""
        return tuple(
            replace(step, inputs=tuple(source if name == instead_of else name for name in step.inputs))
            for step in self.steps
        )

    def _within(self, path: str) -> list[int]:
        found = [index for index, step in enumerate(self.steps) if f"{step.path}/".startswith(f"{path}/")]
        if not found:
            raise UsageError(f"no layer or block has the path `{path}`")
        return found

    def freeze(self, path: str) -> "Program":
        """With the layer or block at `path` frozen."""
        chosen = set(self._within(path))
        steps = (replace(step, frozen=step.frozen or i in chosen) for i, step in enumerate(self.steps))
        return replace(self, steps=tuple(steps))

    def split(self, at: str) -> tuple["Program", "Program"]:
        """The part up to the end of the layer or block at a path, and the rest, which takes its output."""
        end = self._within(at)[-1] + 1
        first, rest = self.steps[:end], self.steps[end:]
        hidden = {INPUT, *(step.name for step in first[:-1])}
        if crossing := next((step for step in rest if hidden.intersection(step.inputs)), None):
            raise UsageError(f"the network cannot be split after `{at}`: `{crossing.path}` reads past it")
        last, second = first[-1], Program(first[-1].output_shape, rest)
        return replace(self, steps=first), replace(second, steps=second.reading(INPUT, instead_of=last.name))
