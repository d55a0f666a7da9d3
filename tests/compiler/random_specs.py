"""Random specs over the whole language, each with a twin written straight in Keras.

The twin shares no code with cnnspec: it runs eagerly on a sample, and notes each layer's shape and weights.
Many specs are wrong on purpose, and then Keras raises.
"""

import random
from dataclasses import dataclass, field

import numpy as np

from cnnspec.layers.activations import FUNCTIONS
from cnnspec.runtime.framework import keras

layers, ops = keras.layers, keras.ops


class Stricter(Exception):
    """One of the rules that docs/diagnostics.md lists as stricter than Keras."""


@dataclass
class Twin:
    x: object
    step: np.ndarray
    rows: list = field(default_factory=list)
    styles: list = field(default_factory=list)
    width: int = 3

    @property
    def rank(self):
        return len(self.x.shape) - 2

    def sized(self, name):
        if not self.rank:
            raise ValueError(f"Keras has no {name} for vectors")
        return getattr(layers, f"{name}{self.rank}D")

    def row(self, *calls, stride=1):
        """Applies Keras layers or functions, which together are one row of the summary."""
        for call in calls:
            self.x = call(self.x)
        if 0 in self.x.shape:
            raise Stricter("an empty map")
        self.step = self.step * stride if len(self.step) == self.rank else np.ones(self.rank)
        self.rows.append((tuple(self.x.shape[1:]), [w for c in calls for w in getattr(c, "weights", ())]))

    def fork(self):
        return self.x, self.step

    def resume(self, fork):
        self.x, self.step = fork

    def join(self, layer, forks):
        self.step = max(forks, key=lambda fork: np.prod(fork[0].shape[1:-1]) + len(fork[0].shape))[1]
        self.row(lambda _: layer([x for x, _ in forks]))


def activation(name, slope=None):
    def checked(x):
        if name in ("softmax", "log_softmax", "sparsemax") and x.shape[-1] == 1:
            raise Stricter("softmax over one unit")
        return ops.threshold(x, 1.0, 0.0) if name == "threshold" else keras.activations.get(name)(x)

    if slope is not None:
        return layers.LeakyReLU(slope)
    return layers.PReLU() if name == "prelu" else checked


def resized(x, sides, how):
    """Axis by axis, with the axis moved to the front of a picture that is one pixel wide."""
    for axis, side in enumerate(sides, 1):
        moved = np.moveaxis(np.asarray(x), axis, 1)
        picture = ops.image.resize(moved.reshape(1, moved.shape[1], 1, -1), (side, 1), interpolation=how)
        x = np.moveaxis(np.asarray(picture).reshape(1, side, *moved.shape[2:]), 1, axis)
    return ops.convert_to_tensor(x)


def each_axis(size, rank):
    if not rank or (isinstance(size, tuple) and len(size) != rank):
        raise ValueError("the size has another rank")
    return size if isinstance(size, tuple) else (size,) * rank


def written(size):
    return "x".join(map(str, size)) if isinstance(size, tuple) else str(size)


class Generator:
    """Each method gives a statement's text, and a function that does the same to a Twin."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rank = self.pick(0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3)
        self.shape = (*(self.random.randint(3, 9) for _ in range(self.rank)), self.pick(1, 2, 4, 4))
        self.blocks = []
        self.names = 0

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, share):
        return self.random.random() < share

    def size(self, *sides):
        rank = self.pick(1, 2, 3) if self.chance(0.03) else self.rank
        return (
            tuple(self.pick(*sides) for _ in range(rank))
            if rank > 1 and self.chance(0.4)
            else self.pick(*sides)
        )

    def count(self):
        return self.pick(
            *[(str(n), lambda twin, n=n: n) for n in (1, 2, 2, 4, 4)],
            ("width", lambda twin: twin.width),
            ("(2 * width - 2)", lambda twin: 2 * twin.width - 2),
            ("(max(width, 3) // 2)", lambda twin: max(twin.width, 3) // 2),
        )

    def ending(self):
        """The words that close a convolution or dense layer: its bias, and what follows it."""
        bn, bias = self.chance(0.2), self.pick(None, None, None, True, False)
        act = self.pick(None, "relu", "relu", self.pick(*FUNCTIONS))
        slope = 0.1 if act == "leaky_relu" and self.chance(0.5) else None
        extra = self.pick(
            "", "", "", "init=he_normal", "l2=1e-4", "activity_l1=.01", "constraint=max_norm(3)"
        )
        words = [bn and "bn", act, slope, bias is not None and f"bias={bias}", extra]
        use_bias = not bn if bias is None else bias

        def tail(twin, kind):
            twin.styles.append((kind, bn, use_bias))
            return [*([layers.BatchNormalization()] * bn), *([activation(act, slope)] if act else [])]

        return " ".join(str(word) for word in words if word), use_bias, tail

    def convolution(self):
        if self.chance(0.1):
            return self.transposed()
        word = self.pick("conv", "conv", "conv", "conv", "sepconv", "dwconv")
        (count, filters), kernel = self.count(), self.size(1, 2, 3, 3, 4)
        padding = self.pick("valid", "same", "same", "same", "full")
        stride = self.size(1, 2, 2, 3) if self.chance(0.25) else 1
        dilation = self.size(1, 2, 2) if self.chance(0.15) else 1
        extra = self.pick(2, 2, 2, 3, 0) if self.chance(0.1) else 1
        ending, use_bias, tail = self.ending()
        options = {
            "stride": stride,
            "dilation": dilation,
            "groups" if word == "conv" else "multiplier": extra,
        }
        options = " ".join(f"{key}={written(value)}" for key, value in options.items() if value != 1)

        def run(twin):
            calls, channels = [], twin.x.shape[-1]
            if padding == "full":
                pairs = zip(each_axis(kernel, twin.rank), each_axis(dilation, twin.rank), strict=True)
                calls.append(lambda x: ops.pad(x, [(0, 0), *((d * (k - 1),) * 2 for k, d in pairs), (0, 0)]))
            shared = {"kernel_size": kernel, "strides": stride, "dilation_rate": dilation}
            shared["padding"] = "same" if padding == "same" else "valid"
            if word == "conv":
                calls.append(twin.sized("Conv")(filters(twin), groups=extra, use_bias=use_bias, **shared))
            elif twin.rank == 3:
                bias = use_bias and word == "dwconv"
                calls.append(layers.Conv3D(channels * extra, groups=channels, use_bias=bias, **shared))
                calls += [layers.Conv3D(filters(twin), 1, use_bias=use_bias)] if word == "sepconv" else []
            elif twin.rank == 2 and len(set(each_axis(stride, 2))) > 1:
                raise Stricter("unequal depthwise strides")
            elif word == "dwconv":
                calls.append(twin.sized("DepthwiseConv")(depth_multiplier=extra, use_bias=use_bias, **shared))
            else:
                kind = twin.sized("SeparableConv")
                calls.append(kind(filters(twin), depth_multiplier=extra, use_bias=use_bias, **shared))
            twin.row(*calls, *tail(twin, "conv"), stride=np.array(stride))

        return f"{word} {count * (word != 'dwconv')} {written(kernel)} {padding} {options} {ending}", run

    def transposed(self):
        (count, filters), kernel, stride = self.count(), self.size(1, 2, 2, 3, 4), self.size(1, 2, 2, 3)
        padding, (ending, use_bias, tail) = self.pick("valid", "same"), self.ending()

        def run(twin):
            kind = getattr(layers, f"Conv{twin.rank or 1}DTranspose")
            call = kind(filters(twin), kernel, strides=stride, padding=padding, use_bias=use_bias)
            twin.row(call, *tail(twin, "conv"), stride=1 / np.array(stride))

        return f"tconv {count} {written(kernel)} {padding} stride={written(stride)} {ending}", run

    def dense(self):
        (count, units), (ending, use_bias, tail) = self.count(), self.ending()

        def run(twin):
            if twin.rank:
                twin.row(layers.Flatten())
            twin.row(layers.Dense(units(twin), use_bias=use_bias), *tail(twin, "dense"))

        return f"dense {count} {ending}", run

    def pool(self):
        mode, size, padding = self.pick("max", "avg", "min"), self.size(2, 2, 3), self.pick("valid", "same")
        stride, whole, keep = self.pick(None, None, 1, self.size(1, 2)), self.chance(0.15), self.chance(0.5)

        def run(twin):
            name = "AveragePooling" if mode == "avg" else "MaxPooling"
            pool = (
                twin.sized(f"Global{name}")(keepdims=keep)
                if whole
                else twin.sized(name)(size, stride, padding)
            )
            step = np.array(twin.x.shape[1:-1] if whole else stride or size)
            twin.row((lambda x: -pool(-x)) if mode == "min" else pool, stride=step)

        if whole:
            return f"pool global {mode} {'keepdims' * keep}", run
        return f"pool {mode} {written(size)} {padding} {f'stride={written(stride)}' if stride else ''}", run

    def border(self):
        word, before, after = self.pick("pad", "crop"), self.size(0, 1, 1, 2), self.size(0, 1, 3)
        after = before if self.chance(0.5) and self.rank > 1 and isinstance(before, int) else after

        def run(twin):
            sides = tuple(zip(each_axis(before, twin.rank), each_axis(after, twin.rank), strict=True))
            kind = twin.sized("ZeroPadding" if word == "pad" else "Cropping")
            twin.row(kind(sides[0] if twin.rank == 1 else sides))

        plain = before == after and isinstance(before, int)
        return f"{word} {before}" if plain else f"{word} before={written(before)} after={written(after)}", run

    def resize(self):
        word, size, how = (
            self.pick("resize", "upsample"),
            self.size(1, 2, 3),
            self.pick("nearest", "bilinear"),
        )

        def run(twin):
            old = np.array(twin.x.shape[1:-1])
            new = np.array(each_axis(size, twin.rank)) * (old if word == "upsample" else 1)
            twin.row(lambda x: resized(x, new.tolist(), how), stride=old / new)

        return f"{word} {written(size)} {how}", run

    def reshape(self):
        target = self.pick((-1,), (-1, 2), (2, -1, 1), (-1, 1, 1, 2), (4, 2), self.shape)

        def run(twin):
            moved = tuple(twin.x.shape[1:-1])
            twin.row(layers.Reshape(target))
            if moved != tuple(twin.x.shape[1:-1]):
                twin.step = np.ones(twin.rank)

        return f"reshape {written(target)}", run

    def simple(self):
        name, groups, rate = self.pick(*FUNCTIONS), self.pick(1, 2, 3), self.pick(0.2, 0.2, 0.5, 0.5, 0, 1.5)
        scale = self.chance(0.7)

        def batch_norm(twin):
            twin.styles.append(("norm", True, None))
            return layers.BatchNormalization(scale=scale, momentum=0.9)

        def by_channel(twin):
            if twin.x.shape[-1] == 1:
                raise Stricter("more factors than channels")
            return layers.Rescaling([2, 0.5, 1, 3], 1)

        text, make = self.pick(
            *[(name, lambda twin: activation(name))] * 3,
            ("flatten", lambda twin: layers.Flatten()),
            (f"dropout {rate}", lambda twin: layers.Dropout(rate)),
            ("dropout .1 spatial", lambda twin: twin.sized("SpatialDropout")(0.1)),
            (f"batchnorm scale={scale} momentum=0.9", batch_norm),
            (f"layernorm center={scale}", lambda twin: layers.LayerNormalization(center=scale)),
            (f"groupnorm {groups}", lambda twin: layers.GroupNormalization(groups)),
            ("rescale 1/4 offset=-1", lambda twin: layers.Rescaling(0.25, -1)),
            ("rescale (2, .5, 1, 3) offset=1", by_channel),
            ("dropout .1 samples", lambda twin: layers.Dropout(0.1, (None, *[1] * (twin.rank + 1)))),
            ("normalize", lambda twin: layers.Normalization()),
            ("relu max=0.5", lambda twin: layers.ReLU(0.5)),
        )
        return text, lambda twin: twin.row(make(twin))

    def loop(self, depth):
        text, body = self.body(depth)
        if self.chance(0.5):
            times = self.pick(1, 2, 2)
            return f"repeat {times} {{ {text} }}", lambda twin: [body(twin) for _ in range(times)]
        return f"for width in 2, 4 {{ {text} }}", lambda twin: [with_width(twin, n, body) for n in (2, 4)]

    def block(self, depth):
        (text, body), (count, width) = self.body(depth), self.pick(self.count(), ("", lambda twin: 2))
        name = f"part{len(self.blocks)}"
        self.blocks.append(f"block {name}(width=2) {{ {text} }}")
        return f"{name} {self.pick('', 'width=') if count else ''}{count}", lambda twin: with_width(
            twin, width(twin), body
        )

    def residual(self, depth):
        (text, body), act = self.body(depth), self.pick("", "relu")

        def run(twin):
            start, first_style = twin.fork(), len(twin.styles)
            body(twin)
            end = twin.fork()
            twin.resume(start)
            if start[0].shape != end[0].shape:
                project(twin, end, twin.styles[first_style:])
            twin.join(layers.Add(), [end, twin.fork()])
            if act:
                twin.row(activation(act))

        return f"residual {act} {{ {text} }}", run

    def join(self, depth):
        word, (first_text, first), (second_text, second) = (
            self.pick("add", "multiply", "concat", "concat"),
            self.body(depth),
            self.pick(self.body(depth), ("", lambda twin: None)),
        )
        named = self.chance(0.5)
        kind = {"add": layers.Add, "multiply": layers.Multiply, "concat": layers.Concatenate}[word]

        def run(twin):
            start = twin.fork()
            first(twin)
            side = twin.fork()
            twin.resume(start)
            second(twin)
            twin.join(kind(), [twin.fork(), side] if named else [side, twin.fork()])

        if not named:
            return f"{word} {{ branch {{ {first_text} }}; branch {{ {second_text} }} }}", run
        self.names += 1
        start, side = f"start{self.names}", f"side{self.names}"
        return f"as {start}; {first_text}; as {side}; from {start}; {second_text}; {word} {side}", run

    def statement(self, depth):
        if depth < 2 and self.chance(0.3 - 0.15 * depth):
            return self.pick(self.loop, self.block, self.residual, self.join)(depth + 1)
        if not self.rank and self.chance(0.85):
            return self.pick(self.dense, self.dense, self.simple)()
        spatial = [self.convolution] * 7 + [self.pool] * 3 + [self.border, self.resize]
        return self.pick(*spatial, *[self.simple] * 4, self.pick(self.dense, self.reshape))()

    def body(self, depth):
        parts = [self.statement(depth) for _ in range(self.pick(1, 1, 2) if depth else self.pick(1, 2, 2, 3))]
        if not depth and self.chance(0.2):
            parts.append(self.dense())
        return ("; " if depth else "\n").join(text for text, _ in parts), lambda twin: [
            run(twin) for _, run in parts
        ]


def with_width(twin, width, body):
    outer, twin.width = twin.width, width
    body(twin)
    twin.width = outer


def project(twin, end, styles):
    """The 1x1 convolution, or dense layer, that the language's reference describes."""
    target, step = end
    if len(target.shape) != len(twin.x.shape):
        raise Stricter("a residual that no projection fits")
    bn, use_bias, normed = False, True, False
    for kind, has_bn, has_bias in reversed(styles):
        normed |= kind == "norm"
        if kind == "conv" or (kind == "dense" and not twin.rank):
            bn, use_bias = has_bn or normed, has_bias
            break
    stride = tuple(max(1, round(ratio)) for ratio in step / twin.step)
    if twin.rank:
        layer = twin.sized("Conv")(target.shape[-1], 1, strides=stride, use_bias=use_bias)
    else:
        layer = layers.Dense(target.shape[-1], use_bias=use_bias)
    twin.styles.append(("conv" if twin.rank else "dense", bn, use_bias))
    twin.row(layer, *[layers.BatchNormalization()] * bn, stride=np.array(stride))
    if twin.x.shape != target.shape:
        raise Stricter("a residual that no projection fits")


def random_spec(seed):
    """The spec's text, its input shape, and the function that runs its twin."""
    generator = Generator(seed)
    text, run = generator.body(0)
    lines = [f"input {written(generator.shape)}", "let width = 3", *generator.blocks, text]
    return "\n".join(lines), generator.shape, run
