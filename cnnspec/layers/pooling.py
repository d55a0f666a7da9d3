"""Max, average and min pooling, over a window or the whole map."""

from dataclasses import dataclass

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Calls, Fields, Layer, Stage, Window, per_axis, spatial_rank
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.shaping import Pad
from cnnspec.layers.values import BOOLEAN, SIZE, choice
from cnnspec.layers.windows import padding_type, slide
from cnnspec.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Pool(Layer):
    """Keeps the largest, mean or smallest value of each window, or with `global` of the whole map."""

    word = "pool"
    keras_classes = ("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling")
    examples = (
        "input 17x17x4; pool max 2; pool avg 3x3 same stride=1; pool min 3x2 same; pool global avg",
        "input 12x12x2; pool max 3 stride=2 padding=1; pool avg 3 stride=1 padding=1; pool min 3 padding=0",
        "input 8x8x8x2; pool max 2; pool global max keepdims",
    )

    mode: str = argument(choice("max", "avg", "min", average="avg", mean="avg"), "what is kept")
    size: Shape | None = argument(SIZE, "the window; not with `global`", None, aliases=("pool_size",))
    global_: bool = argument(BOOLEAN, "pool the whole map into a vector", False)
    padding: str | Shape = argument(
        padding_type("valid", "same"),
        "`same` keeps windows that overhang; `padding=1` is as in PyTorch",
        "valid",
    )
    keepdims: bool = argument(BOOLEAN, "with `global`: give a map of one position", False)
    stride: Shape | None = option(SIZE, "the window's step; its size unless given", aliases=("strides",))

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        mode = "max" if "Max" in config.kind else "avg"
        if config.kind.startswith("Global"):
            return {"mode": mode, "global_": True, "keepdims": config.get("keepdims")}
        size, stride = config.size("pool_size"), config.size("strides")
        return {"mode": mode, "size": size, "stride": unless(size, stride), "padding": config.get("padding")}

    def validate(self) -> None:
        if self.global_ and (self.size or self.stride or self.padding != "valid"):
            name = "size" if self.size else "stride" if self.stride else "padding"
            message = f"a global pool takes the whole map, so it has no {name}"
            raise Mistake("conflict", message, help=f"remove the {name}, or `global`", argument=name)
        if not self.global_ and not self.size:
            help = f"write `pool {self.mode} 2`, or `pool global {self.mode}`"
            raise Mistake("missing-argument", "`pool` needs its size", help=help)
        if not self.global_ and self.keepdims:
            message = "`keepdims` is for a global pool"
            raise Mistake("conflict", message, help="remove it", argument="keepdims")

    def _geometry(self, shape: Shape) -> tuple[Shape, Shape]:
        size = per_axis(self.size or shape[:-1], shape, "size")
        return size, per_axis(self.stride or size, shape, "stride")

    def output_shape(self, shape: Shape) -> Shape:
        ones = (1,) * spatial_rank(self.word, shape)
        if self.global_:
            return (*ones, shape[-1]) if self.keepdims else shape[-1:]
        size, stride = self._geometry(shape)
        if isinstance(self.padding, str):
            return (*slide(shape, size, stride, ones, self.padding, "size"), shape[-1])
        margins = per_axis(self.padding, shape, "padding")
        if self.mode != "avg" and any(margins) and tuple(2 * margin + 1 for margin in margins) != size:
            message = f"a {self.mode} pool can be padded only by half of an odd window"
            raise Mistake(
                "bad-value",
                message,
                help="after a ReLU, a max pool takes up to half of any window",
                argument="padding",
            )
        return (
            *slide(self._zeros(shape).output_shape(shape), size, stride, ones, "valid", "size"),
            shape[-1],
        )

    def _zeros(self, shape: Shape) -> Pad:
        assert not isinstance(self.padding, str)
        return Pad(amount=tuple((margin, margin) for margin in per_axis(self.padding, shape, "padding")))

    def window(self, shape: Shape) -> Window:
        return Window(*self._geometry(shape))

    def base_name(self, shape: Shape) -> str:
        mode = "average" if self.mode == "avg" else self.mode
        return f"{'global_' if self.global_ else ''}{mode}_pooling{len(shape) - 1}d"

    def lower(self, shape: Shape) -> Calls:
        name = f"{'Average' if self.mode == 'avg' else 'Max'}Pooling{len(shape) - 1}D"
        size, stride = self._geometry(shape)
        ones = (1,) * len(size)

        def pool(size: Shape, stride: Shape, padding: str = "valid") -> Call:
            options = given(strides=unless(size, stride), padding=unless("valid", padding))
            return Call(f"layers.{name}", {"pool_size": size, **options})

        calls: list[Call | Stage]
        if self.global_:
            calls = [Call(f"layers.Global{name}", given(keepdims=unless(False, self.keepdims)))]
        elif isinstance(self.padding, str) or not any(self.padding):
            calls = [pool(size, stride, "same" if self.padding == "same" else "valid")]
        elif self.mode == "avg":
            zeros = self._zeros(shape)
            calls = [Stage(zeros.lower(shape)[0], zeros.output_shape(shape)), pool(size, stride)]
        else:
            # Zeros would beat negative values, and `same` with a stride would shift the windows.
            calls = [Stage(pool(size, ones, "same"), shape), *[pool(ones, stride)] * (stride != ones)]
        if self.mode != "min":
            return calls
        negate = Call("layers.Rescaling", {"scale": -1.0})
        return [Stage(negate, shape), *calls, negate]
