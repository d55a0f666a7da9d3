"""How long each command and each library call takes, on a small case and on a large one.

The small case is `specs/digits.cnn` on its own data. The large one is a frozen MobileNetV3 on a folder of
photos with `train/` and `test/`. A command is a whole process. A call is the second in one process, and
every step finds the caches that the steps before it filled.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from processes import CNNSPEC, SPECS, print_heading, print_row

LARGE = "input 224x224x3\nbackbone mobilenetv3_large frozen\ndense 5 softmax\n"
# A command's words, and the call that does the same. `out` is a path that is free each time.
STEPS = {
    "check": ("check net.cnn", "load('net.cnn')"),
    "fmt": ("fmt net.cnn", None),
    "check with data": ("check net.cnn --data {data}", "check(Path('net.cnn'), data=data)"),
    "init": ("init --data {data} -o out.cnn", "init(data)"),
    "train": ("train net.cnn --data {data} --out run", "train(Path('net.cnn'), data, out=out, seed=1)"),
    "evaluate": ("evaluate run --data {data}", "evaluate('run', data)"),
    "predict one": ("predict run one.png", "predict('run', 'one.png')"),
    "explain one": ("explain run one.png -o out", "explain('run', 'one.png', out=out)"),
    "compare": ("compare run call1", "compare(['run', 'call1'])"),
    "export Python": ("export run -o out.py", "export('run', out + '.py')"),
    "export ONNX": ("export run -o out.onnx", "export('run', out + '.onnx')"),
    "export int8": ("export run --int8 -o int8.onnx", "export('run', out + '.onnx', int8=True)"),
    "export LiteRT": ("export run -o out.tflite", "export('run', out + '.tflite')"),
    "import": ("import run/model.keras -o imported.cnn", "from_keras('run/model.keras')"),
}
CALLING = """
import sys, time
from pathlib import Path
from cnnspec import *
data, call, prefix = sys.argv[1:]
for out in (prefix + "0", prefix + "1"):
    started = time.perf_counter()
    eval(call)
print(time.perf_counter() - started)
"""


def run(*command, folder):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - started, done.stdout


def time_step(name, folder, data):
    words, call = STEPS[name]
    seconds = run(*CNNSPEC, *(word.format(data=data) for word in words.split()), folder=folder)[0]
    if not call:
        return f"{seconds:.2f}", ""
    prefix = "call" if name == "train" else name
    inside = float(run(sys.executable, "-c", CALLING, data, call, prefix, folder=folder)[1].split()[-1])
    return f"{seconds:.2f}", f"{inside:.3f}" if inside < 0.1 else f"{inside:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="five classes, such as the flowers")
    photos = parser.parse_args().photos.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CNNSPEC_CACHE"] = f"{scratch}/cache"
        (small := Path(scratch, "small")).mkdir(), (large := Path(scratch, "large")).mkdir()
        shutil.copy(SPECS / "digits.cnn", small / "net.cnn")
        Image.fromarray(np.eye(8, dtype=np.uint8) * 16).save(small / "one.png")
        (large / "net.cnn").write_text(LARGE)
        Image.open(min(photos.glob("test/*/*"))).save(large / "one.png")
        print_heading("seconds", "small: command", "call", "large: command", "call")
        for name in STEPS:
            print_row(name, *time_step(name, small, "digits"), *time_step(name, large, str(photos)))


if __name__ == "__main__":
    main()
