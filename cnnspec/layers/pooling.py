"""Max, average and min pooling, over a window or the whole map."""

from dataclasses import dataclass

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Calls, Fields, Layer, Stage, Window, per_axis, spatial_rank
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, SIZE, choice
from cnnspec.layers.windows import slide
from cnnspec.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Pool(Layer):
    """Keeps the largest, mean or smallest value of each window, or with `global` of the whole map."""

    word = "pool"
    keras_classes = ("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling")
    examples = (
        "input 17x17x4; pool max 2; pool avg 3x3 same stride=1; pool min 3x2 same; pool global avg",
        "input 8x8x8x2; pool max 2; pool global max keepdims",
    )

    mode: str = argument(choice("max", "avg", "min", average="avg", mean="avg"), "what is kept")
    size: Shape | None = argument(SIZE, "the window; not with `global`", None, aliases=("pool_size",))
    global_: bool = argument(BOOLEAN, "pool the whole map into a vector", False)
    padding: str = argument(choice("valid", "same"), "`same` keeps windows that overhang", "valid")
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
        if self.global_ and (self.size or self.stride or self.padding == "same"):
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
        return (*slide(shape, *self._geometry(shape), ones, self.padding, "size"), shape[-1])

    def window(self, shape: Shape) -> Window:
        return Window(*self._geometry(shape))

    def base_name(self, shape: Shape) -> str:
        mode = "average" if self.mode == "avg" else self.mode
        return f"{'global_' if self.global_ else ''}{mode}_pooling{len(shape) - 1}d"

    def lower(self, shape: Shape) -> Calls:
        name = f"{'Average' if self.mode == 'avg' else 'Max'}Pooling{len(shape) - 1}D"
        if self.global_:
            pool = Call(f"layers.Global{name}", given(keepdims=unless(False, self.keepdims)))
        else:
            size, stride = self._geometry(shape)
            options = given(strides=unless(size, stride), padding=unless("valid", self.padding))
            pool = Call(f"layers.{name}", {"pool_size": size, **options})
        if self.mode != "min":
            return [pool]
        negate = Call("layers.Rescaling", {"scale": -1.0})
        return [Stage(negate, shape), pool, negate]
