"""Finds the column that says which samples belong together: those of one patient, video or the like."""

from collections.abc import Mapping, Sequence

import numpy as np

from cnnspec.data.samples import Array, words_of
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

NO_GROUPS = "none"

# Widest first: a patient has several studies, and a study several slides.
_UNITS = (
    "group",
    "patient|subject|subj|participant|person|individual|speaker|writer|user|donor|animal|case|pid",
    "study|exam|session|video|movie|clip|recording|record|scene|sequence|trial",
    "lesion|slide|wsi|specimen|series|scan",
)
_ID_WORDS = ("id", "ids", "uid", "uuid", "no", "nr", "num", "number", "name", "code", "key", "idx", "index")
# Any other `…_id` counts if it has this many values; with fewer it is a kind of thing, such as a camera.
_FEWEST_IDS = 20


def _precedence(heading: str) -> int | None:
    """Lower for a wider unit; `len(_UNITS)` for any other id; None for other headings (`patient_age`)."""
    words = [word for word in words_of(heading) if word not in ("instance", "train", "val", "test")]
    is_id = bool(words) and any(word in _ID_WORDS for word in (words[0], words[-1]))
    nouns = [word for word in words if word not in _ID_WORDS]
    spellings = {nouns[-1].removesuffix(end) for end in ("", "s", *_ID_WORDS)} if nouns else set()
    for place, units in enumerate(_UNITS):
        if spellings & set(units.split("|")) and (len(nouns) == 1 or (is_id and place)):
            return place
    return len(_UNITS) if nouns and words[-1] in ("id", "uid", "uuid") else None


def names_a_group(heading: str) -> bool:
    return _precedence(heading) in range(len(_UNITS))


def group_values(cells: Sequence[str]) -> Array:
    """As they are compared: `P1` is `p1`, and a program's `7.0` is 7."""
    return np.array([cell.strip().casefold().removesuffix(".0") for cell in cells], str)


def group_column(
    columns: Mapping[str, Sequence[str]], labels: Array, rows: Array, asked: str | None
) -> str | None:
    """The heading that was asked for, or else one that plainly names groups. `labels` are for `rows`."""
    if asked == NO_GROUPS:
        return None
    if asked is not None:
        matching = [name for name in columns if "".join(words_of(name)) == "".join(words_of(asked))]
        if not matching:
            has = f"its other columns are {listed(columns, 10)}" if columns else "it has no other columns"
            raise DataError(f"the data has no column `{printable(asked)}` to group by; {has}")
        return asked if asked in matching else matching[0]
    candidates = []
    for heading, cells in columns.items():
        if (place := _precedence(heading)) is None:
            continue
        values = group_values(cells)[rows]
        known = values != ""
        distinct, numbers = np.unique(values[known], return_inverse=True)
        fewest = _FEWEST_IDS if place == len(_UNITS) else 3
        # A column that is the same throughout each class only restates the label.
        pairs = np.unique(np.stack([numbers, labels[known]]), axis=1)
        if fewest <= len(distinct) < known.sum() and pairs.shape[1] > len(np.unique(labels[known])):
            candidates.append((place, len(distinct), heading))
    return min(candidates)[2] if candidates else None
