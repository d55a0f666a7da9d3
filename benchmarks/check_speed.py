"""How soon `cnnspec check` answers, beside building the same network in Keras for its summary.

Run: python benchmarks/check_speed.py
Exits with 1 if a target is missed.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cnnspec

SPECS = Path(__file__).parent.parent / "specs"
KERAS_SUMMARY = """
import keras
from keras import layers

keras.Sequential([
    keras.Input((32, 32, 3)),
    layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D(2),
    layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(2),
    layers.Conv2D(128, 3, activation="relu"), layers.Flatten(),
    layers.Dense(128, activation="relu"), layers.Dense(10),
]).summary()
"""
TEN_LAYERS = """
conv 32 3x3 relu
pool max 2
conv 64 3x3 relu
pool max 2
conv 128 3x3 relu
flatten
dropout 0.2
dense 128 relu
dropout 0.2
dense 10 softmax
"""
# Runs a command as its only child, so that the children's peak memory is that command's.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""
RUNAWAYS = {
    "repeat": "repeat 1000000000 { conv 8 3 same relu }",
    "nested repeats": "repeat 9999 { repeat 9999 { conv 8 3 same bn relu } }",
    "empty loops": "repeat 9999 { repeat 9999 { repeat 9999 { } } }",
    "doubling blocks": "block b0 { conv 8 3 same bn relu }\n"
    + "".join(f"block b{n + 1} {{ b{n}; b{n} }}\n" for n in range(40))
    + "b40",
    "recursive block": "block a { b }; block b { a }; a",
    "circular use": 'use "spec.cnn"',
    "huge number": "dense (9 ** 9 ** 9 ** 9)",
    "huge file": "relu\n" * 1_000_000,
}


def seconds(command: list[str], status: int = 0) -> float:
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True)
    elapsed = time.perf_counter() - start
    if finished.returncode != status:
        sys.exit(finished.stderr.decode())
    return elapsed


def check_command(spec: Path) -> list[str]:
    return [str(Path(sys.executable).with_name("cnnspec")), "check", str(spec)]


def report(name: str, figure: str, target: str, met: bool) -> bool:
    print(f"{name:32} {figure:44} {target}{'' if met else '  MISSED'}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    compileall.compile_dir(Path(cnnspec.__file__).parent, quiet=1)

    ours, theirs = [], []
    for _ in range(rounds):
        theirs.append(seconds([sys.executable, "-c", KERAS_SUMMARY]))
        ours += [seconds(check_command(SPECS / "cifar10-three-conv.cnn")) for _ in range(3)]
    our, their = statistics.median(ours), statistics.median(theirs)
    figure = f"{our * 1e3:.0f} ms; Keras {their:.2f} s; {their / our:.1f}x"
    met = [report("three-conv, whole process", figure, "20x", their / our >= 20)]

    call = statistics.median(timeit.repeat(lambda: cnnspec.parse(TEN_LAYERS), number=100, repeat=9)) / 100
    met.append(report("ten layers, library call", f"{call * 1e3:.2f} ms", "about 1 ms", call < 1.5e-3))

    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.cnn")
        for layers in (1000, 2000, 4000, 8000):
            spec.write_text("conv 8 3x3 same relu\n" * layers)
            took = statistics.median(seconds(check_command(spec)) for _ in range(3))
            limit = layers / 2000
            met.append(
                report(f"{layers:,} lines, whole process", f"{took:.2f} s", f"{limit} s", took < limit)
            )
        for name, text in RUNAWAYS.items():
            spec.write_text(text)
            took = seconds(check_command(spec), status=1)
            peak = float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *check_command(spec)]))
            figure = f"{took:.2f} s, {peak:.0f} MB"
            met.append(report(f"refusing: {name}", figure, "1 s, 200 MB", took < 1 and peak < 200))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
