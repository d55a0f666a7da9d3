"""Training on a folder of photo-sized JPEGs, beside the usual Keras scripts.

Every time is a whole process. The JPEGs are generated: 640x480, with the detail and file size of photos.
"""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from processes import CNNSPEC, alternating, measure, print_heading, print_row

WIDTH, HEIGHT, CLASSES, EPOCHS = 640, 480, 4, 5

SPEC = """
input {side}x{side}x3
conv 16 3x3 relu; pool max 2
conv 32 3x3 relu; pool max 2
conv 64 3x3 relu; pool max 2
dense 64 relu
dense classes softmax
train {{ optimizer adam; batch 32 }}
"""

TRAIN_SCRIPT = """
import json, sys
import keras, tensorflow as tf
from keras import layers
folder, side, epochs, cached = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "True"
train, validation = keras.utils.image_dataset_from_directory(
    f"{folder}/train", validation_split=0.1, subset="both", seed=0, image_size=(side, side), batch_size=32
)
test = keras.utils.image_dataset_from_directory(f"{folder}/test", image_size=(side, side), batch_size=32)
stack = [keras.Input((side, side, 3)), layers.Rescaling(1 / 255)]
for filters in (16, 32, 64):
    stack += [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D(2)]
stack += [layers.Flatten(), layers.Dense(64, activation="relu")]
model = keras.Sequential([*stack, layers.Dense(len(train.class_names), activation="softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
if cached:
    train, validation = train.cache().prefetch(tf.data.AUTOTUNE), validation.cache()
model.fit(train, validation_data=validation, epochs=epochs, verbose=0)
model.save("script.keras")
print(json.dumps({"test_accuracy": model.evaluate(test, verbose=0)[1]}))
"""


def write_photos(folder, count):
    """A disc whose colour is the class, on a blotchy, grainy ground. A tenth are the test split."""
    grain = np.random.default_rng(0).integers(0, 256, (2 * HEIGHT, 2 * WIDTH, 3), np.uint8)
    grain = Image.fromarray(grain[: 2 * HEIGHT // 3, : 2 * WIDTH // 3]).resize((2 * WIDTH, 2 * HEIGHT))

    def write(number):
        random, label = np.random.default_rng(number), number % CLASSES
        ground = Image.fromarray(random.integers(40, 216, (6, 8, 3), np.uint8))
        photo = ground.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
        x, y = random.integers(100, HEIGHT - 100, 2).tolist()
        ImageDraw.Draw(photo).circle((x, y), 90, ("red", "lime", "blue", "white")[label])
        photo = Image.blend(photo, grain.crop((x, y, x + WIDTH, y + HEIGHT)), 0.2)
        path = folder / ("test" if number // CLASSES % 10 == 0 else "train") / str(label) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.save(path, quality=90)
        return path.stat().st_size

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(write, range(count))) / count


def train(work, data, epochs, cold=True):
    shutil.rmtree(work / "run", ignore_errors=True)
    if cold:
        shutil.rmtree(work / "cache", ignore_errors=True)
    options = ("--data", data, "--epochs", epochs, "--out", "run", "--json")
    return measure(*CNNSPEC, "train", "net.cnn", *options, folder=work)


def print_times(runs, last_heading, last_cell):
    print_heading("", "seconds", "times cnnspec's", "peak MB", last_heading)
    ours = next(iter(runs.values()))
    for name, run in runs.items():
        ratio, megabytes = f"{run.seconds / ours.seconds:.2f}", f"{run.peak_bytes / 1e6:,.0f}"
        print_row(name, f"{run.seconds:.1f}", ratio, megabytes, last_cell(run))
    print()


def compare_training(work, options):
    script = partial(measure, sys.executable, "-c", TRAIN_SCRIPT, "photos", options.side, EPOCHS, folder=work)
    contenders = {
        "cnnspec train, empty cache": partial(train, work, "photos", EPOCHS),
        "cnnspec train, second run": partial(train, work, "photos", EPOCHS, cold=False),
        "image_dataset_from_directory": partial(script, False),
        "the same with .cache()": partial(script, True),
    }
    runs = alternating(contenders, options.rounds)
    print_times(runs, "test accuracy", lambda run: f"{run.result['test_accuracy']:.1%}")


def compare_sizes(work, options):
    write_photos(work / "fewer", options.count // 10)
    print_heading("images", "seconds for one epoch, empty cache", "peak MB")
    for data, count in (("fewer", options.count // 10), ("photos", options.count)):
        run = train(work, data, 1)
        print_row(f"{count:,}", f"{run.seconds:.1f}", f"{run.peak_bytes / 1e6:,.0f}")


def main():
    parts = {"train": compare_training, "scale": compare_sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="how many JPEGs")
    parser.add_argument("--side", type=int, default=64, help="the side of the network's input")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["CNNSPEC_CACHE"] = str(work / "cache")
        (work / "net.cnn").write_text(SPEC.format(side=options.side))
        size = write_photos(work / "photos", options.count)
        print(f"{options.count:,} JPEGs, {WIDTH}x{HEIGHT}, {size / 1e3:.0f} kB; side {options.side}\n")
        for name in options.only:
            parts[name](work, options)


if __name__ == "__main__":
    main()
