"""Decides what the masks' values mean, and turns each mask into class numbers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.info import DatasetInfo, Targets, map_targets
from cnnspec.data.maps import Maps
from cnnspec.data.resize import fit_mask
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, RawSplit, SplitName
from cnnspec.data.storage import Stored, keep_rows
from cnnspec.errors import DataError
from cnnspec.shapes import format_shape
from cnnspec.tasks.segmentation.codes import COLOUR, IGNORED, code_of, name_of
from cnnspec.tasks.segmentation.masks import Mask, MaskSurvey, each_mask, maps_of, read_mask, survey_masks
from cnnspec.text import listed, printable

NOTHING = "none"
_MOST_PLAIN_CLASSES, _LOOKED_AT = 64, 16


class Meaning(NamedTuple):
    classes: tuple[str, ...]
    ignore: str
    by_index: bool
    colours: tuple[str, ...]
    """The palette's, for each class."""


def _grey(codes: Array) -> Array:
    return np.where(codes >= COLOUR, codes >> 8 & 255, codes)


def is_blurred(totals: Counter[int], is_lossy: bool) -> bool:
    """Whether these are masks of black and white, with the shades that JPEG or smooth resizing leaves."""
    codes, counts = np.array(list(totals)), np.array(list(totals.values()))
    channels = np.array([codes >> shift & 255 for shift in (0, 8, 16)])
    is_coloured = (codes >= COLOUR) & (np.ptp(channels, axis=0) > 32)
    if is_coloured.any() or codes.min() < 0 or (levels := _grey(codes)).max() > 255 or levels.max() < 224:
        return False
    # Three or four levels far apart are classes; shades are many, and lie along the edges.
    at_ends, shades = counts[(levels < 32) | (levels > 223)].sum(), ((levels > 127) & (levels < 255)).sum()
    is_one_shade_common = (
        counts[(levels >= 32) & (levels <= 223)].max(initial=0) > 0.5 * counts[levels > 223].max()
    )
    return bool((shades > 3 or is_lossy) and at_ends > 0.75 * counts.sum() and not is_one_shade_common)


def looks_like_masks(raw: RawSplit, strictly: bool) -> bool:
    """Whether the first few have few values; `strictly`, whether those are class numbers."""
    try:
        masks = list(islice(each_mask(raw), _LOOKED_AT))
    except DataError:
        return False
    values = [mask.values for mask in masks if isinstance(mask, Mask)]
    codes = {code for own in values for code in np.unique(own).tolist()}
    are_numbers = 0 < max(codes - {255}, default=0) < _MOST_PLAIN_CLASSES
    return len(values) == len(masks) and len(codes) <= _MOST_PLAIN_CLASSES and (are_numbers or not strictly)


def _unscored(survey: MaskSurvey, codes: list[int], by_index: bool) -> int | None:
    """255 or -1, where the other values are class numbers."""
    if codes[0] == -1 and len(codes) > 2:
        return -1
    if codes[-1] != 255 or len(codes) < 3 or codes[-2] > max(40, 2 * len(codes)):
        return None
    if codes == [0, 1, 255] and not any(1 in own and 255 in own for own in survey.each(by_index)):
        raise DataError(
            f"{survey.example(1, by_index)} marks with 1 and {survey.example(255, by_index)} with 255. "
            "If both "
            "are one class, save the masks alike; otherwise say `--ignore 255`, or `--ignore none`"
        )
    return 255


def meaning_of(data: DatasetInfo) -> Meaning:
    survey, stated = survey_masks(data), data.stated.ignore
    by_index = survey.has_one_palette and not is_blurred(survey.totals(False), False)
    codes = sorted(totals := survey.totals(by_index))
    if stated in (None, NOTHING) and is_blurred(totals, bool(survey.lossy)):
        return Meaning(("0", "255"), NOTHING, False, ())
    rare = sum(sorted(totals.values())[: len(codes) // 2]) < 0.01 * totals.total()
    are_shades = len(codes) > _MOST_PLAIN_CLASSES and rare and codes[-1] >= COLOUR
    if survey.lossy or are_shades or len(codes) > IGNORED:
        cause = (
            f"{printable(survey.lossy)} is a JPEG, which blurs values"
            if survey.lossy
            else "were they resized smoothly?"
        )
        raise DataError(
            f"the masks have {len(codes):,} different values; {cause}{'.' * bool(survey.lossy)} Save "
            "them as PNG with one value "
            f"for each of at most {IGNORED} classes, or say `--task image` if they are pictures"
        )
    as_colours, ignored = codes[-1] >= COLOUR, None
    if stated is None:
        ignored = _unscored(survey, codes, by_index)
    elif stated != NOTHING:
        ignored = code_of(stated)
        if by_index and stated.startswith("#"):
            ignored = next((index for index, own in survey.palette.items() if ignored in own), ignored)
    classes = [code for code in codes if code != ignored]
    if len(classes) < 2:
        raise DataError(
            f"the masks have only the value {listed(name_of(code, as_colours) for code in classes or codes)}"
            f"{' besides the ignored one' * (ignored in codes)}, so there is nothing to tell apart"
        )
    has_colours = by_index and all(code in survey.palette for code in classes)
    return Meaning(
        tuple(name_of(code, as_colours) for code in classes),
        NOTHING
        if ignored is None
        else name_of(ignored, ignored >= COLOUR or (as_colours and 0 <= ignored < 256)),
        by_index,
        tuple(name_of(min(survey.palette[code]), True) for code in classes) if has_colours else (),
    )


@dataclass(frozen=True)
class _Numbering:
    codes: Array
    numbers: Array
    by_index: bool
    is_blurred: bool

    def __call__(self, mask: Mask) -> Array:
        codes = mask.codes(self.by_index)
        if self.is_blurred:
            return (_grey(codes) > 127).astype(np.uint8)
        return np.asarray(self.numbers[np.searchsorted(self.codes, codes)])


def _numbering(data: DatasetInfo, meaning: Meaning) -> _Numbering:
    """`meaning` may be a trained model's, and not the data's own."""
    survey = survey_masks(data)
    numbers = {code_of(name): number for number, name in enumerate(meaning.classes)}
    numbers |= {} if meaning.ignore == NOTHING else {code_of(meaning.ignore): IGNORED}
    by_index = meaning.by_index or not survey.totals(False).keys() <= numbers.keys()
    by_index &= meaning.by_index or not is_blurred(survey.totals(False), False)
    totals = survey.totals(by_index)
    if not totals.keys() <= numbers.keys():
        if len(meaning.classes) == 2 and is_blurred(totals, bool(survey.lossy)):
            return _Numbering(np.zeros(0), np.zeros(0), by_index, True)
        if numbers.keys() in ({0, 1}, {0, 255}) and totals.keys() in ({0, 1}, {0, 255}):
            numbers = {0: 0, max(totals): 1}
        elif meaning.colours and totals.keys() <= set(map(code_of, meaning.colours)):
            numbers = {code_of(name): number for number, name in enumerate(meaning.colours)}
        else:
            code = min(totals.keys() - numbers.keys())
            raise DataError(
                f"{survey.example(code, by_index)} has the value {name_of(code, code >= COLOUR)}, which the "
                f"model does not know; its classes are {listed(meaning.classes, 12)}"
            )
    codes = sorted(numbers)
    return _Numbering(np.array(codes), np.array([numbers[code] for code in codes], np.uint8), by_index, False)


def mask_targets(data: DatasetInfo, meaning: Meaning) -> Targets:
    numbering = _numbering(data, meaning)

    def read(split: SplitName, stored: Stored, encoding: Encoding, progress: Progress | None) -> Maps:
        raw, sides = data.splits[split], encoding.picture_shape[:-1]
        masks, count = maps_of(raw), len(raw.samples)
        keys, unusable, resized = np.zeros(count, np.uint64), dict[int, str](), dict[int, Array | None]()
        of_arrays = encoding.layout(raw.samples).shape[:-1] if isinstance(raw.samples, ArraySamples) else ()

        def fitted() -> Iterator[Array]:
            for index, mask in enumerate(each_mask(raw)):
                own = of_arrays if stored.sizes is None else tuple(stored.sizes[index, :2].tolist())
                if progress:
                    progress(f"Reading {split} masks", index + 1, count)
                if isinstance(mask, str) or mask.values.shape != own:
                    size = "" if isinstance(mask, str) else format_shape(mask.values.shape)
                    why = f"is {size}, not {format_shape(own)}" if size else f"cannot be read: {mask}"
                    unusable.update(
                        {} if index in stored.unreadable else {index: f"its mask {masks.name(index)} {why}"}
                    )
                    yield np.full((1, *sides), IGNORED, np.uint8)
                    continue
                keys[index] = xxh3_64_intdigest((numbers := numbering(mask)).tobytes())
                if own != sides and encoding.fit != "crop":
                    resized[index] = None if isinstance(masks, ImageFiles) else numbers
                yield fit_mask(numbers, sides, encoding.fit, IGNORED)[None]

        def unfitted(index: int) -> Array | None:
            if index not in resized or not isinstance(masks, ImageFiles):
                return resized.get(index)
            if isinstance(mask := read_mask(masks.root, masks.names[index]), str):
                raise DataError(f"{printable(masks.names[index])} changed during the run: {mask}")
            return numbering(mask)

        return Maps(
            keep_rows(fitted(), count, sides, np.dtype(np.uint8)), keys, unusable, unfitted, fit=encoding.fit
        )

    notes = [
        "The masks have shades between black and white, so values from 128 up count as white."
    ] * numbering.is_blurred
    if meaning.ignore != NOTHING and data.stated.ignore is None:
        notes.append(f"The masks' value {meaning.ignore} is not scored; `--ignore none` makes it a class.")
    elif meaning.ignore != NOTHING and code_of(meaning.ignore) not in survey_masks(data).totals(
        numbering.by_index
    ):
        notes.append(f"No mask has the value {meaning.ignore}, which is to be ignored.")
    return map_targets(data, meaning.classes, read, notes)
