"""`export --int8` on three nets that are trained on a folder of photos: size, time and test accuracy."""

import argparse
import tempfile
from pathlib import Path

from processes import print_heading, print_row

import cnnspec

SPECS = {
    "from scratch": "input 64x64x3; for n in 32, 64, 128 { conv n 3 bn relu; pool max 2 }; dense classes",
    "resnet18": "backbone resnet18 frozen; dense classes softmax",
    "mobilenetv3_large": "backbone mobilenetv3_large frozen; dense classes softmax",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with `train` and `test`")
    data = parser.parse_args().folder
    print_heading("net", "MB", "in int8", "ms", "in int8", "test accuracy", "in int8", "layers")
    with tempfile.TemporaryDirectory() as work:
        for name, spec in SPECS.items():
            run = cnnspec.train(spec, data, epochs=None if "backbone" in spec else 10)
            done = cnnspec.export(run, Path(work, "small.onnx"), int8=True)
            both = done.comparison.float32, done.comparison.int8
            print_row(
                name,
                *(f"{each.size / 1e6:.2f}" for each in both),
                *(f"{each.seconds * 1000:.2f}" for each in both),
                *(
                    f"{score:.1%}"
                    for score in (run.test_accuracy, cnnspec.evaluate(done.path, data).accuracy)
                ),
                done.notes[-1].partition(" Calibrated")[0],
            )


if __name__ == "__main__":
    main()
