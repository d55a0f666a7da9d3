"""Numbers and flags as people write them in a table."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.errors import DataError
from cnnspec.text import quoted

FLAGS = dict.fromkeys(("0", "0.0", "false", "no"), 0) | dict.fromkeys(("1", "1.0", "true", "yes"), 1)
_UNIT = re.compile(r"^([-+]?)[$€£¥₹]\s*|\s*[$€£¥₹%°]$")
_EXPONENT = r"([eE][-+]?[0-9]+)?"
# The same cell, read with a decimal point and with a decimal comma.
_WITH_POINT, _WITH_COMMA = (
    re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group} '][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        + _EXPONENT
    )
    for mark, group in (".,", ",.")
)


def _bare(cell: str) -> str:
    return _UNIT.sub(r"\1", re.sub("[\xa0\u202f]", " ", cell).replace("−", "-"))


def is_amount(cell: str) -> bool:
    return bool(_WITH_POINT.fullmatch(bare := _bare(cell)) or _WITH_COMMA.fullmatch(bare))


def amounts(cells: Sequence[str], place: Callable[[int], str]) -> Array:
    """A whole column, which has one way of writing numbers. Raises DataError, naming a cell's `place`."""
    bare = [_bare(cell) for cell in cells]
    by_point, by_comma = (
        np.array([bool(form.fullmatch(cell)) for cell in bare]) for form in (_WITH_POINT, _WITH_COMMA)
    )
    if not (by_point.all() or by_comma.all()):
        is_number = by_point | by_comma
        row = int((max(by_point, by_comma, key=np.sum) if is_number.all() else is_number).argmin())
        problem = "has another decimal mark than the other rows" if is_number.all() else "is not a number"
        found = f"has {quoted(cells[row])}, which {problem}" if cells[row] else "has no value"
        raise DataError(f"{place(row)} {found}; mend it, or remove the line")
    # Where every comma has three digits after it, money and numbers under 1,000 tell that it groups them.
    unclear = (
        [row for row, cell in enumerate(bare) if "," in cell] if by_point.all() and by_comma.all() else []
    )
    if len(unclear) == len(bare) and bare == list(cells) and not any(cell.endswith("00") for cell in bare):
        raise DataError(
            f"{place(0)} has {quoted(cells[0])}, where the comma could mark thousands or decimals; "
            "save the column with no thousands mark and with a decimal point"
        )
    if by_point.all():
        return np.array([re.sub("[, ']", "", cell) for cell in bare], np.float64)
    return np.array([re.sub("[. ']", "", cell).replace(",", ".") for cell in bare], np.float64)
