"""Matches the columns of a table to those of the training table, by their headings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cnnspec.data.samples import ArraySamples
from cnnspec.errors import DataError
from cnnspec.shapes import square_picture
from cnnspec.text import listed


def _folded(heading: str) -> str:
    return "".join(heading.casefold().split())


def _numbered_series(headings: Sequence[str]) -> list[str] | None:
    """Headings that differ only in their numbers (`pixel10`, `3x14`), in the order of those numbers."""
    if len({re.sub(r"\d+", "0", _folded(heading)) for heading in headings}) != 1:
        return None
    return sorted(headings, key=lambda heading: [int(n[:18]) for n in re.findall(r"\d+", heading)])


def model_order(headings: Sequence[str]) -> tuple[str, ...]:
    """The file's order, unless sorting as text (`p1`, `p10`, `p2`) has scrambled a numbered series."""
    is_sorted_as_text = list(headings) == sorted(headings)
    return tuple((is_sorted_as_text and _numbered_series(headings)) or headings)


def by_heading(samples: ArraySamples, wanted: Sequence[str]) -> tuple[ArraySamples, list[str]]:
    """The samples with the `wanted` columns, and notes for the user."""
    own = samples.headings
    if not own or not wanted or tuple(own) == tuple(wanted):
        return samples, []
    places = {_folded(heading): index for index, heading in enumerate(own)}
    if len(places) < len(own):  # Headings that differ only in case.
        places = {}
    places |= {heading: index for index, heading in enumerate(own)}
    found = [places.get(heading, places.get(_folded(heading))) for heading in wanted]
    order = [index for index in found if index is not None]
    how = "by their headings"
    if len(order) < len(wanted):
        series = _numbered_series(own)
        if not (series and len(own) == len(wanted) and _numbered_series(wanted) == list(wanted)):
            missing = (heading for heading, index in zip(wanted, found, strict=True) if index is None)
            raise DataError(
                f"{samples.origin} lacks the training data's columns {listed(missing)}; "
                "columns match by their headings, so give them those names"
            )
        order, how = [places[heading] for heading in series], "in the order of their numbers"
    shape = square_picture(len(order)) or (len(order),)
    matched = replace(
        samples,
        shape=shape,
        headings=tuple(wanted),
        chunks=lambda: (c.reshape(len(c), -1)[:, order].reshape(-1, *shape) for c in samples.chunks()),
    )
    unused = [own[index] for index in sorted(set(range(len(own))) - set(order))]
    rest = f" These are not used: {listed(unused)}." if unused else ""
    return matched, [f"The columns of {samples.origin} are taken {how}.{rest}"]
