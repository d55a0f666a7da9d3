"""Parquet files as Hugging Face has them, with each picture's bytes in a column."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

from cnnspec.data.containers.unpacking import Unpacker, unpacked
from cnnspec.data.samples import split_in_path
from cnnspec.errors import DataError, MissingExtraError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import listed

_ROWS_AT_ONCE = 64
_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png"}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if find_spec("pyarrow") is None:
        raise DataError(str(MissingExtraError(f"{path} is a Parquet file, and reading it", "parquet")))
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        kind = foreign_kind(path) or ("not a whole Parquet file", "download it again")
        raise DataError(f"{path} is {kind[0]}; {kind[1]}") from None


def records(path: Path) -> Iterator[dict[str, Any]]:
    """Its rows, with the names of the classes where the file has those."""
    with _opened(path) as file:
        saved = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = saved.get("info", {}).get("features", {})
        names = {
            key: own.get("feature", own).get("names")
            for key, own in features.items()
            if isinstance(own, dict) and isinstance(own.get("feature", own), dict)
        }

        def named(value: Any, classes: Sequence[str] | None) -> Any:
            if classes and isinstance(value, list):
                return [named(each, classes) for each in value]
            # A test split's labels are -1.
            return (
                (classes[value] if 0 <= value < len(classes) else None)
                if classes and type(value) is int
                else value
            )

        for batch in file.iter_batches(_ROWS_AT_ONCE):
            for row in batch.to_pylist():
                yield {key: named(value, names.get(key)) for key, value in row.items()}


def _content(value: Any) -> bytes | None:
    own = value.get("bytes") if isinstance(value, dict) else value
    return own if isinstance(own, bytes) else None


def holds_pictures(path: Path) -> bool:
    return any(map(_content, next(records(path), {}).values()))


def unpacked_parquet(root: Path, paths: Sequence[Path]) -> Path:
    """A folder for each split, with its pictures and a `metadata.jsonl` of all else."""
    by_split: dict[str, list[Path]] = {}
    for path in paths:
        by_split.setdefault(split_in_path(path.relative_to(root)) or "train", []).append(path)
    for own in by_split.values():
        if len(folders := dict.fromkeys(str(path.parent) for path in own)) > 1:
            raise DataError(f"{listed(folders)} each hold a data set of Parquet files; pass one of them")
    return unpacked(paths, partial(_unpack, by_split))


def _unpack(by_split: dict[str, list[Path]], into: Unpacker) -> None:
    for split, paths in by_split.items():
        lines, columns = [], list[str]()
        for path in paths:
            with _opened(path) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                into.require_room(sum(group.total_byte_size for group in groups), file.metadata.num_rows)
        for number, row in enumerate(row for path in paths for row in records(path)):
            columns = columns or [key for key, value in row.items() if _content(value)]
            for place, key in enumerate(columns):
                content = _content(row[key]) or b""
                # The reader goes by content, whatever the suffix.
                row[key] = (
                    f"row-{number}{f'-column-{place + 1}' * bool(place)}{_SUFFIXES.get(content[:2], '.webp')}"
                )
                into.write(f"{split}/{row[key]}", BytesIO(content), len(content))
            lines.append(json.dumps(row, default=str))
        content = "\n".join(lines).encode()
        into.write(f"{split}/metadata.jsonl", BytesIO(content), len(content))
