"""Plain, separable, depthwise and transposed convolutions, each written once for 1-D, 2-D and 3-D."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Calls, Fields, Stage, Weight, Window, per_axis, spatial_rank
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.linear import Linear
from cnnspec.layers.normalization import check_groups
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.shaping import Crop, Pad
from cnnspec.layers.values import COUNT, SIZE, size
from cnnspec.layers.windows import dilated, padding_type, slide
from cnnspec.shapes import Shape, format_shape


@dataclass(frozen=True, kw_only=True)
class Convolution(Linear):
    kernel: Shape = argument(SIZE, "the window; one number stands for every axis", aliases=("kernel_size",))
    padding: str | Shape = argument(
        padding_type("valid", "same", "full"), "`full` pads by the kernel less one; `padding=1` by 1", "valid"
    )
    stride: Shape = option(SIZE, "the window's step", (1,), aliases=("strides",))
    dilation: Shape = option(SIZE, "the gap between the kernel's taps", (1,), aliases=("dilation_rate",))

    @abstractmethod
    def out_channels(self, channels: int) -> int: ...

    @abstractmethod
    def convolve(self, shape: Shape, sliding: dict[str, Any], closing: dict[str, Any]) -> Calls:
        """The Keras calls. `sliding` has the window's options, and `closing` the bias and activation."""

    @classmethod
    def sliding_fields(cls, config: KerasConfig) -> Fields:
        """Reads the window, bias and activation of a Keras convolution."""
        config.require("padding", "valid", "same")
        kernel = config.get("kernel_size")
        return cls.closing_fields(config) | {
            "kernel": kernel,
            # A window of one position is never padded.
            "padding": config.get("padding") if max(kernel) > 1 else None,
            "stride": config.size("strides"),
            "dilation": config.size("dilation_rate"),
        }

    def check_stride_and_dilation(self) -> None:
        if max(self.stride) > 1 and max(self.dilation) > 1:
            message = "this convolution cannot have both a stride and a dilation"
            help = "keep one; a `pool` after the dilated convolution can take the stride"
            raise Mistake("conflict", message, help=help, argument="dilation")

    def geometry(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """Kernel, stride and dilation for each axis."""
        spatial_rank(self.word, shape)
        kernel = per_axis(self.kernel, shape, "kernel")
        return kernel, per_axis(self.stride, shape, "stride"), per_axis(self.dilation, shape, "dilation")

    def _padding(self, shape: Shape) -> tuple[Pad | None, str]:
        """Zeros to add first, and Keras's own padding."""
        kernel, stride, dilation = self.geometry(shape)
        overhang = tuple(extent - 1 for extent in dilated(kernel, dilation))
        if isinstance(self.padding, str) and self.padding != "full":
            return None, self.padding
        amount = overhang if isinstance(self.padding, str) else per_axis(self.padding, shape, "padding")
        if not isinstance(self.padding, str) and not any(amount):
            return None, "valid"
        if self.padding != "full" and max(stride) == 1 and tuple(2 * each for each in amount) == overhang:
            return None, "same"
        return Pad(amount=tuple((each, each) for each in amount)), "valid"

    def mapped_shape(self, shape: Shape) -> Shape:
        pad, padding = self._padding(shape)
        sides = slide(pad.output_shape(shape) if pad else shape, *self.geometry(shape), padding, "kernel")
        return (*sides, self.out_channels(shape[-1]))

    def window(self, shape: Shape) -> Window:
        kernel, stride, dilation = self.geometry(shape)
        return Window(dilated(kernel, dilation), stride)

    def lower_map(self, shape: Shape, closing: dict[str, Any]) -> Calls:
        kernel, stride, dilation = self.geometry(shape)
        ones, (pad, padding) = (1,) * len(kernel), self._padding(shape)
        sliding = given(
            kernel_size=kernel,
            strides=unless(ones, stride),
            padding=unless("valid", padding),
            dilation_rate=unless(ones, dilation),
        )
        calls = self.convolve(shape, sliding, closing)
        return [Stage(pad.lower(shape)[0], pad.output_shape(shape)), *calls] if pad else calls


@dataclass(frozen=True, kw_only=True)
class Conv(Convolution):
    """A convolution."""

    word = "conv"
    keras_classes = ("Conv", "Dense")
    keras_name = "conv{rank}d"
    leading = ("filters",)
    examples = (
        "input 16x16x4; conv 8 3x3 relu; conv 8 1x5 same bn relu stride=2; conv 4 3 full dilation=2 groups=2",
        "input 200x4; conv 10 5 same relu; conv 4 1 bn scale=false; conv 4 3 stride=2 padding=1",
        "input 8x8x8x1; conv 4 3x3x3 bias=false init=normal(stddev=0.02) l1=1e-5 activity_l2=1e-6",
    )

    filters: int = argument(COUNT, "outgoing channels")
    groups: int = option(COUNT, "must divide the incoming channels and the filters", 1)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields | None:
        if config.kind == "Conv":
            own = {"filters": config.get("filters"), "groups": config.get("groups")}
            return own | cls.sliding_fields(config) | cls.kernel_fields(config, "kernel")
        if len(shape) == 1:
            return None
        # Keras's `Dense` maps each position of a feature map by itself, as a 1x1 convolution does.
        config.require("kernel_constraint", None)
        own = {"filters": config.get("units"), "kernel": (1,) * (len(shape) - 1)}
        return own | cls.closing_fields(config) | cls.kernel_fields(config, "kernel")

    def validate(self) -> None:
        super().validate()
        self.check_stride_and_dilation()
        check_groups(self.groups, self.filters, "filters")

    def out_channels(self, channels: int) -> int:
        check_groups(self.groups, channels, "incoming channels")
        return self.filters

    def kernels(self, shape: Shape) -> Sequence[Weight]:
        kernel = per_axis(self.kernel, shape, "kernel")
        return [Weight("kernel", (*kernel, shape[-1] // self.groups, self.filters))]

    def convolve(self, shape: Shape, sliding: dict[str, Any], closing: dict[str, Any]) -> Sequence[Call]:
        options = given(filters=self.filters, **sliding, groups=unless(1, self.groups), **closing)
        return [Call(f"layers.Conv{len(shape) - 1}D", options | self.kernel_options("kernel"))]


@dataclass(frozen=True, kw_only=True)
class DepthwiseConv(Convolution):
    """Convolves each channel by itself. Keras has none in 3-D, so there it is a grouped `Conv3D`."""

    word = "dwconv"
    keras_classes = ("DepthwiseConv",)
    keras_name = "depthwise_conv{rank}d"
    examples = (
        "input 16x16x4; dwconv 3x3 same bn relu6 stride=2; dwconv 3 multiplier=2",
        "input 8x8x8x2; dwconv 3 multiplier=2",
    )

    multiplier: int = option(COUNT, "kernels for each incoming channel", 1, aliases=("depth_multiplier",))

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        cls.kernel_fields(config, "kernel")  # Keras 2 saves these options, but has no such weight.
        own = {"multiplier": config.get("depth_multiplier")}
        return own | cls.sliding_fields(config) | cls.kernel_fields(config, "depthwise")

    def validate(self) -> None:
        super().validate()
        if len(self.stride) == 2 and self.stride[0] != self.stride[1]:
            message = f"`{self.word}` cannot have the unequal stride {format_shape(self.stride)}"
            help = "TensorFlow builds it but fails to run it; use `conv` with `groups=channels`"
            raise Mistake("bad-value", message, help=help, argument="stride")

    def mapped_shape(self, shape: Shape) -> Shape:
        if len(shape) == 4:
            self.check_stride_and_dilation()
        return super().mapped_shape(shape)

    def out_channels(self, channels: int) -> int:
        return channels * self.multiplier

    def kernels(self, shape: Shape) -> Sequence[Weight]:
        kernel, channels = per_axis(self.kernel, shape, "kernel"), shape[-1]
        last = (1, channels * self.multiplier) if len(kernel) == 3 else (channels, self.multiplier)
        return [Weight("kernel", kernel + last)]

    def convolve(self, shape: Shape, sliding: dict[str, Any], closing: dict[str, Any]) -> Calls:
        if len(shape) == 4:
            return [self._grouped(shape[-1], sliding | closing)]
        options = given(**sliding, depth_multiplier=unless(1, self.multiplier), **closing)
        return [Call(f"layers.DepthwiseConv{len(shape) - 1}D", options | self.kernel_options("depthwise"))]

    def _grouped(self, channels: int, options: dict[str, Any]) -> Call:
        grouping = given(filters=channels * self.multiplier, groups=unless(1, channels))
        return Call("layers.Conv3D", grouping | options | self.kernel_options("kernel"))


@dataclass(frozen=True, kw_only=True)
class SeparableConv(DepthwiseConv):
    """A depthwise convolution, then a 1x1 one. Options for the kernel apply to both."""

    word = "sepconv"
    keras_classes = ("SeparableConv",)
    keras_name = "separable_conv{rank}d"
    leading = ("filters",)
    examples = ("input 16x16x4; sepconv 8 3x3 same relu multiplier=2", "input 8x8x8x2; sepconv 4 3 stride=2")

    filters: int = argument(COUNT, "outgoing channels")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        for key in ("initializer", "regularizer", "constraint"):
            first, second = (config.get(f"{kernel}_{key}") or {} for kernel in ("depthwise", "pointwise"))
            if any(first.get(part) != second.get(part) for part in ("class_name", "config")):
                raise config.error(f"pointwise_{key}", f"`sepconv` gives both kernels the same {key}")
        return super().from_keras(config, shape) | {"filters": config.get("filters")}

    def out_channels(self, channels: int) -> int:
        return self.filters

    def kernels(self, shape: Shape) -> Sequence[Weight]:
        depthwise = super().kernels(shape)[0].shape
        pointwise = (*[1] * (len(shape) - 1), shape[-1] * self.multiplier, self.filters)
        names = ("kernel", "kernel") if len(shape) == 4 else ("depthwise_kernel", "pointwise_kernel")
        return [Weight(names[0], depthwise), Weight(names[1], pointwise)]

    def convolve(self, shape: Shape, sliding: dict[str, Any], closing: dict[str, Any]) -> Calls:
        if len(shape) == 4:
            between = (*self.mapped_shape(shape)[:-1], shape[-1] * self.multiplier)
            pointwise = {"filters": self.filters, "kernel_size": (1, 1, 1), **closing}
            return [
                Stage(self._grouped(shape[-1], sliding | {"use_bias": False}), between),
                Call("layers.Conv3D", pointwise | self.kernel_options("kernel")),
            ]
        (depthwise,) = super().convolve(shape, sliding, closing)
        assert isinstance(depthwise, Call)
        options = {"filters": self.filters, **depthwise.options, **self.kernel_options("pointwise")}
        return [Call(f"layers.SeparableConv{len(shape) - 1}D", options)]


@dataclass(frozen=True, kw_only=True)
class TransposedConv(Convolution):
    """A transposed convolution, which spreads each position over a window. A stride enlarges the map."""

    word = "tconv"
    keras_classes = ("ConvTranspose",)
    keras_name = "conv{rank}d_transpose"
    leading = ("filters",)
    examples = (
        "input 4x4x8; tconv 4 2x2 relu stride=2; tconv 3 3x3 same bn relu stride=2; tconv 2 3x1",
        "input 4x4x2; tconv 2 4 bn relu stride=2 padding=1; tconv 2 3 stride=2 padding=1 output_padding=1",
        "input 20x4; tconv 2 5 same stride=4; tconv 2 2 stride=3",
        "input 3x3x3x2; tconv 4 2x2x2 stride=1x2x2",
    )

    filters: int = argument(COUNT, "outgoing channels")
    padding: str | Shape = argument(
        padding_type("valid", "same"),
        "`same` gives exactly the stride times each side; `padding=1` cuts 1 off",
        "valid",
    )
    output_padding: Shape = option(size(0, "a size"), "how much less `padding=N` cuts off the end", (0,))
    stride: Shape = option(SIZE, "how far apart the windows of neighbours lie", (1,), aliases=("strides",))

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        config.require("output_padding", None)
        config.require("groups", 1)
        return (
            {"filters": config.get("filters")}
            | cls.sliding_fields(config)
            | cls.kernel_fields(config, "kernel")
        )

    def validate(self) -> None:
        super().validate()
        if max(self.dilation) > 1:
            message = "TensorFlow cannot train a transposed convolution with a dilation on a CPU"
            raise Mistake("bad-value", message, help="use a dilated `conv` after it", argument="dilation")

    def out_channels(self, channels: int) -> int:
        return self.filters

    def _crop(self, shape: Shape) -> Crop | None:
        """What a `padding` in numbers takes from the whole output, as in PyTorch."""
        kernel, stride, _ = self.geometry(shape)
        extras = per_axis(self.output_padding, shape, "output_padding")
        if isinstance(self.padding, str) and not any(extras):
            return None
        margins = (
            (0,) * len(kernel) if isinstance(self.padding, str) else per_axis(self.padding, shape, "padding")
        )
        cuts = tuple(
            (margin, margin + max(s - k, 0) - extra)
            for margin, extra, k, s in zip(margins, extras, kernel, stride, strict=True)
        )
        if self.padding == "same" or min(after for _, after in cuts) < 0:
            message = "`output_padding` needs a `padding=N` that is at least as large"
            raise Mistake("bad-value", message, help="or write `same` for both", argument="output_padding")
        return Crop(amount=cuts) if any(map(any, cuts)) else None

    def mapped_shape(self, shape: Shape) -> Shape:
        crop, whole = self._crop(shape), self._whole_shape(shape)
        return crop.output_shape(whole) if crop else whole

    def _padding(self, shape: Shape) -> tuple[Pad | None, str]:
        return None, "same" if self.padding == "same" else "valid"

    def _whole_shape(self, shape: Shape) -> Shape:
        kernel, stride, _ = self.geometry(shape)
        overhangs = (
            0 if self.padding == "same" else max(k - s, 0) for k, s in zip(kernel, stride, strict=True)
        )
        return (*(n * s + more for n, s, more in zip(shape, stride, overhangs, strict=False)), self.filters)

    def window(self, shape: Shape) -> Window:
        kernel, stride, _ = self.geometry(shape)
        return Window([-(-k // s) for k, s in zip(kernel, stride, strict=True)], [1 / s for s in stride])

    def kernels(self, shape: Shape) -> Sequence[Weight]:
        return [Weight("kernel", (*per_axis(self.kernel, shape, "kernel"), self.filters, shape[-1]))]

    def macs(self, shape: Shape) -> int:
        return prod(shape[:-1]) * prod(self.kernels(shape)[0].shape)

    def convolve(self, shape: Shape, sliding: dict[str, Any], closing: dict[str, Any]) -> Calls:
        options = given(filters=self.filters, **sliding, **closing) | self.kernel_options("kernel")
        call, whole = Call(f"layers.Conv{len(shape) - 1}DTranspose", options), self._whole_shape(shape)
        return [Stage(call, whole), *crop.lower(whole)] if (crop := self._crop(shape)) else [call]
