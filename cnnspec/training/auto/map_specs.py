"""The text of the specs that cnnspec writes for masks and pictures."""

from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.mapping import MapTask, output_sides

_MOST_LEVELS = 3


def decoder(backbone: str, sides: Shape, why: str) -> str:
    return (
        f"input {format_shape(sides)}x3  # {why}\n\n"
        "# Pretrained features beat training from scratch on photos. Frozen, they are computed once.\n"
        f"backbone {backbone} frozen\n\n"
        "# The coarse scales know what things are, and the fine ones where their edges lie.\n"
        "block up(filters, skip) {\n"
        "  add {\n"
        "    branch { conv filters 1x1; upsample 2 }\n"
        "    branch { from skip; conv filters 1x1 bn }\n"
        "  }\n"
        "  conv filters 3x3 same bn relu\n"
        "}\n\n"
        "conv 96 1x1 bn relu\nup 96 stride16\nup 64 stride8\nup 32 stride4\n"
        "conv classes 1x1\nupsample 4 bilinear\nsoftmax\n"
    )


def u_net(shape: Shape, width: int, why: str, task: MapTask) -> str:
    """`width` is that of the full-size maps."""
    top, sides = f"input {format_shape(shape)}  # The data's own shape.\n\n# {why}\n", list(shape[:-1])
    if not sides:
        return (
            top + f"dense {8 * width} relu\ndense {max(2, shape[0] // 8)}\ndense {8 * width} relu\ndense "
            "classes\n"
        )
    is_image = task.name == "image"
    is_autoencoder = is_image and not task.is_paired and not task.noise  # type: ignore[attr-defined]
    kernel, step = (7, 4) if len(sides) == 1 else (3, 2)
    conv = f"{kernel} same {'relu' if is_image else 'bn relu'}"
    down, up = list[str](), list[str]()
    while len(down) < _MOST_LEVELS and max(sides) >= 4 * step:
        pool = [step if side >= 2 * step else 1 for side in sides]
        size, filters, name = (
            format_shape(pool[:1] if len(set(pool)) == 1 else pool),
            width << len(down),
            f"level{len(down)}",
        )
        is_exact = all(side % each == 0 for side, each in zip(sides, pool, strict=True))
        back = f"upsample {size}" if is_exact else f"resize {format_shape(sides)}"
        down.append(f"conv {filters} {conv}{f' as {name}' * (not is_autoencoder)}; pool max {size}")
        up.append(f"conv {filters} 1; {back}{f'; add {name}' * (not is_autoencoder)}; conv {filters} {conv}")
        sides = [side // each for side, each in zip(sides, pool, strict=True)]
    middle = [f"repeat 2 {{ conv {width << len(down)} {conv} }}"]
    if is_autoencoder:
        middle.append(
            f"conv {2 * shape[-1] << len(down) // 2} 1 tanh  # The code, which all must pass through."
        )
    lines = [*down, *middle, *reversed(up)]
    if not is_image:
        return top + "\n".join([*lines, "conv classes 1 softmax"]) + "\n"
    wanted = output_sides(shape[:-1], task.factors)
    resize = f"resize {format_shape(wanted)}" if wanted != shape[:-1] else ""
    factors = [int(factor) for factor in task.factors if factor.is_integer()]
    if resize and len(factors) == len(wanted):
        lines.append(f"tconv {width} {format_shape(factors)} relu stride={format_shape(factors)}")
    elif resize:
        lines.append(resize)
    if is_autoencoder or task.units != shape[-1]:
        return top + "\n".join([*lines, f"conv classes {kernel} same"]) + "\n"
    lines.append(f"conv classes {kernel} same init=zeros as change\n\n# It learns only what to change.")
    return (
        top
        + "\n".join([*lines, f"from input; {resize}; add change" if resize else "add input"]).replace(
            " as change", " as change" * bool(resize)
        )
        + "\n"
    )
