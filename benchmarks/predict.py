"""Prediction: one picture and a folder as whole processes, and one picture in the library.

The JPEGs are those of `photos.py`. The models are trained for one epoch, since only time is measured.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from photos import SPEC, write_photos
from PIL import Image
from processes import CNNSPEC, HERE, SPECS, alternating, measure, print_heading, print_row

import cnnspec

NETS = {
    "small": SPEC.format(side=64),
    "mobilenet_v3_large": "backbone mobilenetv3_large frozen; dense classes softmax",
    "mobilenet_v2": (SPECS / "mobilenet-v2.cnn").read_text().replace("dense 1000", "dense classes"),
}


def contenders(net, place, options):
    ours = (*CNNSPEC, "predict", net, place, "--json")
    keras = (sys.executable, HERE / "peers/predict_keras.py", f"{net}/model.keras", place)
    return ours, keras, (options.torch_python, HERE / "peers/predict_torch.py", net, place)


def medians(commands, rounds, work):
    runs = alternating({command: partial(measure, *command, folder=work) for command in commands}, rounds)
    return [run.seconds for run in runs.values()]


def one_picture(work, options):
    print_heading("one picture", "cnnspec, s", "Keras, s", "ratio")
    for net in NETS:
        ours, keras = medians(contenders(net, next(work.rglob("*.jpg")), options)[:2], 3, work)
        print_row(net, f"{ours:.2f}", f"{keras:.2f}", f"{keras / ours:.1f}")


def folder(work, options):
    print_heading("net", "photos", "cnnspec, s", "Keras, s", "PyTorch, s", "ratio to the faster")
    for net, place in product(NETS, [work / "photos", *options.also]):
        ours, *peers = medians(contenders(net, place, options), options.rounds, work)
        print_row(
            net, place.name, *(f"{seconds:.1f}" for seconds in (ours, *peers)), f"{min(peers) / ours:.2f}"
        )


def memory(work, options):
    print_heading("peak MB", "a tenth of the photos", "all")
    for net in NETS:
        runs = [
            measure(*contenders(net, place, options)[0], folder=work) for place in ("photos/test", "photos")
        ]
        print_row(net, *(f"{run.peak_bytes / 1e6:.0f}" for run in runs))


def milliseconds(calls, threads):
    """The median of each call. They take turns, so that the machine's drift falls on all alike."""

    def timed(call):
        time.sleep(0.1)  # The bare runtime's threads keep spinning for a while.
        for _ in range(10):
            started = time.perf_counter()
            call()
            yield 1000 * (time.perf_counter() - started)

    with ThreadPoolExecutor(threads) as pool:
        rounds = [
            [[t for own in pool.map(list, map(timed, [call] * threads)) for t in own] for call in calls]
            for _ in range(20)
        ]
    return np.median(rounds, axis=(0, 2))


def library(work, options):
    print_heading("library", "given", "threads", "cnnspec, ms", "bare runtime, ms", "difference")
    path = next(work.rglob("*.jpg"))
    for net in NETS:
        model, bare = cnnspec.open_model(work / net), onnxruntime.InferenceSession(work / net / "model.onnx")
        sides = bare.get_inputs()[0].shape[1:3]

        def read(sides=sides):
            return np.asarray(Image.open(path).resize(sides, Image.Resampling.BILINEAR))

        array = read()
        for name, given, pixels in (("array", array, lambda array=array: array), ("file", path, read)):
            calls = (
                lambda model=model, given=given: cnnspec.predict(model, given),
                lambda bare=bare, pixels=pixels: bare.run(None, {"input": pixels()[None].astype("float32")}),
            )
            for threads in (1, 2):
                ours, theirs = milliseconds(calls, threads)
                print_row(net, name, threads, f"{ours:.2f}", f"{theirs:.2f}", f"{ours - theirs:.2f}")


def main():
    parts = {"one": one_picture, "folder": folder, "memory": memory, "library": library}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3000, help="how many JPEGs")
    parser.add_argument("--also", nargs="+", type=Path, default=[], help="more folders of JPEGs")
    parser.add_argument("--rounds", type=int, default=1, help="over the folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torchvision")
    parser.add_argument("--work", type=Path, help="a folder that keeps the photos and models between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        os.environ["CNNSPEC_CACHE"] = str(work / "cache")
        if not (work / "photos").exists():
            write_photos(work / "photos", options.count)
            write_photos(work / "few", 80)
        for net, spec in NETS.items():
            if not (work / net).exists():
                (work / "net.cnn").write_text(spec)
                train = ("train", "net.cnn", "--data", "few", "--epochs", 1, "--out", net, "--json")
                measure(*CNNSPEC, *train, folder=work)
        for name in options.only:
            parts[name](work, options)
            print()


if __name__ == "__main__":
    main()
