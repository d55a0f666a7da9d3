"""Small folders of photos, beside fastai's `fine_tune(3)`. Whole processes, with the weights on the disk.

Each folder has `train` and `test`. The first seed starts from empty caches; the others are second runs.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from processes import CNNSPEC, HERE, measure, print_heading, print_row

SPECS = {
    "no spec": None,
    "mobilenetv3_large frozen": "backbone mobilenetv3_large frozen; dense classes softmax",
    "mobilenetv3_large tune=1": "backbone mobilenetv3_large tune=1; dense classes softmax",
}


def ours(spec, folder, seeds, work):
    shutil.rmtree(work / "cache", ignore_errors=True)
    (work / "net.cnn").write_text(spec or "")
    for seed in range(seeds):
        shutil.rmtree(work / "run", ignore_errors=True)
        options = ("--data", folder, "--seed", seed, "--out", "run", "--json")
        yield measure(*CNNSPEC, "train", *["net.cnn"] * bool(spec), *options, folder=work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--fastai-python", default=sys.executable, help="a Python that has fastai and timm")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=SPECS, default=list(SPECS))
    options = parser.parse_args()
    print_heading("set", "contender", "test accuracy", "seconds", "of fastai's", "second run", "of fastai's")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        os.environ["CNNSPEC_CACHE"] = str(work / "cache")
        for folder in options.folders:
            peer = measure(options.fastai_python, HERE / "peers/fastai_script.py", folder, 0, folder=work)
            print_row(
                folder.name, "fastai", f"{peer.result['test_accuracy']:.1%}", f"{peer.seconds:.0f}", *[""] * 3
            )
            for name in options.only:
                runs = list(ours(SPECS[name], folder, options.seeds, work))
                scores = ", ".join(f"{run.result['test_accuracy']:.1%}" for run in runs)
                times = [
                    (f"{run.seconds:.1f}", f"{run.seconds / peer.seconds:.1%}") for run in (runs[0], runs[-1])
                ]
                print_row(folder.name, name, scores, *times[0], *times[1])


if __name__ == "__main__":
    main()
