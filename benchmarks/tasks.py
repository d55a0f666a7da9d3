"""Masks, tags and numbers with no spec, beside the peers. Whole processes, from empty caches.

FOLDER holds `camvid`, `steel` and `houses`. The numbers are the angles by which photos of houses were turned.
"""

import argparse
import csv
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from processes import CNNSPEC, HERE, SPECS, measure, print_heading, print_row


def write_tables(folder, heading, rows, test_share=0.3):
    """Both contenders get the same split."""
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    cut = round(test_share * len(rows))
    for split, own in (("test", rows[:cut]), ("train", rows[cut:])):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", heading), *own])
    return folder


def tags(photos, work):
    shutil.copytree(photos / "steel/images", work / "steel/images")
    return write_tables(work / "steel", "tags", list(csv.reader((photos / "steel/tags.csv").open()))[1:])


def angles(photos, work):
    (work / "angles/images").mkdir(parents=True)
    rows, generator = [], np.random.default_rng(0)
    for number, path in enumerate(sorted(photos.glob("houses/images/*.jpg"))[:1000]):
        image, angle = Image.open(path).convert("RGB"), round(generator.uniform(-45, 45), 1)
        # No corner of the turned photo may show, or it would give the angle away.
        half, centre = min(image.size) / 2**1.5, np.array(image.size) / 2
        turned = image.rotate(angle, Image.Resampling.BICUBIC).crop((*(centre - half), *(centre + half)))
        turned.resize((224, 224)).save(work / f"angles/images/{number}.jpg", quality=90)
        rows.append((f"images/{number}.jpg", angle))
    return write_tables(work / "angles", "angle", rows)


def cases(photos, work):
    """The data, the measure, the peer's command, and our contenders."""
    ignoring = ("--ignore", 11)
    ours = {"no spec": ignoring, "unet-backbone.cnn": (SPECS / "unet-backbone.cnn", *ignoring)}
    return {
        "camvid": lambda: (photos / "camvid", "test_miou", ("smp_script.py", 11), ours),
        "steel": lambda: (tags(photos, work), "test_f1", ("fastai_table.py", "multilabel"), {"no spec": ()}),
        "angles": lambda: (
            angles(photos, work),
            "test_r2",
            ("fastai_table.py", "regression"),
            {"no spec": ()},
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--peer-python", default=sys.executable, help="one with fastai and smp")
    parser.add_argument("--only", nargs="+", default=["camvid", "steel", "angles"])
    options = parser.parse_args()
    print_heading("set", "contender", "measure", "score", "seconds", "sooner")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for name in options.only:
            data, key, (script, argument), contenders = cases(options.folder, work)[name]()
            peer = measure(options.peer_python, HERE / "peers" / script, data, argument, folder=work)
            print_row(
                name, script.partition("_")[0], key, f"{peer.result[key]:.3f}", f"{peer.seconds:.0f}", ""
            )
            for contender, words in contenders.items():
                os.environ["CNNSPEC_CACHE"] = tempfile.mkdtemp(dir=work)
                run = measure(*CNNSPEC, "train", *words, "--data", data, "--json", folder=work)
                times = f"{run.seconds:.0f}", f"{peer.seconds / run.seconds:.1f}x"
                print_row(name, contender, key, f"{run.result[key]:.3f}", *times)


if __name__ == "__main__":
    main()
