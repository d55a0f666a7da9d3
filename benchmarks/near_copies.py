"""The search for near-copies: what it finds, what it joins wrongly, and how long it takes.

It needs cifar10, mnist and fashion_mnist in CNNSPEC_DATA. Each --photos folder adds a set of pictures.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from cnnspec.data.readers.named import data_folder, read_named
from cnnspec.data.similarity.marks import marks, recognised
from cnnspec.data.similarity.near_copies import connected, near_copies
from cnnspec.data.similarity.thumbnails import thumbnails


def resaved(picture, random, quality=None):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality or int(random.integers(50, 96)))
    return Image.open(file)


def resized(picture, random):
    factor = random.uniform(0.75 if picture.width < 64 else 0.3, 2)
    size = [round(side * factor) for side in picture.size]
    return picture.resize(size, random.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS]))


def turned(picture, random):
    way = int(random.integers(8))
    return picture.transpose(way) if way < 7 else picture


def lit(picture, random):
    picture = ImageEnhance.Brightness(picture).enhance(random.uniform(0.7, 1.3))
    return ImageEnhance.Contrast(picture).enhance(random.uniform(0.7, 1.3))


def noisy(picture, random):
    values = np.asarray(picture)
    return Image.fromarray((values + random.normal(0, 10, values.shape)).clip(0, 255).astype("uint8"))


def cropped(picture, random):
    size = np.array(picture.size) * random.uniform(0.8, 1)
    corner = (picture.size - size) * random.random(2)
    return picture.resize(picture.size, Image.BILINEAR, (*corner, *(corner + size)))


def moved(picture, random, degrees=0, shift=0, zoom=0, border="constant"):
    size, margin = np.array(picture.size), max(picture.size) // 2
    values = np.asarray(picture)
    padded = Image.fromarray(np.pad(values, [(margin, margin)] * 2 + [(0, 0)] * (values.ndim - 2), border))
    angle = np.radians(random.uniform(-degrees, degrees))
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear *= random.uniform(1 - zoom, 1 + zoom, 2)
    offset = margin + size / 2 - linear @ size / 2 + size * random.uniform(-shift, shift, 2)
    return padded.transform(
        picture.size, Image.AFFINE, np.c_[linear, offset].ravel().tolist(), Image.BILINEAR
    )


def like_roboflow(picture, random):
    return resaved(lit(moved(cropped(turned(picture, random), random), random, 15), random), random, 75)


def like_keras(picture, random):
    picture = moved(picture, random, 20, 0.1, 0.1, "edge")
    return picture.transpose(Image.FLIP_LEFT_RIGHT) if random.random() < 0.5 else picture


KINDS = {
    "JPEG 50 to 95": resaved,
    "resized": resized,
    "grey or not": lambda picture, random: picture.convert(random.choice(["L", "RGB"])),
    "mirrored, turned": turned,
    "brightness, contrast ±30%": lit,
    "noise of 10 levels": noisy,
    "blur to 3% of the width": lambda picture, random: picture.filter(
        ImageFilter.GaussianBlur(random.uniform(0, picture.width / 32))
    ),
    "shift ±12%, black border": lambda picture, random: moved(picture, random, shift=0.125),
    "crop to 80%": cropped,
    "zoom ±20%": lambda picture, random: moved(picture, random, zoom=0.2, border="reflect"),
    "rotation ±20°, black border": lambda picture, random: moved(picture, random, 20),
    "rotation ±20°, mirrored border": lambda picture, random: moved(picture, random, 20, border="reflect"),
    "turn, crop, ±15°, light, JPEG": like_roboflow,
    "mirror, ±20°, shift and zoom ±10%": like_keras,
}


def named(name, split):
    with np.load(data_folder() / f"{name}.npz") as arrays:
        return arrays[f"x_{split}"]


def photos(folder):
    pictures = [Image.open(path).convert("RGB") for path in sorted(Path(folder).rglob("*.jpg"))]
    for picture in pictures:
        picture.thumbnail((128, 128))
    return [np.asarray(picture) for picture in pictures]


def of_pictures(pictures):
    return np.concatenate([thumbnails(np.atleast_3d(picture)[None]) for picture in pictures])


def copies(originals, kind, each):
    """Thumbnails of `each` copies of every picture, without the picture itself."""
    random = np.random.default_rng(0)
    return of_pictures(kind(Image.fromarray(one), random) for one in originals for _ in range(each))


def groups_of(small, rank=3):
    return connected(len(small), near_copies(small, rank))


def recall(small, each):
    """The share of pairs of copies that end in one group."""
    groups = groups_of(small).reshape(-1, each)
    return ((groups[:, :, None] == groups[:, None]).sum() - groups.size) / (groups.size * (each - 1))


def shapes(random, count):
    for index in range(count):
        picture, corner, size = Image.new("L", (48, 48)), random.integers(2, 26, 2), random.integers(8, 22, 2)
        draw = ImageDraw.Draw(picture)
        (draw.ellipse, draw.rectangle, draw.line)[index % 3]([*corner, *(corner + size)], 255)
        yield np.asarray(picture)


def chests(random, count):
    """One layout of lungs and ribs, a little moved, under faint texture of each picture's own."""
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    lungs = np.exp(-((((np.abs(x) - 0.4) / 0.3) ** 2 + (y / 0.7) ** 2) ** 2))
    layout = Image.fromarray((200 - lungs * (120 + 20 * np.sin(18 * y + 6 * x * x))).astype("uint8"))
    for _ in range(count):
        texture = Image.fromarray(random.normal(0, 5, (16, 16)).astype("float32")).resize((64, 64))
        yield np.asarray(moved(layout, random, 4, 0.04, 0.08, "edge")) + np.asarray(texture)


def generated_sets():
    """Sets without copies whose samples look alike."""
    random = np.random.default_rng(1)
    for count, side, classes, noise in ((120, 8, 3, 100), (200, 16, 10, 100), (600, 32, 3, 20)):
        patterns = random.integers(156, size=(classes, side, side, 1))[np.arange(count) % classes]
        yield f"{classes} patterns, noise {noise}", patterns + random.integers(noise, size=patterns.shape)
    bands = random.random((600, 64, 64, 1)) * 0.3
    bands[np.arange(600), 20 + 2 * random.integers(8, size=600)] += 0.6
    yield "spectrograms", bands
    for count in (150, 2000):
        yield "shapes", np.stack(list(shapes(random, count)))[..., None]
        yield "X-ray layout", np.stack(list(chests(random, count)))[..., None]
    phases = np.arange(64) * random.choice([0.2, 0.5, 0.8], (600, 1)) + random.random((600, 1)) * 6
    for noise in (0.3, 0.05, 0):
        yield f"3 waves, noise {noise}", (np.sin(phases) + random.normal(0, noise, phases.shape))[..., None]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_recall(sets):
    print_row("copies, three of each", *sets)
    for name, kind in KINDS.items():
        found = [recall(copies(pictures[-300:], kind, 3), 3) for pictures in sets.values()]
        print_row(name, *(f"{share:.1%}" for share in found))


def report_joins(sets):
    print_row("set", "samples", "not alone", "largest group")
    digits = read_named("digits", None).parts["train"].samples
    every = [(name, of_pictures(pictures), 3) for name, pictures in sets.items()]
    every += [(name, small[:300], 3) for name, small, _ in every if name.endswith("mnist")]
    every += [("digits", thumbnails(np.concatenate(list(digits.chunks())).reshape(-1, 8, 8, 1)), 3)]
    every += [(name, thumbnails(rows), rows.ndim - 1) for name, rows in generated_sets()]
    for name, small, rank in every:
        sizes = np.bincount(groups_of(small, rank))
        print_row(name, len(small), f"{sizes[sizes > 1].sum() / len(small):.2%}", sizes.max())


def report_speed(sets):
    print_row("pictures", "seconds", "CPU seconds", "copies found")
    cifar = sets["cifar10"]
    cases = {f"{count:,} of CIFAR-10": cifar[:count] for count in (2_000, 10_000, 50_000)}
    cases["100,000: CIFAR-10, and the same with halves swapped"] = np.concatenate(
        [cifar, np.roll(cifar, 16, 2)]
    )
    for name, rows in cases.items():
        start = time.perf_counter(), time.process_time()
        groups_of(np.concatenate([thumbnails(rows[at : at + 256]) for at in range(0, len(rows), 256)]))
        print_row(name, f"{time.perf_counter() - start[0]:.1f}", f"{time.process_time() - start[1]:.1f}", "")
    for count, each in ((50, 2), (40, 50), (5_000, 2), (2_000, 5), (20_000, 5)):
        small = copies(cifar[-count:], like_keras, each)
        start = time.perf_counter(), time.process_time()
        found = recall(small, each)
        seconds = f"{time.perf_counter() - start[0]:.1f}", f"{time.process_time() - start[1]:.1f}"
        print_row(f"{each} augmented copies of {count:,}", *seconds, f"{found:.1%}")


def report_marks(sets):
    kinds = {"JPEG 75": lambda picture, random: resaved(picture, random, 75), "resized": resized}
    print_row("set", "other samples recognised", *kinds)
    for name, pictures in sets.items():
        others = named(name, "test") if isinstance(pictures, np.ndarray) else pictures[1::2]
        trained = pictures if isinstance(pictures, np.ndarray) else pictures[::2]
        known = marks(of_pictures(trained))
        found = [recognised(known, copies(trained[-1000:], kind, 1)).mean() for kind in kinds.values()]
        wrong = recognised(known, of_pictures(others)).sum()
        print_row(name, f"{wrong} of {len(others):,}", *(f"{share:.1%}" for share in found))


def main():
    reports = {"recall": report_recall, "joins": report_joins, "speed": report_speed, "marks": report_marks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--photos", nargs="+", type=Path, default=[], metavar="FOLDER")
    options = parser.parse_args()
    sets = {name: named(name, "train") for name in ("cifar10", "mnist", "fashion_mnist")}
    sets |= {folder.name: photos(folder) for folder in options.photos}
    for name in options.only:
        reports[name](sets)
        print()


if __name__ == "__main__":
    main()
