"""Finds the column that says which samples belong together: those of one patient, video or the like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cnnspec.data.samples import Array, words_of
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

NO_GROUPS = "none"

# Widest first: a patient has several studies, and a study several slides.
_UNITS = (
    "group",
    "patient|subject|subj|participant|person|individual|speaker|writer|user|donor|animal|case|pid|mrn|mouse",
    "study|exam|session|video|movie|clip|recording|record|scene|sequence|trial",
    "lesion|slide|wsi|specimen|series|scan",
)
_INDIVIDUALS = 1
# These may as well name a study arm, an annotator or a first, second and third visit.
_AMBIGUOUS = ("group", "user", "case", "study", "exam", "session", "scene", "sequence", "series", "trial")
_ID_WORDS = ("id", "ids", "uid", "uuid", "no", "nr", "num", "number", "name", "code", "key", "idx", "index")
# These leave the unit as it is: `anon_patient`, `video_file`.
_QUALIFIERS = (
    "anon|anonymous|anonymised|anonymized|hash|hashed|source|src|orig|original|parent|file|filename|path"
)
# Any other `…_id` counts if it has this many values; with fewer it is a kind of thing, such as a camera.
_FEWEST_IDS = 20
# What an ambiguous column needs to win over a narrower one.
_ENOUGH_GROUPS = 10


@dataclass(frozen=True, eq=False)
class _Candidate:
    heading: str
    unit: str
    place: int
    values: Array
    count: int

    def holds(self, other: "_Candidate") -> bool:
        """Whether each of the other's groups lies within one of these."""
        known = other.values != ""
        pairs = set(zip(other.values[known].tolist(), self.values[known].tolist(), strict=True))
        return len(pairs) == other.count and all(own for _, own in pairs)

    def yields_to(self, other: "_Candidate") -> bool:
        # A bare `trial` is mostly counted afresh for each person, so its many values prove nothing.
        is_narrower = other.count > self.count and words_of(other.heading) != ["trial"]
        is_plain_individual = other.place == _INDIVIDUALS and other.unit not in _AMBIGUOUS
        if self.unit not in _AMBIGUOUS:
            return is_narrower and is_plain_individual and not self.holds(other)
        return (is_narrower or is_plain_individual) and not (
            self.count >= _ENOUGH_GROUPS and self.holds(other)
        )


def _unit(heading: str) -> tuple[int, str] | None:
    """The unit's place in `_UNITS` and its name. Any other id comes last; `patient_age` has none."""
    words = [word for word in words_of(heading) if word not in ("instance", "train", "val", "test")]
    is_id = bool(words) and any(word in _ID_WORDS for word in (words[0], words[-1]))
    named = [word for word in words if word not in _ID_WORDS]
    nouns = [word for word in named if word not in _QUALIFIERS.split("|")]
    spellings = {nouns[-1].removesuffix(end) for end in ("", "s", *_ID_WORDS)} if nouns else set()
    for place, units in enumerate(_UNITS):
        if (found := spellings & set(units.split("|"))) and (len(nouns) == 1 or (is_id and place)):
            return place, min(found)
    return (len(_UNITS), "") if named and words[-1] in ("id", "uid", "uuid") else None


def names_a_group(heading: str) -> bool:
    """Whether the heading alone tells. `mouse` may as well head one class of a one-hot table."""
    unit = _unit(heading)
    return unit is not None and unit[0] < len(_UNITS) and words_of(heading) != ["mouse"]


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
        if (found := _unit(heading)) is None:
            continue
        place, unit = found
        values = group_values(cells)[rows]
        known = values != ""
        distinct, numbers = np.unique(values[known], return_inverse=True)
        fewest = _FEWEST_IDS if place == len(_UNITS) else 3
        # A column that is the same throughout each class only restates the label.
        pairs = np.unique(np.stack([numbers, labels[known]]), axis=1)
        if fewest <= len(distinct) < known.sum() and pairs.shape[1] > len(np.unique(labels[known])):
            candidates.append(_Candidate(heading, unit, place, values, len(distinct)))
    candidates.sort(key=lambda each: (each.place, each.count, each.heading))
    return next((each.heading for each in candidates if not any(map(each.yields_to, candidates))), None)
