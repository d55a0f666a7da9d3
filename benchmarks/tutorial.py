"""Whole processes beside the tutorial script: three-conv on CIFAR-10, 10 epochs of Adam at batch 32.

Targets: its accuracy in one epoch, 10x sooner; 83% in the same 10 epochs; 92% from `cifar10-fast.cnn` in no
more time; at most half its peak memory. LeNet-5 passes 98.97% on MNIST in 3 epochs.
Each round has its own seed. In it, all train on the same 45,000 images and validate on the same 5,000.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from loading import load_classes
from processes import CNNSPEC, HERE, SPECS, measure, print_heading, print_row

from cnnspec.data.info import survey

TUTORIAL = "tutorial script, 10 epochs"
# The command's own path, with a clock on it. Its first report of progress comes after some dozens of steps.
PHASES = """
import json, sys, time
from pathlib import Path
from cnnspec.training.request import Request
from cnnspec.api.train import start_run
from cnnspec.training.options import RunOptions
from cnnspec.training.reporter import Reporter
from cnnspec.runtime.process import take_process
take_process()
times = {}
class Clock(Reporter):
    def advanced(self, stats): times.setdefault("first_step_at", time.time())
    def epoch_ended(self, row, stats): times["trained_at"] = time.time()
request = Request.of(Path(sys.argv[1]), None, {"epochs": 1})
start_run(request, RunOptions(Path("phases")), Clock(), False, None)
print(json.dumps(times))
"""


def write_data(path, seed):
    dataset, arrays = load_classes(survey("cifar10"), (32, 32, 3), seed=seed), {}
    for key, split in (("train", dataset.train), ("val", dataset.validation), ("test", dataset.test)):
        arrays |= {f"x_{key}": split.take(np.arange(len(split))), f"y_{key}": split.targets}
    np.savez(path, **arrays)


def without_settings(name, folder):
    (path := folder / f"{name}.cnn").write_text((SPECS / f"{name}.cnn").read_text().partition("train {")[0])
    return path


def one_round(folder, seed):
    write_data(folder / "data.npz", seed)
    script = (
        HERE / "peers/keras_script.py",
        "cifar10-three-conv",
        "data.npz",
        10,
        "--whole",
        f"--seed={seed}",
    )
    three_conv, lenet = (without_settings(net, folder) for net in ("cifar10-three-conv", "mnist-lenet5"))
    ours = {
        "three-conv, recipe, 1 epoch": (three_conv, "--data", "cifar10", "--epochs", 1),
        "three-conv, recipe, 10 epochs": (three_conv, "--data", "cifar10", "--epochs", 10),
        "cifar10-fast.cnn": (SPECS / "cifar10-fast.cnn",),
        "LeNet-5 on MNIST, recipe, 3 epochs": (lenet, "--data", "mnist", "--epochs", 3),
    }
    runs = {TUTORIAL: measure(sys.executable, *script, folder=folder)}
    for label, words in ours.items():
        runs[label] = measure(*CNNSPEC, "train", *words, "--seed", seed, "--json", folder=folder)
    return runs


def show(label, runs, baseline):
    """Accuracies are means, and times medians."""
    validation = statistics.mean(run.result["history"][-1]["val_accuracy"] for run in runs)
    test = statistics.mean(run.result["test_accuracy"] for run in runs)
    seconds, peak = np.median([(run.seconds, run.peak_bytes) for run in runs], axis=0)
    sooner = "" if "MNIST" in label else f"{baseline / seconds:.2f}x"
    print_row(label, f"{validation:.2%}", f"{test:.2%}", f"{seconds:.1f}", sooner, f"{peak / 1e6:,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as name:
        rounds = [one_round(Path(name), seed) for seed in range(parser.parse_args().rounds)]
        ours = measure(sys.executable, "-c", PHASES, SPECS / "cifar10-three-conv.cnn", folder=name)
    scripts = [each[TUTORIAL] for each in rounds]
    print_heading("run", "validation", "test", "seconds", "sooner", "peak MB")
    for label in rounds[0]:
        show(label, [each[label] for each in rounds], statistics.median(run.seconds for run in scripts))
    curve = np.mean([[row["val_accuracy"] for row in run.result["history"]] for run in scripts], axis=0)
    print("\ntutorial's validation accuracy by epoch:", *(f"{share:.1%}" for share in curve), "\n")
    print_heading("seconds", "to the first step", "from the last epoch to the end")
    for label, run in (("tutorial script", scripts[-1]), ("cnnspec, with its report", ours)):
        before = run.result["first_step_at"] - run.started_at
        print_row(label, f"{before:.1f}", f"{run.started_at + run.seconds - run.result['trained_at']:.1f}")


if __name__ == "__main__":
    main()
