"""How soon `cnnspec sweep` finds a good variant of a 12-variant grid, beside 12 `cnnspec train` commands.

Run: python benchmarks/sweep.py   (about five minutes on two cores; needs Fashion-MNIST)
Times are of whole processes. Exits with 1 if a target is missed.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
from itertools import product
from math import sqrt
from pathlib import Path

import cnnspec

SPEC = """
let width = 8
let act = relu
let kind = max

conv width 5x5 act stride=2
pool kind 2
conv (2 * width) 3x3 act
dense classes softmax
"""
GRID = {"width": ["4", "8", "12"], "act": ["relu", "elu"], "kind": ["max", "avg"]}
TARGET = 3


def timed(folder: str, *words: str) -> tuple[float, dict]:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "cnnspec", *words, "--json"], cwd=folder, capture_output=True
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started, json.loads(done.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", default="10")
    parser.add_argument(
        "--quick", action="store_true", help="time only 3 of the 12 runs, and scale: an estimate"
    )
    arguments = parser.parse_args()
    compileall.compile_dir(Path(cnnspec.__file__).parent, quiet=1)
    common = ["net.cnn", "--data", "fashion_mnist", "--epochs", arguments.epochs]
    every = list(product(*GRID.values()))
    chosen = every[::5] if arguments.quick else every

    separate, accuracies = 0.0, {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.cnn").write_text(SPEC)
        # The sweep goes first, so any cold cache counts against it.
        swept, sweep = timed(folder, "sweep", *common, *(f"--set={n}={','.join(v)}" for n, v in GRID.items()))
        outcomes = {tuple(each["values"].values()): each for each in sweep["variants"]}
        for values in chosen:
            took, run = timed(folder, "train", *common, *map("--set={}={}".format, GRID, values))
            separate += took * len(every) / len(chosen)
            accuracies[values] = run["history"][run["kept_epoch"] - 1]["val_accuracy"]
            in_sweep = f"{len(outcomes[values]['history'])} epochs, {outcomes[values]['val_accuracy']:.2%}"
            print(f"{' '.join(values):14} {took:5.1f} s  val {accuracies[values]:.2%}   swept: {in_sweep}")

    found, best = sweep["variants"][0]["val_accuracy"], max(accuracies.values())
    # One standard error of the difference between two accuracies.
    noise = sqrt(2 * best * (1 - best) / run["samples"]["validation"])
    ratio, estimate = separate / swept, " (estimated)" if arguments.quick else ""
    print(f"sweep {swept:.1f} s; 12 runs {separate:.1f} s{estimate}; {ratio:.2f}x (target {TARGET}x)")
    print(f"winner {sweep['winner']}: val {found:.2%}; best run {best:.2%}; noise {noise:.2%}")
    return 0 if ratio >= TARGET and found >= best - noise else 1


if __name__ == "__main__":
    sys.exit(main())
