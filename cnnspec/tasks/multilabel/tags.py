"""Tags as people write them: in one cell with a separator, or as columns of 0 and 1."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np

from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.names import match_classes
from cnnspec.data.numbers import FLAGS
from cnnspec.data.samples import Array, RawSplit
from cnnspec.errors import DataError
from cnnspec.tasks.classification.labels import in_order
from cnnspec.text import listed

SEPARATORS = {"|": "a bar", ";": "a semicolon", ",": "a comma", " ": "a space"}
_FEWEST_TO_SHARE = 3
Evidence = Literal["none", "some", "plain"]


def tags_in(cell: str, separator: str) -> list[str]:
    """A list as Python or JSON writes it has its brackets and quotes too."""
    if is_list := cell.startswith("[") and cell.endswith("]"):
        cell = cell[1:-1]
    tags = (tag.strip().strip("'\"" if is_list else None) for tag in re.split(f"[{separator}]", cell))
    return list(filter(None, tags))


def separator_of(cells: Collection[str]) -> tuple[str, Evidence]:
    """From the different cells: the signs that part tags, and how plain it is that they do."""
    signs = "".join(sign for sign in "|;," if any(sign in cell for cell in cells))
    # Beside a bar or a semicolon, a comma is part of a name.
    separator = signs.replace(",", "") or signs or " "
    sets = [tags_in(cell, separator) for cell in cells]
    several, alone = [own for own in sets if len(own) > 1], {own[0] for own in sets if len(own) == 1}
    counts = Counter(tag for own in sets for tag in set(own))
    if not several:
        return "|", "none"
    # `golden retriever` is one class, unless `golden` and `retriever` are labels too.
    are_mixes = 2 * sum(alone.issuperset(own) for own in several) > len(several)
    are_recombined = len(sets) > len(counts) and (separator != " " or len(set(map(len, sets))) > 1)
    is_shared = max(counts.values()) > 1
    is_list = any(cell.startswith("[") for cell in cells) or (
        separator != " " and any(alone & {*own} for own in several)
    )
    if are_mixes or are_recombined or is_list or ("|" in separator and is_shared):
        return separator, "plain"
    return (separator, "some") if is_shared or separator != " " else ("|", "none")


def cells_of(raw: RawSplit) -> list[str] | None:
    """None unless each sample has one text or number."""
    if raw.labels is None or raw.labels.size != len(raw.labels):
        return None
    return [
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        for cell in raw.labels.ravel().tolist()
    ]


def flags_of(raw: RawSplit) -> Array | None:
    """None unless the labels are several columns of 0 and 1."""
    if raw.labels is None or raw.labels.ndim != 2 or raw.labels.shape[1] < 2:
        return None
    if raw.labels.dtype.kind in "buif":
        return raw.labels == 1 if ((raw.labels == 0) | (raw.labels == 1)).all() else None
    distinct, places = np.unique(raw.labels.astype(str), return_inverse=True)
    flags = [FLAGS.get(cell.lower()) for cell in distinct.tolist()]
    return None if None in flags else np.array(flags, bool)[places].reshape(raw.labels.shape)


def _written(raw: RawSplit, separator: str) -> tuple[list[str], Array]:
    """The split's own tags, and which of them each sample has."""
    if (flags := flags_of(raw)) is not None:
        return list(raw.headings or map(str, range(flags.shape[1]))), flags
    if (cells := cells_of(raw)) is None:
        raise DataError(f"{raw.labels_origin} has neither tags in one column nor columns of 0 and 1")
    distinct, places = np.unique(cells, return_inverse=True)
    sets = [tags_in(cell, separator) for cell in distinct.tolist()]
    names = {name: number for number, name in enumerate(in_order(tag for own in sets for tag in own))}
    table = np.zeros((len(sets), len(names)), bool)
    for row, own in zip(table, sets, strict=True):
        row[[names[tag] for tag in own]] = True
    return list(names), table[places]


def tag_names(splits: Iterable[RawSplit], separator: str) -> tuple[str, ...]:
    """Those that differ only in case are one, as it is first spelt."""
    first, *others = splits
    if flags_of(first) is not None:
        return tuple(_written(first, separator)[0])
    names: dict[str, str] = {}
    for name in (name for raw in (first, *others) for name in _written(raw, separator)[0]):
        names.setdefault(name.casefold() if len(name) > 2 else name, name)
    return in_order(names.values())


def tag_targets(data: DatasetInfo, classes: tuple[str, ...], separator: str) -> Targets:
    values, strata = {}, {}
    for split, raw in data.splits.items():
        names, own = _written(raw, separator)
        places = match_classes(names, classes)
        if flags_of(raw) is not None and not raw.headings and len(names) == len(classes):
            places = {name: number for number, name in enumerate(names)}
        if unknown := [name for name in names if name not in places]:
            raise DataError(
                f"the {split} split has tags that the model does not know: {listed(unknown)}. "
                f"Tags match by name, and the model's are {listed(classes, 10)}"
            )
        tags = values[split] = np.zeros((len(own), len(classes)), bool)
        for name, column in zip(names, own.T, strict=True):
            tags[:, places[name]] |= column
        # A sample goes where its rarest tag is wanted.
        counts = tags.sum(axis=0)
        order = np.argsort(np.where(counts < _FEWEST_TO_SHARE, len(tags) + 1, counts), kind="stable")
        strata[split] = np.where(tags.any(axis=1), order[tags[:, order].argmax(axis=1)], len(classes))
    return Targets(values, strata, classes)
