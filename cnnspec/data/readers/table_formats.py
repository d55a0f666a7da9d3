"""Tables that are not CSV, as the lines of one: sheets, JSON, Parquet and lists with spaces."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.data.containers import parquet
from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.numbers import is_amount
from cnnspec.data.samples import split_named
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import byte_size, listed

OF_RECORDS = (".jsonl", ".ndjson", ".json", ".parquet")
"""These have no line of headings, so their first row is their line 1."""
MOST_BYTES, MOST_CELLS = 500 * 10**6, 50_000_000
_PATH_FIRST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:\s+(.*))?", re.IGNORECASE)
_FEWEST_PACKED = 64
Rows = Iterable[Sequence[Any]]


def as_csv(path: Path, text: Callable[[], Iterator[str]]) -> list[str] | None:
    """None for a file that is CSV already. `text` gives the lines of a text file."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        rows: Rows | None = _of_workbook(path)
    elif suffix == ".parquet":
        rows = _of_records(list(parquet.records(path)))
    elif suffix in OF_RECORDS:
        rows = _of_records(_of_json(path, text))
    elif (kind := foreign_kind(path)) and "HTML" not in kind[0]:
        raise DataError(f"{path} is {kind[0]}; {kind[1]}")
    else:
        rows = _of_list(text) if suffix in (".txt", ".lst", ".list") else None
    if rows is None:
        return None
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    return [f"{line}\n" for line in file.getvalue().split("\n")]


def _cell(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else re.sub("[\r\n\0]", " ", str(int(value) if is_whole else value))


def _too_large(path: Path) -> DataError:
    return DataError(f"{path} holds over {byte_size(MOST_BYTES)} or {MOST_CELLS:,} cells; save it as CSV")


def _of_workbook(path: Path) -> Rows:
    from openpyxl import load_workbook

    sheets, cells = dict[str, list[Sequence[Any]]](), 0
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise _too_large(path)
        # It warns of styles and other parts that it does not know.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + len(row) + 1) > MOST_CELLS:
                        raise _too_large(path)
                    sheets.setdefault(sheet.title, []).append(row)
    except DataError:
        raise
    except Exception:  # A damaged workbook raises errors of many kinds.
        kind = foreign_kind(path) or ("damaged, or is no workbook", "save it again, or as `CSV UTF-8`")
        raise DataError(f"{path} is {kind[0]}; {kind[1]}") from None
    filled = {name: rows for name, rows in sheets.items() if sum(any(map(_cell, row)) for row in rows) > 1}
    naming = {
        name: rows
        for name, rows in filled.items()
        if any(_PATH_FIRST.fullmatch(_cell(c)) for row in rows[:20] for c in row)
    }
    if len(found := naming or filled) < 2:
        return next(iter(found.values()), [])
    if not all(map(split_named, found)) or len({rows[0] for rows in found.values()}) > 1:
        raise DataError(
            f"any of the sheets {listed(found)} of {path} could be meant; keep one, or save it as CSV"
        )
    return [
        ("split", *next(iter(found.values()))[0]),
        *((name, *row) for name, rows in found.items() for row in rows[1:] if any(row)),
    ]


def _of_json(path: Path, text: Callable[[], Iterator[str]]) -> list[Any]:
    lines, size = [], 0
    for line in text():
        lines.append(line)
        if (size := size + len(line)) > MOST_BYTES:
            raise _too_large(path)
    number = 0
    try:
        try:
            saved = json.loads("".join(lines))
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            saved = []
            for number, line in enumerate(lines):  # noqa: B007
                saved.append(json.loads(line.strip()) if line.strip() else {})
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}, line {number + getattr(error, 'lineno', 1)} is not JSON") from None
    if isinstance(saved, list):
        return saved
    if not isinstance(saved, dict):
        return []
    lists = {key: own for key, own in saved.items() if isinstance(own, list) and own}
    if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict | list):
        return only
    if lists and all(map(split_named, lists)):
        return [_as_record(each) | {"split": split} for split, own in lists.items() for each in own]
    if len(lists) == len(saved) and all(_PATH_FIRST.fullmatch(str(own[0])) for own in lists.values()):
        return [{"file": name, "label": label} for label, own in lists.items() for name in own]
    return [
        {"file": name} | (own if isinstance(own, dict) else {"label": own}) for name, own in saved.items()
    ]


def _as_record(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return dict(zip(("file", "label"), value, strict=False))
    if not isinstance(value, dict):
        return {"file": value}
    if isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list):  # Label Studio's.
        notes = [each for each in value["annotations"] if isinstance(each, dict)]
        results = (each.get("value", {}) for own in notes[-1:] for each in own.get("result", ()))
        return dict(value["data"]) | {key: own for result in results for key, own in result.items()}
    return {key: own.get("path", own) if isinstance(own, dict) else own for key, own in value.items()}


def _of_records(saved: list[Any]) -> Rows:
    records, columns = list(map(_as_record, saved)), dict[str, list[Any]]()
    keys = dict.fromkeys(key for record in records for key in record)
    if len(keys) * len(records) > MOST_CELLS:
        return []
    for key in keys:
        values = [
            own["choices"] if isinstance(own := record.get(key), dict) and "choices" in own else own
            for record in records
        ]
        columns |= _of_lists(key, values) if any(isinstance(own, list) for own in values) else {key: values}
    return [list(columns), *zip(*columns.values(), strict=True)]


def _of_lists(key: str, values: list[Any]) -> dict[str, list[Any]]:
    """Equally long lists of numbers are pixels or several columns; any others are tags."""
    try:
        table = np.array(values).reshape(len(values), -1)
    except ValueError:
        table = np.zeros((0, 0))
    if table.dtype.kind in "iuf" and table.shape[1] >= _FEWEST_PACKED:
        return {key: [" ".join(map(_cell, row)) for row in table.tolist()]}
    if table.shape[1] > 1 and (table.dtype.kind in "fb" or (table.dtype.kind == "i" and table.max() <= 1)):
        return {f"{key}_{number}": column for number, column in enumerate(table.T.tolist())}
    return {key: ["|".join(map(_cell, own)) if isinstance(own, list) else own for own in values]}


def _of_list(text: Callable[[], Iterator[str]]) -> Rows | None:
    """`path label`, or paths alone. None if it has a CSV's delimiter."""
    lines = [line.strip() for line in text()]
    filled = [line for line in lines[:50] if line and not line.startswith("#")]
    if any(
        all(sign in line for line in filled) and not all(map(_PATH_FIRST.fullmatch, filled[1:]))
        for sign in ",;|"
    ) or all("\t" in line for line in filled):
        return None

    def cells(line: str) -> list[str]:
        if line.startswith("#"):
            return []
        if (numbered := re.fullmatch(r"(\d+) +(\S+/\S+)", line)) or not (
            found := _PATH_FIRST.fullmatch(line)
        ):
            return (
                list(numbered.groups())
                if numbered
                else [line]
                if "/" in line and not is_amount(line.split()[-1])
                else line.split()
            )
        words = (found[2] or "").split()
        return [found[1], *(words if len(words) < 2 or any(map(is_amount, words)) else [found[2]])]

    return list(map(cells, lines))
