"""Samples, filters and feature maps as small pictures inside a page."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from math import ceil
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cnnspec.data.resize import fit_mask
from cnnspec.data.samples import Array
from cnnspec.tasks.segmentation.codes import IGNORED, overlaid

_LARGEST_SIDE = 128
LARGE_SIDE = 256
_SMOOTH_FROM = 48
_PLOT_SIDE = 176
_PLOT_COLOURS = ("#2563c9", "#e07b12", "#17915a", "#c22f6b")
_NEGATIVE_TO_POSITIVE = np.array([[37, 99, 201], [255, 255, 255], [194, 47, 47]])
_LOW_TO_HIGH = np.array([[13, 17, 56], [110, 40, 130], [225, 90, 80], [252, 235, 150]])
_COOL_TO_HOT = np.array([[40, 20, 120], [40, 90, 230], [40, 220, 190], [250, 230, 40], [240, 30, 20]])
_HEAT_PLOT = (720, 240)


class Picture(NamedTuple):
    source: str
    """A `data:` address."""
    description: str
    is_smooth: bool


def sample_picture(values: Array, peak: float | None, description: str, side: int = _LARGEST_SIDE) -> Picture:
    """An image as it is, a volume by its middle slice, and a signal or vector as a plot."""
    values = _middle_slice(values.astype(np.float32))
    if values.ndim < 3:
        return _encoded(_plot(values), description)
    shares = values / peak if peak else _stretched(values)
    return _encoded(_image(255 * shares[..., : 3 if values.shape[-1] >= 3 else 1], side), description)


def mask_pictures(
    values: Array, peak: float | None, truth: Array, answer: Array, colours: Sequence[str], name: str
) -> list[Picture]:
    """A sample, then under its true and its predicted mask. A volume shows its most varied slice."""
    if truth.ndim == 3:
        busiest = int(np.argmax([np.count_nonzero(np.diff(each)) for each in truth]))
        values, truth, answer = values[busiest], truth[busiest], answer[busiest]
    elif truth.ndim == 1:
        values, peak = np.asarray(_plot(values).convert("RGB")), 255
        truth, answer = (fit_mask(each[None], values.shape[:2], "stretch", 0) for each in (truth, answer))
    answer = np.where(truth == IGNORED, truth, answer)
    masks = {f"{name}: true": truth, f"{name}: predicted": answer}
    drawn = (
        _encoded(_image(overlaid(values, peak, own, colours), LARGE_SIDE), what)
        for what, own in masks.items()
    )
    return [sample_picture(values, peak, name, LARGE_SIDE), *drawn]


def filter_picture(kernel: Array, description: str) -> Picture:
    """In colour for three channels; otherwise their mean, blue below zero and red above."""
    kernel = _middle_slice(kernel)
    if kernel.ndim < 3:
        return _encoded(_plot(kernel), description)
    if kernel.shape[-1] != 3:
        kernel = kernel.mean(axis=-1)
    shares = 0.5 + kernel / (2 * float(np.abs(kernel).max()) or 1)
    return _encoded(
        _image(255 * shares if kernel.ndim == 3 else _shaded(shares, _NEGATIVE_TO_POSITIVE)), description
    )


def map_picture(values: Array, description: str) -> Picture:
    values = _middle_slice(values)
    drawn = _plot(values) if values.ndim < 3 else _image(_shaded(_stretched(values[..., 0]), _LOW_TO_HIGH))
    return _encoded(drawn, description)


def heat_picture(values: Array, peak: float | None, heat: Array, description: str) -> Picture:
    image = heat_image(values, peak, heat, _LARGEST_SIDE)
    image.thumbnail((_PLOT_SIDE, _PLOT_SIDE))
    return _encoded(image, description)


def heat_image(values: Array, peak: float | None, heat: Array, smallest: int) -> Image.Image:
    """A sample under its heat, enlarged to a side of `smallest`; a volume by its hottest slice."""
    values = np.nan_to_num(values.astype(np.float32))
    if heat.ndim == 3:
        hottest = int(heat.max(axis=(1, 2)).argmax())
        values, heat = values[hottest], heat[hottest]
    if heat.ndim == 1:
        below = np.asarray(_plot(values, _HEAT_PLOT).convert("RGB"))
        across = np.interp(np.arange(_HEAT_PLOT[0]), np.linspace(6, _HEAT_PLOT[0] - 6, len(heat)), heat)
        # The lines have the colours, so the heat is one shade behind them.
        pixels = below * (1 - across[:, None] * np.array([0, 0.45, 0.75]))
    else:
        below = (
            255 * (values / peak if peak else _stretched(values))[..., : 3 if values.shape[-1] >= 3 else 1]
        )
        pixels = 0.55 * below + 0.45 * _shaded(heat, _COOL_TO_HOT)
    image = Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))
    factor = ceil(smallest / max(image.size))
    return image.resize((factor * image.width, factor * image.height), Image.Resampling.NEAREST)


def _middle_slice(values: Array) -> Array:
    return np.nan_to_num(values[len(values) // 2] if values.ndim == 4 else values)


def _stretched(values: Array) -> Array:
    return np.asarray((values - values.min()) / (float(np.ptp(values)) or 1))


def _shaded(shares: Array, colours: Array) -> Array:
    stops = np.linspace(0, 1, len(colours))
    return np.stack([np.interp(shares, stops, channel) for channel in colours.T], axis=-1)


def _image(pixels: Array, side: int = _LARGEST_SIDE) -> Image.Image:
    pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((side, side))
    return image


def _plot(values: Array, size: tuple[int, int] = (_PLOT_SIDE, _PLOT_SIDE)) -> Image.Image:
    """The first few channels, each in a band of its own."""
    channels = _stretched(values.reshape(len(values), -1)[:, : len(_PLOT_COLOURS)]).T
    image = Image.new("RGB", size, "#f3f5f8")
    band, across = size[1] / len(channels), np.linspace(6, size[0] - 6, len(values))
    for index, (channel, colour) in enumerate(zip(channels, _PLOT_COLOURS, strict=False)):
        down = band * (index + 0.9 - 0.8 * channel)
        ImageDraw.Draw(image).line(np.stack([across, down], axis=1).ravel().tolist(), colour, width=2)
    return image.quantize(8)


def _encoded(image: Image.Image, description: str) -> Picture:
    smooth = max(image.size) >= _SMOOTH_FROM
    kind, file = "jpeg" if smooth and image.mode != "P" else "png", BytesIO()
    image.save(file, kind, quality=88)
    return Picture(f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}", description, smooth)
