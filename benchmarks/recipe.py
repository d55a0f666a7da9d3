"""The default recipe beside plain Adam for the same epochs, over varied nets and data.

Target: never worse beyond noise, and never diverging. Scores are on validation data; test data is not used.
"""

import argparse

import numpy as np
from loading import load_classes
from processes import print_heading, print_row

import cnnspec
from cnnspec.data.info import survey

SMALL = "conv 16 3 relu; pool max 2; conv 32 3 relu; pool max 2; dense 64 relu; dense classes softmax"
NORMED = "for w in 16, 32, 48 { conv w 3 same bn relu; pool max 2 }; dense classes softmax"
TINY = "conv 4 3 relu; pool max 4; dense classes softmax"
DEEP = "conv 16 3 relu stride=2; pool max 2; repeat 10 { conv 16 3 same relu }; dense classes softmax"
MLP = "flatten; dense 128 relu; dropout 0.2; dense 64 relu; dense classes"
RESIDUAL = """conv 16 3 same bn relu stride=2; pool max 2
repeat 2 { residual relu { conv 24 3 same bn relu; conv 24 3 same bn } }; pool global avg; dense classes"""
SEPARABLE = (
    "conv 16 3 relu stride=2; sepconv 32 3 relu; sepconv 48 3 relu stride=2; pool global avg; dense classes"
)
TANH = "conv 6 5 tanh; pool avg 2; conv 16 5 tanh; pool avg 2; dense 84 tanh; dense classes softmax"
ROWS = "input 28x28; conv 32 5 relu; pool max 2; conv 32 3 relu; dense classes softmax"
BINARY = "conv 16 3 relu; pool max 2; conv 16 3 relu; pool max 2; dense 1 sigmoid"
VALIDATION = 2000

# Net, data, training samples, epochs.
PAIRS = {
    "small, CIFAR-10": (SMALL, "cifar10", 300, 30),
    "small, Fashion": (SMALL, "fashion_mnist", 3000, 10),
    "small, two-digit numbers": (SMALL, "numbers", 5000, 4),
    "batch norm, CIFAR-10": (NORMED, "cifar10", 5000, 4),
    "batch norm, MNIST": (NORMED, "mnist", 300, 30),
    "tiny, MNIST": (TINY, "mnist", 60_000, 1),
    "12 layers, Fashion": (DEEP, "fashion_mnist", 5000, 4),
    "MLP, Fashion": (MLP, "fashion_mnist", 60_000, 2),
    "MLP, CIFAR-10": (MLP, "cifar10", 1000, 20),
    "residual, CIFAR-10": (RESIDUAL, "cifar10", 5000, 4),
    "separable, Fashion": (SEPARABLE, "fashion_mnist", 5000, 4),
    "tanh, MNIST": (TANH, "mnist", 1000, 20),
    "1-D, MNIST rows": (ROWS, "mnist", 10_000, 4),
    "sigmoid, cats and dogs": (BINARY, "pets", 2000, 10),
}


def arrays(name, samples):
    found = survey({"numbers": "mnist", "pets": "cifar10"}.get(name, name))
    train = load_classes(found, found.shape, validation=0).train
    x, y = train.take(np.arange(len(train))), train.targets
    if name == "numbers":
        x, y = np.concatenate([x[0::2], x[1::2]], axis=2), 10 * y[0::2] + y[1::2]
    if name == "pets":
        x, y = x[(y == 3) | (y == 5)], y[(y == 3) | (y == 5)]
    end = min(samples, len(x) - VALIDATION)
    # Given as the test split, the validation part is scored once, at the end, with the saved model.
    return (x[:end], y[:end]), (x[-VALIDATION:], y[-VALIDATION:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="the pairs whose name has this text")
    arguments = parser.parse_args()
    print_heading("net and data", "classes", "samples", "epochs", "Adam", "recipe", "gain")
    for name, (spec, source, samples, epochs) in PAIRS.items():
        if arguments.only not in name:
            continue
        data = arrays(source, samples)
        if spec == ROWS:
            data = tuple((x[..., 0], y) for x, y in data)
        adam, recipe = (
            100
            * np.array(
                [
                    cnnspec.train(
                        spec, data, epochs=epochs, seed=seed, validation=0, optimizer=optimizer
                    ).test_accuracy
                    for seed in range(arguments.seeds)
                ]
            )
            for optimizer in ("adam", None)
        )
        scores = (f"{part.mean():.1f} ± {part.std():.1f}" for part in (adam, recipe))
        labels = data[0][1]
        print_row(
            name, len(set(labels)), f"{len(labels):,}", epochs, *scores, f"{recipe.mean() - adam.mean():+.1f}"
        )


if __name__ == "__main__":
    main()
