"""Generated picture sets on which a flip or a shift would change the class, and some on which neither would.

Each maker takes a random generator and `photos`, which gives backgrounds: `photos(count, side)` is a float
array (count, side, side, 3) in 0..1. It returns pictures and labels.
"""

import numpy as np
from PIL import Image, ImageDraw

from cnnspec.data.decoding import decode, encoding_for
from cnnspec.data.info import survey
from tests.data.files import targets_of


def split_of(source, shape=None):
    found = survey(source)
    return decode(
        found,
        encoding_for(found, shape or found.shape, "stretch"),
        targets_of(found),
        None,
        settle_scale=True,
    ).splits["train"]


def glyph(*rows):
    return np.array([[mark == "#" for mark in row] for row in rows])


B = glyph("#....", "#....", "#....", "####.", "#...#", "#...#", "####.")
ARROW = glyph("..#....", ".#.....", "#######", ".#.....", "..#....")
CROSS = glyph("..#..", "..#..", "#####", "..#..", "..#..")
RING = glyph(".###.", "#...#", "#...#", "#...#", ".###.")
TEE = glyph("#####", "..#..", "..#..", "..#..", "..#..")
BAR = glyph("#######", "#######")
SYMMETRIC = [CROSS, RING, TEE, BAR, BAR.T, ARROW.T]


def clouds(random):
    """Backgrounds with the spectrum of photos."""

    def photos(count, side):
        frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
        noise = random.normal(size=(count, 1, side, side)) + 0.3 * random.normal(size=(count, 3, side, side))
        x = np.fft.irfft2(np.fft.rfft2(noise) / frequency**1.4, (side, side))
        return np.moveaxis(np.clip(0.45 + 0.2 * x / x.std(), 0, 1), 1, -1).astype(np.float32)

    return photos


def noise(random, count, side, level=0.3):
    return random.random((count, side, side, 1), np.float32) * level


def labels(random, classes, count):
    return random.permutation(count) % classes


def stamp(random, picture, mask, colour=1.0, place=None):
    top, left = place or (random.integers(2, picture.shape[a] - mask.shape[a] - 1) for a in (0, 1))
    picture[top : top + mask.shape[0], left : left + mask.shape[1]][mask] = colour


def stamped(random, x, masks, colour=1.0, zoom=1):
    y = labels(random, len(masks), len(x))
    for picture, label in zip(x, y, strict=True):
        stamp(random, picture, masks[label].repeat(zoom, 0).repeat(zoom, 1), colour)
    return x, y


def as_bytes(x):
    return (np.clip(x, 0, 1) * 255).astype(np.uint8)


def bands(random, photos, strength=0.6, gap=2, classes=8):
    x, y = noise(random, 600, 64), labels(random, classes, 600)
    x[np.arange(600), 20 + gap * y] += strength
    return x, y


def coloured_bands(random, photos):
    x, y = bands(random, photos, 0.25, 3)
    return as_bytes(1.5 - np.abs(6 * x - np.array([3, 2, 1]))), y


def textured_bands(random, photos):
    x, y = random.normal(size=(600, 64, 64, 1)), labels(random, 6, 600)
    for row in range(2):
        x[np.arange(600), 20 + 3 * y + row] *= 2.5
    return x, y


def onsets(random, photos):
    x, y = noise(random, 600, 64), labels(random, 6, 600)
    since = np.arange(64) - (16 + 3 * y[:, None])
    return x + ((since >= 0) * np.exp(-np.abs(since) / 12))[:, None, :, None] * noise(random, 600, 64, 1), y


def two_bands_among_shapes(random, photos):
    x, y = stamped(random, noise(random, 800, 64), [*SYMMETRIC, RING[:0], RING[:0]], zoom=2)
    x[y == 6, 30] += 0.4
    x[y == 7, 32] += 0.4
    return x, y


def dots(random, photos):
    x, y = noise(random, 600, 32), labels(random, 9, 600)
    for picture, label in zip(x, y, strict=True):
        stamp(random, picture, BAR[:, :2], place=(12 + label // 3 * 2, 12 + label % 3 * 2))
    return x, y


def dot_side(random, photos):
    x, places = noise(random, 600, 32), random.integers(2, 29, (600, 2))
    for picture, place in zip(x, places, strict=True):
        stamp(random, picture, CROSS[1:4, 1:4], place=tuple(place))
    return x, (places[:, 1] > 14).astype(int)


def chirps(random, photos):
    x, y = noise(random, 400, 64), labels(random, 2, 400)
    slope = (2 * y - 1) * random.uniform(0.2, 0.6, 400)
    rows = random.uniform(20, 44, (400, 1)) + slope[:, None] * (np.arange(64) - 32)
    return x + 0.5 * np.exp(-((np.arange(64)[:, None] - rows[:, None]) ** 2))[..., None], y


def stripes(random, photos):
    y = labels(random, 2, 400)
    rows, columns = np.mgrid[:32, :32]
    phase = (rows + (2 * y[:, None, None] - 1) * columns) * random.uniform(0.5, 1.5, (400, 1, 1))
    return photos(400, 32) + 0.08 * np.sin(phase + random.uniform(0, 7, (400, 1, 1)))[..., None], y


def clocks(random, photos):
    x, y = [], labels(random, 12, 600)
    for hour in y:
        picture = Image.new("L", (48, 48))
        centre, angle = random.uniform(18, 30, 2), (hour + random.uniform(-0.3, 0.3)) * np.pi / 6
        tip = centre + 12 * np.array([np.sin(angle), -np.cos(angle)])
        ImageDraw.Draw(picture).circle(tuple(centre), 16, outline=255)
        ImageDraw.Draw(picture).line([*centre, *tip], 255, 2)
        x.append(np.asarray(picture))
    return np.stack(x)[..., None], y


def mirrored_scenes(random, photos):
    x, y = photos(600, 32) * np.linspace(0.75, 1, 32)[:, None], labels(random, 2, 600)
    x[y == 1] = x[y == 1, :, ::-1]
    return x, y


def side_markers(random, photos):
    x, y = photos(600, 64), labels(random, 2, 600)
    for picture, label in zip(x, y, strict=True):
        stamp(random, picture[:, 32 * label :][:, :32], np.ones((4, 4), bool), (1, 0, 0))
    return x, y


def border_cue(random, photos):
    x, y = stamped(random, photos(800, 32), [*SYMMETRIC[:4], RING, RING])
    x[y == 5, 0, 12:20] = 1
    return x, y


def checkerboards(random, photos):
    y = labels(random, 2, 400)
    return noise(random, 400, 64) + 0.2 * ((np.indices((64, 64)).sum(0) + y[:, None, None]) % 2)[..., None], y


def single_pixels(random, photos):
    x, y = photos(600, 32), labels(random, 4, 600)
    x[np.arange(600), 15 + y // 2, 15 + y % 2] = 1
    return x, y


def shapes(random, photos):
    return stamped(random, noise(random, 600, 32), SYMMETRIC, zoom=2)


LETTERS = [B, B[:, ::-1], B[::-1], B[::-1, ::-1]]
SIGNS = [*SYMMETRIC, ARROW, ARROW[:, ::-1]]

# Each set's maker, and the changes that would alter its classes.
HARMFUL = {
    "bands": (bands, "shift"),
    "faint bands": (lambda r, p: bands(r, p, 0.04), "shift"),
    "colour-mapped bands": (coloured_bands, "shift"),
    "bands of texture": (textured_bands, "shift"),
    "two bands among shapes": (two_bands_among_shapes, "shift"),
    "onsets": (onsets, "flip shift"),
    "a dot on a grid": (dots, "flip shift"),
    "a dot left or right": (dot_side, "flip shift"),
    "chirps": (chirps, "flip"),
    "slanted stripes on photos": (stripes, "flip"),
    "clocks": (clocks, "flip"),
    "arrows": (lambda r, p: stamped(r, noise(r, 400, 32), SIGNS[-2:]), "flip"),
    "arrows on photos": (lambda r, p: stamped(r, p(600, 64), SIGNS[-2:], zoom=2), "flip"),
    "b, d, p and q": (lambda r, p: stamped(r, noise(r, 600, 32), LETTERS), "flip"),
    "b, d, p and q on photos": (lambda r, p: stamped(r, p(800, 32), LETTERS), "flip"),
    "two twins among signs": (lambda r, p: stamped(r, noise(r, 800, 32), SIGNS), "flip"),
    "two twins among signs on photos": (lambda r, p: stamped(r, p(800, 32), SIGNS, (1, 0, 0), 2), "flip"),
    "mirrored scenes": (mirrored_scenes, "flip"),
    "a marker left or right on photos": (side_markers, "flip"),
    "a cue at the border": (border_cue, "shift"),
    "checkerboard phase": (checkerboards, "flip shift"),
    "one pixel on photos": (single_pixels, "flip shift"),
}
