"""Images a second for the same net, optimizer and batch: cnnspec beside plain Keras and the tuned peers.

Targets: 2x plain Keras on three-conv, 3x on LeNet-5, 2.5x as the geometric mean;
2x the best tuned peer as the geometric mean of all nets, and at least 1.3x on each.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from loading import load_classes
from peers.nets import NETS, REFERENCE
from processes import CNNSPEC, HERE, SPECS, measure, print_heading, print_row

import cnnspec
from cnnspec.data.info import survey


def matrix_product_peak():
    """In operations a second."""
    matrix, times = np.ones((2048, 2048), np.float32), []
    for _ in range(10):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times)


def write_data(net, path):
    found = survey(net.data)
    train = load_classes(found, net.shape if len(net.shape) == 3 else found.shape, validation=0).train
    x, y = train.take(np.arange(net.samples)).reshape(-1, *net.shape), train.targets[: net.samples]
    y = x[..., 1] // 26 if net.draws_masks else np.arange(len(y)) % 10 if net.timm else y
    # A test sample that is also trained on would be left out, and shorten our epoch.
    unseen = np.random.default_rng(0).integers(0, 256, (10, *net.shape)).astype(x.dtype)
    np.savez(path, x_train=x, y_train=y, x_test=unseen, y_test=y[:10])


def write_spec(name, path):
    net = NETS[name]
    if name in REFERENCE:
        # Early stopping would need validation data, which no peer spends time on here.
        text = (SPECS / f"{name}.cnn").read_text().partition("train {")[0]
    else:
        text = (
            "input "
            f"{'x'.join(map(str, net.shape))}\n{net.spec}\n{'conv 10 1' if net.draws_masks else 'dense 10'}\n"
        )
    path.write_text(f"{text}\ntrain {{ optimizer adam; batch {net.batch}; validation 0; epochs 2 }}\n")
    return cnnspec.load(path)


def compare(name, folder, torch_python, rounds):
    data, spec = folder / "data.npz", folder / "net.cnn"
    write_data(NETS[name], data)
    network = write_spec(name, spec)
    if NETS[name].timm:
        saving = "import cnnspec; cnnspec.compile(cnnspec.load('net.cnn')).save('net.keras')"
        subprocess.run([sys.executable, "-c", saving], cwd=folder, check=True)
    keras_script = (sys.executable, HERE / "peers/keras_script.py", name, data, 1)
    peers = [
        keras_script,
        (*keras_script, "--tuned"),
        (torch_python, HERE / "peers/torch_script.py", name, data),
    ]
    times = []
    for _ in range(rounds):
        results = [measure(*command, folder=folder).result for command in peers]
        assert {result["params"] for result in results} == {network.total_params}, "the nets differ"
        ours = measure(*CNNSPEC, "train", spec, "--data", data, "--json", folder=folder).result["history"][-1]
        times.append([result["seconds"] for result in (*results, ours)])
    return network, NETS[name].samples / np.median(times, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=list(NETS), metavar="NET", help=", ".join(NETS))
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    peak = matrix_product_peak()
    print(f"float32 matrix product: {peak / 1e9:.0f} GFLOP/s\n")
    contenders = ("plain Keras", "tuned Keras", "PyTorch", "cnnspec")
    print_heading("net", *contenders, "vs plain", "vs best", "of peak", "vs best at peak")
    ratios, to_best = {}, []
    for name in arguments.nets:
        with tempfile.TemporaryDirectory() as folder:
            network, speeds = compare(name, Path(folder), arguments.torch_python, arguments.rounds)
        *peers, ours = speeds
        ratios[name] = ours / peers[0]
        to_best.append(ours / max(peers))
        # Three products a layer, less the gradient of the input, which nobody computes.
        first = next(layer.macs for layer in network.layers if layer.macs)
        share = ours * 2 * (3 * network.macs - first) / peak
        figures = (
            f"{ratios[name]:.2f}x",
            f"{ours / max(peers):.2f}x",
            f"{share:.0%}",
            f"{to_best[-1] / share:.1f}x",
        )
        print_row(name, *(f"{speed:,.{int(speed < 100)}f}" for speed in speeds), *figures)
    print(f"\nagainst the best peer, geometric mean: {statistics.geometric_mean(to_best):.2f}x")
    print(f"against plain Keras, geometric mean: {statistics.geometric_mean(ratios.values()):.2f}x")


if __name__ == "__main__":
    main()
