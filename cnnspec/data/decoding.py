"""Decodes the data's own splits, fitted to a model's input and on its scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cnnspec.data.encoding.arrays import Encoding, origin_of, store_array
from cnnspec.data.encoding.colour_order import order_of
from cnnspec.data.encoding.headings import by_heading, model_order
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.images.cache import store_images
from cnnspec.data.images.reading import sizes_in_words
from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.parallel import one_blas_thread
from cnnspec.data.resize import FIT_VERBS, Fit, fitted_shape, layout_of
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, Samples, SplitName
from cnnspec.data.splits.split import Split
from cnnspec.data.storage import Stored
from cnnspec.data.values import Depth, fits_bytes, measure
from cnnspec.errors import DataError, UsageError
from cnnspec.shapes import Shape, format_shape
from cnnspec.text import counted, listed, with_reasons

_NAMED_FILES = 20


@dataclass(frozen=True)
class Decoded:
    """The data's own splits, before any is divided. Only identical samples share a group yet."""

    splits: Mapping[SplitName, Split]
    encoding: Encoding
    unreadable: Mapping[str, str]
    notes: tuple[str, ...]


def encoding_for(survey: DatasetInfo, shape: Shape, fit: Fit, colour_order: str | None = None) -> Encoding:
    """How this data becomes an input of `shape`. Its scale is settled as it is decoded."""
    if fit not in FIT_VERBS:
        raise UsageError(f"fit is one of {', '.join(FIT_VERBS)}, not {fit!r}")
    first = next(iter(survey.samples.values()))
    if isinstance(first, ImageFiles):
        is_picture = len(shape) == 3 and shape[-1] in (1, 3, 4) and survey.shape[-1] in (1, 3)
        if survey.shape[-1] == 4 and len(shape) == 3 and shape[-1] != 4:
            raise DataError(
                f"the images have 4 bands, so the network needs `input {format_shape((*shape[:2], 4))}`"
            )
        return Encoding(shape, shape if is_picture else fitted_shape(survey.shape, shape), fit)
    encoding = Encoding(shape, fitted_shape(layout_of(first.shape, shape).shape, shape), fit)
    if encoding.layout(first).is_row:
        ordered, _ = by_heading(first, model_order(first.headings))
        encoding = replace(
            encoding, colour_order=colour_order or order_of(ordered, encoding.layout(first).shape)[0]
        )
    layout = encoding.layout(first)
    origin = origin_of(first, layout) if layout.shape[-1] == encoding.picture_shape[-1] else ()
    return replace(encoding, headings=model_order(first.headings), origin=origin)


@one_blas_thread()
def decode(
    survey: DatasetInfo,
    encoding: Encoding,
    targets: Targets,
    progress: Progress | None,
    *,
    settle_scale: bool,
    value_range: float | None = None,
) -> Decoded:
    """With `settle_scale`, the first split sets the scale; otherwise it is that of `encoding`."""
    notes = list(targets.notes)
    sources: dict[SplitName, Samples] = dict(survey.samples)
    for name, samples in survey.samples.items():
        if isinstance(samples, ArraySamples):
            sources[name], matching = by_heading(samples, encoding.headings)
            notes += matching
    stores, unreadable = _store(sources, encoding, progress), dict(survey.missing)
    splits: dict[SplitName, Split] = {}
    for name, stored in stores.items():
        samples, usable = sources[name], stored.usable
        problems = {samples.name(index): reason for index, reason in stored.unreadable.items()}
        if not len(usable):
            raise DataError(f"no image of the {name} split can be read: {with_reasons(problems)}")
        unreadable |= problems
        ranges = stored.ranges[usable]
        if settle_scale and not splits:
            encoding = _settled(encoding, ranges, isinstance(samples, ImageFiles), value_range)
            notes.append(_scale_note(encoding, ranges, value_range))
        if maps := targets.maps(name, stored, encoding, progress) if targets.maps else None:
            unusable = {samples.name(index): reason for index, reason in maps.unusable.items()}
            if not len(usable := np.setdiff1d(usable, list(maps.unusable)).astype(np.intp)):
                raise DataError(f"no sample of the {name} split can be used: {with_reasons(unusable, 3)}")
            unreadable, ranges = unreadable | unusable, stored.ranges[usable]
        own = targets.values[name][usable], targets.strata[name][usable]
        split = Split(
            *own,
            encoding.shape,
            samples,
            stored,
            usable,
            np.ones(len(usable)),
            stored.identities[usable],
            maps,
        )
        splits[name] = replace(split, factors=encoding.factors(samples, ranges, split.name, value_range))
        notes += encoding.scaling_notes(splits[name].factors)
        notes += encoding.array_notes(samples) if isinstance(samples, ArraySamples) else []
    if sizes := [s.stored.sizes[s.positions] for s in splits.values() if s.stored.sizes is not None]:
        notes.append(encoding.fitting_note(sizes_in_words(np.concatenate(sizes).tolist())))
    if unreadable:
        rest = " `cnnspec check --data … --json` lists them all." if len(unreadable) > _NAMED_FILES else ""
        files = counted(len(unreadable), "file" if targets.maps else "unreadable file")
        notes.append(f"Skipped {files}: {with_reasons(unreadable, _NAMED_FILES)}.{rest}")
    return Decoded(splits, encoding, unreadable, tuple(dict.fromkeys(filter(None, [*survey.notes, *notes]))))


@one_blas_thread()
def in_full(split: Split, encoding: Encoding, progress: Progress | None) -> Split:
    """The split with the pixels that `predict` gets, if some of its JPEGs were decoded at a reduced size."""
    reduced = split.stored.reduced
    if not isinstance(split.samples, ImageFiles) or reduced is None or not reduced[split.positions].any():
        return split
    files = ImageFiles(split.samples.root, [split.name(index) for index in range(len(split))])
    stored = store_images(files, encoding.picture_shape, encoding.fit, "scored", progress, quick=False)
    whole = replace(split, samples=files, stored=stored, positions=np.arange(len(split)))
    return whole.subset(stored.usable)


def _store(
    sources: Mapping[SplitName, Samples], encoding: Encoding, progress: Progress | None
) -> dict[SplitName, Stored]:
    ranges = {name: measure(each) for name, each in sources.items() if isinstance(each, ArraySamples)}
    if len(ranges) < len(sources):
        encoding.require_image_input()
    # One type for all, so that equal samples of two splits have equal hashes.
    as_bytes = all(fits_bytes(each).all() for each in ranges.values())
    return {
        name: store_images(
            samples, encoding.picture_shape, encoding.fit, name, progress, quick=name != "test"
        )
        if isinstance(samples, ImageFiles)
        else store_array(samples, encoding, ranges[name], as_bytes, progress)
        for name, samples in sources.items()
    }


def _settled(encoding: Encoding, ranges: Array, files: bool, stated: float | None) -> Encoding:
    scale = Scale.of(ranges, pictures=encoding.takes_pictures, files=files, stated=stated)
    return replace(encoding, scale=replace(scale, peak=None) if encoding.origin else scale)


def _scale_note(encoding: Encoding, ranges: Array, stated: float | None) -> str:
    if encoding.origin:
        levels = listed(f"{level:.17g}" for level in encoding.origin)
        return (
            f"The values lie too far from 0 for float32 to tell them apart, so {levels} is subtracted as "
            "they are read. `predict` does the same; the model itself takes what is left."
        )
    is_plain = encoding.peak == 1 or (encoding.peak == 255 and (ranges["depth"] == Depth.BYTE).all())
    if stated or is_plain or not encoding.takes_pictures:
        return ""
    white = f"{encoding.peak:g} stands" if encoding.peak else "none of them stands"
    return (
        f"The values run from {ranges['low'].min():g} to {ranges['high'].max():g}, and {white} for white; "
        "`value_range` can say otherwise."
    )
