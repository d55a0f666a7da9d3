"""The arithmetic of sliding a window over a map, shared by convolutions and pools."""

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.values import ValueType, choice, size
from cnnspec.shapes import Shape, format_shape


class WindowTooLarge(Mistake):
    """A kernel, pool or crop that does not fit its input. `largest` is the largest window that would."""

    def __init__(self, message: str, argument: str, largest: Shape | None) -> None:
        super().__init__("window-too-large", message, argument=argument)
        self.largest = largest


def a_size(sides: Shape) -> str:
    """`a 3x3`, `an 8x8`, or in 1-D `a 5-long`."""
    text = format_shape(sides) if len(sides) > 1 else f"{sides[0]}-long"
    return f"{'an' if text[0] == '8' or sides[0] in (11, 18) else 'a'} {text}"


def dilated(window: Shape, dilation: Shape) -> Shape:
    return tuple(gap * (side - 1) + 1 for side, gap in zip(window, dilation, strict=True))


def slide(shape: Shape, window: Shape, stride: Shape, dilation: Shape, padding: str, argument: str) -> Shape:
    """The sides, without channels, of the map that the window gives. Raises `WindowTooLarge`."""
    sides = []
    for side, length, step, gap in zip(shape, window, stride, dilation, strict=False):
        overhang = gap * (length - 1)
        starts = side if padding == "same" else side - overhang
        if starts < 1:
            extent = dilated(window, dilation)
            noun = "kernel" if argument == "kernel" else "pool"
            spread = f", dilated to {format_shape(extent)}," if extent != window else ""
            raise WindowTooLarge(
                f"{a_size(window)} {noun}{spread} does not fit {a_size(shape[:-1])} input",
                argument,
                tuple(min(k, (n - 1) // d + 1) for n, k, d in zip(shape, window, dilation, strict=False)),
            )
        sides.append((starts - 1) // step + 1)
    return tuple(sides)


def padding_type(*names: str) -> ValueType:
    named, amount = choice(*names), size(0, "")
    description = f"{', '.join(f'`{name}`' for name in names)}, or the zeros on each side"
    return ValueType(description, lambda value: named.convert(value) or amount.convert(value), named.words)
