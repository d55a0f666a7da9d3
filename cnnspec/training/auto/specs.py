"""The text of the specs that cnnspec writes, with a comment on each choice."""

from typing import NamedTuple

from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.base import Task

_KINDS = {2: "signals", 3: "pictures", 4: "volumes"}
_WIDTHS = (1, 3, 6, 8, 8, 8)
"""Of each stage, as a multiple of the first one's."""


class Pretrained(NamedTuple):
    backbone: str
    side: int
    flips: bool = False

    def text(self, why: str, takes_steps: bool, task: Task) -> str:
        early = "".join(f"  branch {{ from stride{n}; pool global avg }}\n" for n in (16, 8, 4))
        if task.name == "regression":
            step = max(1, self.side // 48)  # A grid of three by three.
            grid = f"pool avg {max(1, self.side // 16 - 2 * step)} stride={step}"
            early += f"  branch {{ from stride16; {grid}; flatten }}  # Where things are.\n"
        return (
            f"input {self.side}x{self.side}x3  # {why}\n\n"
            "# Pretrained features beat training from scratch on photos. Frozen, they are computed once.\n"
            f"backbone {self.backbone} frozen\n\n"
            "# The last scale knows objects, and the earlier ones know textures and colours.\n"
            "concat {\n  branch { pool global avg }\n"
            f"{early}}}\n"
            + "batchnorm  # Steps of one size suit only features of one size.\n" * takes_steps
            + f"{task.ending}\n"
        ) + "\naugment { flip }  # There is time for each photo's mirror image.\n" * self.flips


def from_scratch(shape: Shape, width: int, why: str, task: Task) -> str:
    """`width` is the first stage's."""
    top = f"input {format_shape(shape)}  # The data's own shape.\n\n# {why}\n"
    if len(shape) == 1:
        return top + f"repeat 2 {{ dense {8 * width} bn relu; dropout 0.1 }}\n{task.ending}\n"
    sides, lines = list(shape[:-1]), list[str]()
    kernel, step = (7, 4) if len(sides) == 1 else (3, 2)
    # The last map keeps a few positions, so that each still sees only part of the sample.
    while len(lines) < 2 or (max(sides) >= 3 * step and len(lines) < len(_WIDTHS)):
        pool = [step if side >= 2 * step else 1 for side in sides]
        sides = [side // each for side, each in zip(sides, pool, strict=True)]
        size = format_shape(pool[:1] if len(set(pool)) == 1 else pool)
        pooling = f"; pool max {size}" if max(pool) > 1 else ""
        conv = f"conv {width * _WIDTHS[len(lines)]} {kernel} same"
        residual = f"; residual {{ {conv} bn relu }}" if lines else ""
        lines.append(f"{conv} bias=false{pooling}; batchnorm; relu{residual}")
    top += "# Pooling early puts the work on small, wide maps, where it is quickest.\n"
    closing = (
        "flatten  # A number may depend on where things are."
        if task.name == "regression"
        else "pool global avg"
    )
    return top + "\n".join(lines) + f"\n{closing}\n{task.ending}\n"


def why_from_scratch(shape: Shape, is_tiny: bool) -> str:
    if len(shape) == 1:
        return "The samples have no sides to convolve, so the layers are dense."
    kind = (
        "pictures this small"
        if is_tiny
        else "such channels or values"
        if len(shape) == 3
        else _KINDS[len(shape)]
    )
    return f"From scratch, since networks that were pretrained on photos do not suit {kind}."
