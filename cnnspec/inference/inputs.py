"""Turns whatever is to be predicted on (files, folders, arrays) into rows that a model takes."""

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cnnspec.data.containers.archives import is_archive, unpacked_archive
from cnnspec.data.encoding.arrays import Encoding, arranged_chunks
from cnnspec.data.encoding.headings import by_heading
from cnnspec.data.encoding.profile import Profile, statistics
from cnnspec.data.images.pixels import as_shown, deep_colour_pixels, has_deep_colour, upright
from cnnspec.data.images.reading import Picture, Purpose, read_images, shown_picture, sizes_in_words
from cnnspec.data.info import find
from cnnspec.data.parallel import in_parallel
from cnnspec.data.readers.arrays import as_array
from cnnspec.data.readers.discovery import holds_samples
from cnnspec.data.readers.listing import list_folder
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.data.resize import fit_rows
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, Samples
from cnnspec.data.splits.split import scaled
from cnnspec.data.values import measure
from cnnspec.errors import DataError
from cnnspec.text import printable


@dataclass(frozen=True)
class Opened(ImageFiles):
    """A Pillow image that is fitted already."""

    picture: Picture
    shown: Image.Image


@dataclass
class Inputs:
    """Checked at once, and decoded as `chunks` is read; by its end the other fields are complete."""

    sources: Sequence[Samples]
    encoding: Encoding
    named: frozenset[str]
    """The image files that were asked for one by one, not found in a folder."""
    profile: Profile | None
    value_range: float | None
    names: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def chunks(self, progress: Progress | None) -> Iterator[Iterator[Array]]:
        """Decoding has begun on entry, and goes on while the caller opens the model."""
        with closing(self._chunks(progress)) as chunks:
            yield chain(list(islice(chunks, 1)), chunks)

    def __len__(self) -> int:
        return sum(map(len, self.sources))

    def _chunks(self, progress: Progress | None) -> Generator[Array, None, None]:
        total, found = len(self), []
        for source in self.sources:
            for rows in self._images(source) if isinstance(source, ImageFiles) else self._arrays(source):
                found.append(statistics(rows, self.encoding))
                yield rows
                if progress:
                    progress("Predicting", len(self.names) + len(self.unreadable), total)
        if found and self.profile:
            self.notes += self.profile.notes(np.concatenate(found), self.names.__getitem__, self.encoding)

    def factors(self, samples: Samples, ranges: Array, name: Callable[[int], str]) -> Array:
        factors = self.encoding.factors(samples, ranges, name, self.value_range)
        self.notes += [note for note in self.encoding.scaling_notes(factors) if note not in self.notes]
        return factors

    def _images(self, files: ImageFiles) -> Iterator[Array]:
        encoding, sizes = self.encoding, set()
        purpose: Purpose = "predicting" if encoding.scale.takes_255_as_white else "scoring"
        pictures = (
            [files.picture]
            if isinstance(files, Opened)
            else read_images(files, range(len(files)), encoding.picture_shape, encoding.fit, purpose)
        )
        for name, picture in zip(files.names, pictures, strict=True):
            if isinstance(picture, str):
                self.unreadable[name] = picture
            else:
                self.names.append(name)
                sizes.add(picture.size)
                yield _scaled(picture.pixels[None], self.factors(files, picture.range, [name].__getitem__))
        if sizes and (note := encoding.fitting_note(sizes_in_words(sizes))):
            self.notes.append(note)

    def _arrays(self, samples: ArraySamples) -> Iterator[Array]:
        encoding, done = self.encoding, 0
        factors = self.factors(samples, measure(samples), samples.name)
        self.notes += encoding.array_notes(samples)
        fit = partial(fit_rows, shape=encoding.picture_shape, fit=encoding.fit)
        is_resized = encoding.layout(samples).shape != encoding.picture_shape and len(samples) > 1
        for rows in (in_parallel if is_resized else map)(fit, arranged_chunks(samples, encoding)):
            self.names += map(samples.name, range(done, done + len(rows)))
            yield _scaled(rows, factors[done : done + len(rows)])
            done += len(rows)


def _scaled(rows: Array, factors: Array) -> Array:
    return rows if rows.dtype == np.uint8 and (factors == 1).all() else scaled(rows, factors)


def gather(given: Any, encoding: Encoding, profile: Profile | None, value_range: float | None) -> Inputs:
    """`given` is a path, an array, a Pillow image, or a list of those."""
    items = (
        [given] if isinstance(given, str | os.PathLike | Image.Image) or hasattr(given, "shape") else given
    )
    if not hasattr(items, "__iter__") or isinstance(items, dict | bytes):
        raise DataError(f"predict takes paths, arrays or Pillow images, not {type(given).__name__}")
    items = list(items)
    if items and isinstance(items[0], list | int | float):
        items = [as_array(items, "the input")]
    parts: list[str | Samples] = []
    for index, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            parts.append(_at_path(os.fspath(item), encoding))
        else:
            read = _of_image if isinstance(item, Image.Image) else _of_array
            parts.append(read(item, encoding, index if len(items) > 1 else None))
    sources: list[Samples] = []
    for are_files, group in groupby(parts, lambda part: isinstance(part, str)):
        run: list[Any] = list(group)
        sources += [ImageFiles(Path(), run)] if are_files else run
    notes: list[str] = []
    # Each raises for input that the model cannot take, before the framework is loaded.
    for index, source in enumerate(sources):
        if isinstance(source, ImageFiles):
            encoding.require_image_input()
        else:
            sources[index], matching = by_heading(source, encoding.headings)
            encoding.layout(sources[index])  # type: ignore[arg-type]
            notes += matching
    named = frozenset(part for part in parts if isinstance(part, str))
    return Inputs([each for each in sources if len(each)], encoding, named, profile, value_range, notes=notes)


def _at_path(written: str, encoding: Encoding) -> str | Samples:
    path = Path(written).expanduser()
    if path.is_dir() and (listing := list_folder(path)).image_count:
        return ImageFiles(Path(), [str(path / name) for name in listing.all_images()])
    if not path.exists() and written not in CLASS_NAMES:
        raise DataError(f"there is no file or folder at {written}")
    if path.is_file() and not holds_samples(path.name):
        return str(path) if written.startswith("~") else written
    if path.suffix.lower() == ".npy" and _is_one_sample(find(path)[1].parts["train"].samples, encoding):
        return _of_array(np.load(path, allow_pickle=False), encoding, None, written)
    if is_archive(path.name) and (listing := list_folder(folder := unpacked_archive(path))).image_count:
        return ImageFiles(folder, listing.all_images())
    parts = find(written)[1].parts
    samples = (parts.get("test") or next(iter(parts.values()))).samples
    if isinstance(samples, ImageFiles):
        return ImageFiles(Path(), [str(samples.root / name) for name in samples.names])
    return samples


def _of_array(item: Any, encoding: Encoding, index: int | None, name: str = "") -> ArraySamples:
    array = as_array(item, origin := "array" if index is None else f"array {index}")
    if not _is_one(array.shape, encoding):
        return ArraySamples.of(array, origin)
    return replace(ArraySamples.of(array[None], origin), row_names=[name or f"array[{index or 0}]"])


def _of_image(image: Image.Image, encoding: Encoding, index: int | None) -> Samples:
    name = getattr(image, "filename", "") or f"image[{index or 0}]"
    encoding.require_image_input()
    if encoding.picture_shape[-1] not in (1, 3, 4):
        raise DataError(
            f"the model takes {encoding.picture_shape[-1]} bands, which no Pillow image has; pass its path"
        )
    try:
        if (file := getattr(image, "fp", None)) and has_deep_colour(image):
            pixels = deep_colour_pixels(file)
        elif encoding.scale.takes_255_as_white:
            shown = upright(image)
            return Opened(Path(), [name], shown_picture(shown, encoding.picture_shape, encoding.fit), shown)
        else:
            pixels = as_shown(image)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {printable(name)} ({error})") from None
    return replace(ArraySamples.of(pixels[None], name), row_names=[name], channels_last=True)


def _is_one_sample(samples: Samples, encoding: Encoding) -> bool:
    return isinstance(samples, ArraySamples) and _is_one((samples.count, *samples.shape), encoding)


def _is_one(shape: tuple[int, ...], encoding: Encoding) -> bool:
    """Whether an array is one sample rather than a batch."""
    picture = encoding.picture_shape
    if (
        len(shape) < 2
        or shape in (encoding.shape, picture, (picture[-1], *picture[:-1]))
        or (*shape, 1) == picture
    ):
        return len(shape) > 0
    if len(picture) == 4:
        return len(shape) == 3 or (len(shape) == 4 and shape[-1] == picture[-1])
    if len(picture) != 3 or shape[1:] in (encoding.shape, picture[:-1], (math.prod(picture),)):
        return False
    return len(shape) == 2 or (len(shape) == 3 and shape[-1] in (1, 3, 4, picture[-1]))
