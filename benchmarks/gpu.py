"""The GPU path: its losses beside the CPU's, and its speed beside `model.fit` and PyTorch's CUDA graphs.

Needs JAX and Keras but not TensorFlow. PyTorch is compared if it and timm are installed, and
`cifar10-94.cnn` is trained if CIFAR-10 is in CNNSPEC_DATA.

Targets: three-conv at 10x `model.fit` and 2x PyTorch, and 94% on CIFAR-10 in under 5 s of training.
"""

import argparse
import os
import statistics
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from peers.nets import NETS
from processes import CNNSPEC, HERE, SPECS, measure, print_heading, print_row

import cnnspec
from cnnspec.data.readers.named import data_folder

THREE_CONV = "cifar10-three-conv"
CHECKED = """conv 16 3 same bn relu; pool max 2; residual relu { dwconv 3 same bn; conv 16 1 }
pool max 2; dense 32 relu; dense classes softmax; augment { flip; shift 2; cutout 4 }"""
# A GPU multiplies float32 in TF32, which keeps three digits.
TOLERANCE = 0.01
CIFAR10 = data_folder() / "cifar10.npz"


def patterns(samples, side=32):
    """Learnable pictures: each class is a pattern under noise."""
    generator = np.random.default_rng(0)
    labels = generator.integers(10, size=samples + 100)
    pictures = generator.integers(200, size=(len(labels), side, side, 3), dtype=np.uint8)
    pictures += generator.integers(56, size=(10, side, side, 3), dtype=np.uint8)[labels]
    return {
        "x_train": pictures[100:],
        "y_train": labels[100:],
        "x_test": pictures[:100],
        "y_test": labels[:100],
    }


def train(spec, data, folder, *flags, device=()):
    return measure(*device, *CNNSPEC, "train", spec, "--data", data, "--json", *flags, folder=folder)


def check_losses(folder, optimizers):
    np.savez(data := folder / "few.npz", **patterns(300))
    (spec := folder / "checked.cnn").write_text(CHECKED)
    print_heading("optimizer", "last loss", "on the CPU", "largest difference")
    for optimizer in optimizers:
        flags = ("--optimizer", optimizer, "--epochs", 2, "--batch", 64)
        runs = (train(spec, data, folder, *flags, device=on) for on in ((), ("env", "JAX_PLATFORMS=cpu")))
        ours, cpu = (np.array([(r["loss"], r["val_loss"]) for r in run.result["history"]]) for run in runs)
        difference = np.abs(ours / cpu - 1).max()
        print_row(f"`{optimizer}`", f"{ours[-1, 0]:.5f}", f"{cpu[-1, 0]:.5f}", f"{difference:.2%}")
        if not difference < TOLERANCE:
            sys.exit("the losses differ")


def epoch_seconds(spec, data, **settings):
    """The median of three, after the epoch that compiles."""
    run = cnnspec.train(spec, data, epochs=4, validation=0, group="none", **settings)
    return statistics.median(row["seconds"] for row in run.history[1:])


def compare(name, spec, data, rounds, peers, **settings):
    times = [
        [measure(sys.executable, *words, folder=data.parent).result["seconds"] for words in peers.values()]
        + [epoch_seconds(spec, data, **settings)]
        for _ in range(rounds)
    ]
    medians = np.median(times, axis=0)
    print()
    print_heading(name, "seconds an epoch", "times cnnspec's")
    for contender, seconds in zip([*peers, "cnnspec"], medians, strict=True):
        print_row(contender, f"{seconds:.3f}", f"{seconds / medians[-1]:.2f}")


def torch_peer(name, data, *flags):
    script = HERE / "peers/torch_script.py"
    return {"PyTorch, CUDA graph": (script, name, data, "--cuda", *flags)} if find_spec("timm") else {}


def compare_fine_tuning(folder, name, samples):
    """Every layer trains, at 224 px and in bfloat16. Fresh weights take as long, and need no download."""
    net = NETS[name]
    np.savez(data := folder / "photos.npz", **patterns(samples, 224))
    settings = {"optimizer": "adam", "batch": net.batch, "precision": "mixed"}
    compare(name, f"{net.spec}; dense 10", data, 1, torch_peer(name, data, "--mixed"), **settings)


def compare_precisions(data, cases):
    print_heading("net", "batch", "multiply-adds a step", "float32", "mixed", "gain")
    for name, batch in cases:
        spec = SPECS / f"{name}.cnn"
        plain, mixed = (epoch_seconds(spec, data, batch=batch, precision=p) for p in ("float32", "mixed"))
        macs = f"{cnnspec.load(spec).macs * batch:.1e}"
        print_row(name, batch, macs, f"{plain:.3f}", f"{mixed:.3f}", f"{plain / mixed:.2f}x")


def train_cifar10(folder, seeds):
    print_heading("cifar10-94, seed", "validation", "test", "first epoch", "later epochs", "whole process")
    for seed in range(seeds):
        run = train(SPECS / "cifar10-94.cnn", "cifar10", folder, "--seed", seed, "--validation", 0.1)
        first, *later = run.result["history"]
        accuracies = (f"{share:.2%}" for share in (later[-1]["val_accuracy"], run.result["test_accuracy"]))
        times = (first["seconds"], sum(row["seconds"] for row in later), run.seconds)
        print_row(seed, *accuracies, *(f"{seconds:.1f} s" for seconds in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only show that it runs, as on a CPU")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    small = arguments.small
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # The contenders share the GPU, and no earlier run's compiled steps may help.
        os.environ.update(KERAS_BACKEND="jax", XLA_PYTHON_CLIENT_PREALLOCATE="false", XDG_CACHE_HOME=scratch)
        os.environ["CNNSPEC_DATA"] = str(CIFAR10.parent)
        check_losses(folder, ["sgd lr=0.05"] + ["muon lr=0.005 steps=6"] * (not small))
        np.savez(data := folder / "many.npz", **patterns(128 if small else 50_000))
        peers = {"`model.fit`": (HERE / "peers/keras_script.py", THREE_CONV, data, 2)}
        peers |= {} if small else torch_peer(THREE_CONV, data)
        compare("three-conv", SPECS / f"{THREE_CONV}.cnn", data, 1 if small else arguments.rounds, peers)
        if not small:
            compare_fine_tuning(folder, "resnet18", 3200)
        print()
        more = [(THREE_CONV, 128), (THREE_CONV, 1024), ("cifar10-fast", 128)]
        compare_precisions(data, [(THREE_CONV, 32), *more * (not small)])
        if not small and CIFAR10.exists():
            print()
            train_cifar10(folder, arguments.rounds)


if __name__ == "__main__":
    main()
