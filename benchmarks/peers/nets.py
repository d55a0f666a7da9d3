"""The benchmarks' networks as plain data, from which each peer builds its own.

The six reference nets are compared with their files in `specs/`. The others were not used for tuning.
"""

from typing import NamedTuple


class Net(NamedTuple):
    data: str
    shape: tuple[int, ...]
    batch: int
    samples: int
    """In the timed epoch: enough for some seconds of the plain script."""
    layers: list[tuple]
    spec: str = ""
    timm: str = ""
    """For a backbone, its name in timm. Keras gets the plain model that the spec compiles to."""
    draws_masks: bool = False


def conv(filters, size=3, padding="valid", stride=1, bn=False, relu=True):
    return ("conv", filters, size, padding, stride, bn, relu)


def normed(filters, size=3, stride=1, relu=True):
    return conv(filters, size, "same", stride, True, relu)


def dense(*widths):
    return [("dense", width) for width in widths]


POOL, FLATTEN, AVERAGE, CIFAR = ("pool",), ("flatten",), ("average",), (32, 32, 3)

REFERENCE = {
    "cifar10-three-conv": Net(
        "cifar10", CIFAR, 32, 12_800, [conv(32), POOL, conv(64), POOL, conv(128), FLATTEN, *dense(128)]
    ),
    "mnist-lenet5": Net(
        "mnist", (32, 32, 1), 512, 30_720, [conv(6, 5), POOL, conv(16, 5), POOL, FLATTEN, *dense(120, 84)]
    ),
    "cifar10-two-conv": Net(
        "cifar10", CIFAR, 32, 12_800, [conv(32), POOL, conv(64), POOL, FLATTEN, *dense(64)]
    ),
    "cifar10-deep-head": Net(
        "cifar10",
        CIFAR,
        32,
        12_800,
        [conv(32), POOL, conv(48), POOL, conv(48), POOL, FLATTEN, *dense(100, 100, 100)],
    ),
    "mnist-wide": Net(
        "mnist",
        (28, 28, 1),
        128,
        5120,
        [conv(32, 5, "same"), POOL, conv(64, 5, "same"), POOL, FLATTEN, *dense(1024), ("dropout", 0.2)],
    ),
    "mnist-mlp": Net("mnist", (784,), 100, 60_000, dense(500, 500, 500)),
}

UNTUNED = {
    "batch-norm": Net(
        "cifar10",
        CIFAR,
        64,
        2560,
        [normed(24), normed(24), POOL, normed(48), normed(48), POOL, normed(96), AVERAGE],
        "for w in 24, 48 { repeat 2 { conv w 3 same bn relu }; pool max 2 }\n"
        "conv 96 3 same bn relu; pool global avg",
    ),
    "residual": Net(
        "cifar10",
        CIFAR,
        64,
        2560,
        [
            normed(16),
            ("residual", [normed(16), normed(16, relu=False)]),
            normed(48, stride=2),
            ("residual", [normed(48), normed(48, relu=False)]),
            AVERAGE,
        ],
        "block unit { residual relu { conv channels 3 same bn relu; conv channels 3 same bn } }\n"
        "conv 16 3 same bn relu; unit; conv 48 3 same bn relu stride=2; unit; pool global avg",
    ),
    "depthwise": Net(
        "cifar10",
        CIFAR,
        64,
        5120,
        [normed(32, stride=2), ("depthwise", 1), normed(64, 1), ("depthwise", 2), normed(128, 1), AVERAGE],
        "conv 32 3 same bn relu stride=2; dwconv 3 same bn relu; conv 64 1 same bn relu\n"
        "dwconv 3 same bn relu stride=2; conv 128 1 same bn relu; pool global avg",
    ),
    "1-d": Net(
        "cifar10",
        (1024, 3),
        32,
        3200,
        [conv(32, 7), POOL, conv(48, 5), POOL, conv(64), AVERAGE],
        "conv 32 7 relu; pool max 2; conv 48 5 relu; pool max 2; conv 64 3 relu; pool global avg",
    ),
    "128x128": Net(
        "cifar10",
        (128, 128, 3),
        32,
        1024,
        [conv(16), POOL, conv(32), POOL, conv(64), POOL, FLATTEN, *dense(64)],
        "for w in 16, 32, 64 { conv w 3 relu; pool max 2 }; dense 64 relu",
    ),
}


def backbone(name, timm, batch, samples):
    return Net("cifar10", (224, 224, 3), batch, samples, [], f"backbone {name} weights=none", timm)


def level(width, *inner):
    """Of a U-Net: `inner` works at half the size, and is joined with what came before it."""
    return [normed(width), normed(width), *([("skip", inner), normed(width), normed(width)] if inner else [])]


LARGE = {
    "mobilenetv3": backbone("mobilenetv3_large", "mobilenetv3_large_100", 32, 192),
    "resnet18": backbone("resnet18", "resnet18", 32, 96),
    "convnext": backbone("convnext_tiny", "convnext_tiny", 8, 24),
    "u-net": Net(
        "cifar10",
        (128, 128, 3),
        8,
        96,
        level(16, *level(32, *level(64))),
        "block two(w) { repeat 2 { conv w 3 same bn relu } }\n"
        "two 16 as full; pool max 2; two 32 as half; pool max 2; two 64\n"
        "upsample 2; concat half; two 32; upsample 2; concat full; two 16",
        draws_masks=True,
    ),
}

NETS = REFERENCE | UNTUNED | LARGE
