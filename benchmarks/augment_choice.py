"""The augmentation that the recipe chooses for real and generated sets, and what choosing costs.

Targets: no change that alters a class, both changes for photos, and under half a CPU second on one thread.
"""

import argparse
import os
import sys
import time

from processes import HERE, print_heading, print_row

# Idle BLAS threads would count as CPU time. The generated sets are the tests'.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(HERE.parent))

import numpy as np

from cnnspec.training.recipe.invariance import safe_augment
from tests.training.picture_sets import HARMFUL, clouds, split_of


def report(name, train, harmful=""):
    started = time.process_time()
    chosen = safe_augment(train, round(min(train.shape[:2]) / 16))
    seconds = time.process_time() - started
    changes = [change for change in ("flip", "shift") if getattr(chosen, change)]
    verdict = "HARMFUL: " if set(changes) & set(harmful.split()) else ""
    print_row(name, f"{len(train):,}", harmful, verdict + (" ".join(changes) or "none"), f"{seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="folders of photos, each tried at 64 and 128 pixels")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    print_heading("set", "samples", "would alter the class", "chosen", "CPU seconds")
    for name in ("cifar10", "mnist", "fashion_mnist"):
        train = split_of(name)
        for count in (len(train), 5000, 1000):
            report(name, train.subset(random.permutation(len(train))[:count]))
    for folder in options.folders:
        for side in (64, 128):
            report(f"{folder}, {side} px", split_of(folder, (side, side, 3)))
    for name, (maker, harmful) in HARMFUL.items():
        report(name, split_of(maker(random, clouds(random))), harmful)


if __name__ == "__main__":
    main()
