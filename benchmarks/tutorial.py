"""Whole processes beside the tutorial script: three-conv on CIFAR-10, 10 epochs of Adam at batch 32.

Targets: its accuracy in one epoch, 10x sooner; 83% in the same 10 epochs; 90% from `cifar10-fast.cnn` in no
more time; at most half its peak memory. LeNet-5 passes 98.97% on MNIST in 3 epochs.
All train on the same 45,000 images, and validate on the same 5,000.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from loading import load_classes
from processes import CNNSPEC, HERE, SPECS, measure, print_heading, print_row

from cnnspec.data.info import survey

# The command's own path, with a clock on it. Its first report of progress comes after some dozens of steps.
PHASES = """
import json, sys, time
from pathlib import Path
from cnnspec.training.request import Request
from cnnspec.api.train import start_run
from cnnspec.training.options import RunOptions
from cnnspec.training.reporter import Reporter
times = {}
class Clock(Reporter):
    def advanced(self, stats): times.setdefault("first_step_at", time.time())
    def epoch_ended(self, row, stats): times["trained_at"] = time.time()
start_run(Request.of(Path(sys.argv[1]), None, {"epochs": 1}), RunOptions(Path("phases")), Clock())
print(json.dumps(times))
"""


def write_data(path):
    dataset, arrays = load_classes(survey("cifar10"), (32, 32, 3)), {}
    for key, split in (("train", dataset.train), ("val", dataset.validation), ("test", dataset.test)):
        arrays |= {f"x_{key}": split.take(np.arange(len(split))), f"y_{key}": split.targets}
    np.savez(path, **arrays)


def without_settings(name, folder):
    (path := folder / f"{name}.cnn").write_text((SPECS / f"{name}.cnn").read_text().partition("train {")[0])
    return path


def show(label, run, validation, baseline):
    sooner = f"{baseline.seconds / run.seconds:.2f}x" if baseline else ""
    accuracies = (f"{validation:.2%}", f"{run.result['test_accuracy']:.2%}")
    print_row(label, *accuracies, f"{run.seconds:.1f}", sooner, f"{run.peak_bytes / 1e6:,.0f}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder / "data.npz")
        print_heading("run", "validation", "test", "seconds", "sooner", "peak MB")
        script = (HERE / "peers/keras_script.py", "cifar10-three-conv", "data.npz", 10, "--whole")
        tutorial = measure(sys.executable, *script, folder=folder)
        show("tutorial script, 10 epochs", tutorial, tutorial.result["val_accuracy"][-1], tutorial)
        three_conv, lenet = (without_settings(net, folder) for net in ("cifar10-three-conv", "mnist-lenet5"))
        runs = {
            "three-conv, recipe, 1 epoch": (three_conv, "--data", "cifar10", "--epochs", 1),
            "three-conv, recipe, 10 epochs": (three_conv, "--data", "cifar10", "--epochs", 10),
            "cifar10-fast.cnn": (SPECS / "cifar10-fast.cnn",),
            "LeNet-5 on MNIST, recipe, 3 epochs": (lenet, "--data", "mnist", "--epochs", 3),
        }
        for label, words in runs.items():
            run = measure(*CNNSPEC, "train", *words, "--json", folder=folder)
            show(label, run, run.result["history"][-1]["val_accuracy"], None if lenet in words else tutorial)
        print(
            "\ntutorial's validation accuracy by epoch:",
            *(f"{a:.1%}" for a in tutorial.result["val_accuracy"]),
        )
        ours = measure(sys.executable, "-c", PHASES, SPECS / "cifar10-three-conv.cnn", folder=folder)
        print()
        print_heading("seconds", "to the first step", "from the last epoch to the end")
        for label, run in (("tutorial script", tutorial), ("cnnspec, with its report", ours)):
            before = run.result["first_step_at"] - run.started_at
            print_row(
                label, f"{before:.1f}", f"{run.started_at + run.seconds - run.result['trained_at']:.1f}"
            )


if __name__ == "__main__":
    main()
