"""Chooses the spec. Without a time, the choice follows from the data and the number of cores alone."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod, sqrt
from pathlib import Path

import numpy as np

from cnnspec.backbones.catalog import TINY_SIDE
from cnnspec.compiler.check import as_spec, check
from cnnspec.compiler.editing import format_text
from cnnspec.compiler.settings.reading import setting_line
from cnnspec.compiler.settings.values import as_json
from cnnspec.data.images.reading import header_sizes
from cnnspec.data.info import DatasetInfo
from cnnspec.data.parallel import usable_cores
from cnnspec.data.samples import ImageFiles, Progress
from cnnspec.data.values import fits_bytes, ranges_of
from cnnspec.language.literals import write_value
from cnnspec.runtime.startup import expects_gpu
from cnnspec.shapes import Shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import Binding
from cnnspec.tasks.mapping import MapTask
from cnnspec.training.auto.map_specs import decoder, u_net
from cnnspec.training.auto.specs import Pretrained, from_scratch, why_from_scratch
from cnnspec.training.data_checks import data_address, survey_for
from cnnspec.training.plan import make_plan
from cnnspec.training.recipe.defaults import would_solve
from cnnspec.training.request import Request

_BEST, _QUICK = "convnext_tiny", "mobilenetv3_large"
_LADDER = (
    *(Pretrained(_QUICK, side) for side in (64, 96, 128, 160, 192, 224, 256, 288)),
    *(Pretrained(_BEST, side) for side in (96, 128, 144, 160, 176, 192, 224, 256, 288)),
    *(Pretrained(_BEST, side, flips=True) for side in (256, 288, 320)),
)
"""From the quickest to the best."""
_OF_READING = ("task", "labels", "sample", "split", "group", "layout", "value_range")
_FEW_PHOTOS = 1000
_MASK_PIXELS = 256 * 256
_WIDTHS = (8, 12, 16, 24, 32, 48, 64)
_USUAL_WIDTH, _FEWEST_EPOCHS, _MOST_EPOCHS = 32, 6, 1000
_MACS_A_SECOND, _MACS_A_POSITION, _CORES_A_GPU = 27e9, 7000, 200
"""A core's training, with what else a sample costs. They only pick a width; the epochs are measured."""
_USUAL_SECONDS = 90
_STARTING_SECONDS = 5
_SAVING_SECONDS = {_QUICK: 5, _BEST: 9, None: 3}
_DECODING_SECONDS_A_PIXEL = 12e-9


def written_spec(request: Request, seconds: float | None, started: float | None, progress: Progress) -> str:
    """For the request's data and settings. The run is to end `seconds` after `started`, by `time.time`.

    With no `started`, it is a later process's.
    """
    found, header = survey_for(request), request.header()
    task = Binding.of(found).task
    if task.name == "image" and header.augment and header.augment.noise:
        task = replace(task, noise=(header.augment.noise,))  # type: ignore[call-arg]

    def remaining() -> float:
        return (seconds or 0) - (time.time() - started if started else _STARTING_SECONDS)

    left = remaining if seconds else None
    sides, samples = _photo_sides(found), next(iter(found.counts.values()))
    shape, settings = request.options.input or found.shape, list[str]()
    if address := data_address(found, request):
        settings.append(f"data {write_value(address)}")
    stated = {name: getattr(header.train, name) for name in _OF_READING} | task.settings
    settings += (setting_line(name, value) for name, value in as_json(stated).items())
    takes_photos = (len(shape) == 3 and shape[-1] in (1, 3)) or not request.options.input
    if sides and max(sides) > TINY_SIDE and takes_photos and task.name == "segmentation":
        text = _decoder(request, found, sides, left)
    elif sides and max(sides) > TINY_SIDE and takes_photos and not task.has_maps:
        choice, why = _timed_backbone(found, sides, left) if left else _usual_backbone(found, sides)
        text = choice.text(why, not would_solve(header.train, header.augment, samples), task)
        if request.options.input:
            text = f"input {write_value(shape)}\n" + text.partition("\n")[2]
    else:
        why = why_from_scratch(shape, is_tiny=bool(sides))
        why = "From scratch, since no backbone keeps the fine detail." if task.name == "image" else why
        net = partial(from_scratch, shape, why=why, task=task)
        net = partial(u_net, shape, why=why, task=task) if isinstance(task, MapTask) else net
        text = net(_width(net, shape, found, left, task))
    if left and "epochs" not in request.overrides and (task.has_maps or "backbone " not in text):
        timed = replace(request, spec=as_spec(text), overrides={"task": task.name, **request.overrides})
        epochs = _timed_epochs(timed, found, left, bool(started), progress)
        settings.append(f"epochs {epochs}  # As many as fit in the time, on this machine.")
    lines = "".join(f"  {line}\n" for line in settings)
    top = f"# Written by cnnspec for {Path(found.name).name!r}. The recipe fills in the other settings.\n"
    return format_text(top + text + f"\ntrain {{\n{lines}}}\n" * bool(lines))


def _photo_sides(found: DatasetInfo) -> tuple[float, float] | None:
    """The usual height and width, if the samples are pictures from black to white."""
    first, shape = next(iter(found.samples.values())), found.shape
    if isinstance(first, ImageFiles):
        if shape[-1] not in (1, 3):
            return None
        height, width = np.median(sizes, axis=0)[:2] if len(sizes := header_sizes(first)) else shape[:2]
        return height, width
    if len(shape) != 3 or shape[-1] not in (1, 3, 4):
        return None
    ranges = ranges_of(next(first.chunks()))
    is_plain = fits_bytes(ranges).all() or (ranges["low"].min() >= 0 and 0.5 < ranges["high"].max() <= 1)
    return (shape[0], shape[1]) if is_plain else None


def _largest_side(sides: tuple[float, float]) -> int:
    """Enlarging a small picture helps a backbone, up to a point."""
    return max(128, 32 * round(2 * sqrt(sides[0] * sides[1]) / 32))


def _usual_backbone(found: DatasetInfo, sides: tuple[float, float]) -> tuple[Pretrained, str]:
    cores = usable_cores()
    is_few = sum(found.counts.values()) <= _FEW_PHOTOS and sqrt(sides[0] * sides[1]) >= 224
    if expects_gpu() or cores >= 4 or is_few:
        side, why = 224, "The size that the backbone was trained at."
    else:
        side, why = 192 if cores > 1 else 160, "A little under the backbone's 224, since there are few cores."
    if side > _largest_side(sides):
        side, why = _largest_side(sides), "The pictures are small, so a larger input would add nothing."
    return Pretrained(_BEST, side), why


def _decoder(
    request: Request, found: DatasetInfo, sides: tuple[float, float], left: Callable[[], float] | None
) -> str:
    area, samples = _MASK_PIXELS * (4 if expects_gpu() else 1), sum(found.counts.values())
    backbone, why = _BEST, "The pictures' own proportions, in multiples of the backbone's stride."
    if left:
        from cnnspec.runtime.backends.device import find_device
        from cnnspec.training.auto.timing import seconds_a_pixel

        # The features may take this share of the time; the decoder's epochs get the rest.
        on_gpu, passes = find_device().is_gpu, samples + next(iter(found.counts.values()))
        if passes * min(area, sides[0] * sides[1]) * seconds_a_pixel(_BEST, on_gpu) > 0.45 * left():
            backbone, area = _QUICK, int(min(area, 0.15 * left() / passes / seconds_a_pixel(_QUICK, on_gpu)))
    # A small picture is enlarged, since the finest scale is a quarter of it.
    factor = min(sqrt(max(area, 64**2) / (sides[0] * sides[1])), max(1, 128 / min(sides)))
    fitted = tuple(max(32, 32 * round(side * factor / 32)) for side in sides)
    return decoder(backbone, request.options.input[:2] if request.options.input else fitted, why)


def _timed_backbone(
    found: DatasetInfo, sides: tuple[float, float], left: Callable[[], float]
) -> tuple[Pretrained, str]:
    from cnnspec.runtime.backends.device import find_device
    from cnnspec.training.auto.timing import seconds_a_pixel

    on_gpu, samples = find_device().is_gpu, sum(found.counts.values())
    decoding = samples * (sides[0] * sides[1] * _DECODING_SECONDS_A_PIXEL + 3e-3) / usable_cores()

    def fits(choice: Pretrained) -> bool:
        fixed = decoding + _SAVING_SECONDS[choice.backbone]
        if fixed > left():
            return False
        passes = samples + choice.flips * next(iter(found.counts.values()))
        # The choices are some way apart, so the nearest may be a little over.
        return fixed + passes * choice.side**2 * seconds_a_pixel(choice.backbone, on_gpu) <= 1.1 * left()

    ladder = [choice for choice in _LADDER if choice.side <= _largest_side(sides)]
    choice = next(filter(fits, reversed(ladder)), None)
    if choice is None:
        return ladder[0], "The quickest choice, though even that needs more than the time."
    if choice is ladder[-1]:
        return choice, "More time would not buy a better model, so the run may end early."
    return choice, "The largest that fits in the time, on this machine."


def _width(
    net: Callable[[int], str], shape: Shape, found: DatasetInfo, left: Callable[[], float] | None, task: Task
) -> int:
    """The widest that leaves time for enough epochs."""
    seconds = left() - 2 * _STARTING_SECONDS if left else _USUAL_SECONDS
    speed = _MACS_A_SECOND * (_CORES_A_GPU if expects_gpu() else usable_cores())
    passes = _FEWEST_EPOCHS * next(iter(found.counts.values()))
    room = seconds * speed / passes - _MACS_A_POSITION * prod(shape[:-1])
    widths = [
        width for width in _WIDTHS if left or width <= (_USUAL_WIDTH // 2 if task.has_maps else _USUAL_WIDTH)
    ]
    return max(
        (w for w in widths if check(net(w), classes=task.units).require().macs <= room), default=widths[0]
    )


def _timed_epochs(
    request: Request, found: DatasetInfo, left: Callable[[], float], is_warm: bool, progress: Progress
) -> int:
    from cnnspec.runtime.backends.device import find_device
    from cnnspec.training.auto.timing import epoch_seconds

    before = time.time()
    plan = make_plan(request.under({"epochs": str(2 * _FEWEST_EPOCHS)}), progress, found)
    planning = time.time() - before
    setting_up, epoch = epoch_seconds(plan, find_device())
    # The run does both again, but in this process much of that is cached.
    again = (planning + setting_up) / (2 if is_warm else 1)
    return min(max(1, round((left() - again - _SAVING_SECONDS[None]) / epoch)), _MOST_EPOCHS)
