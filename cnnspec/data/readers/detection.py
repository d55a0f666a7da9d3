"""Recognises data for object detection, whose boxes' classes must not pass for the pictures'."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cnnspec.data.readers.table import Table, TableRow
from cnnspec.data.samples import words_of
from cnnspec.errors import DataError
from cnnspec.text import listed

_LOOKED_AT = 1 << 20
_FORMATS = {
    "Pascal VOC": rb"<bndbox>",
    "COCO": rb'"(bbox|iscrowd)" ?:',
    "CVAT": rb"<box label=",
    "LabelMe": rb'"shape_type"',
    "Label Studio": rb'"(rectangle|polygon)labels"',
    "YOLO": rb"\A\s*\d+( +[01](\.\d+)?(e-\d+)?){4,}\s",
}
_BOXES = re.compile("b?box(es)?|objects|bounding_?box(es)?|[xy]_?(min|max)|bbox_.*|prediction_string")
_CORNERS = re.compile("(roi_)?([xy]_?\\d?|w|h|left|top|width|height)")


class DetectionError(DataError):
    def __init__(self, evidence: str, way_out: str) -> None:
        super().__init__(
            f"this is an object detection set: {evidence}. cnnspec does not learn boxes; {way_out}"
        )


def box_format(path: Path) -> str | None:
    """The name of the format, if the file has boxes."""
    with suppress(OSError), path.open("rb") as file:
        content = file.read(_LOOKED_AT)
        file.seek(max(file.tell(), path.stat().st_size - _LOOKED_AT))
        content += file.read() + b"\n"
        return next((name for name, pattern in _FORMATS.items() if re.search(pattern, content)), None)
    return None


def refuse_boxes(table: Table, column: int, rows: Sequence[TableRow]) -> None:
    """One box with other names than a detector's, as GTSRB has, only says where the one thing is."""
    headings = ["_".join(words_of(cell)) for cell in table.head[0]]
    boxes = [cell for cell, words in zip(table.head[0], headings, strict=True) if _BOXES.fullmatch(words)]
    corners = [cell for cell, words in zip(table.head[0], headings, strict=True) if _CORNERS.fullmatch(words)]
    is_repeated = len({cells[column] for _, cells in rows}) < 0.95 * len(rows)
    if boxes or (len(corners) >= 4 and is_repeated):
        raise DetectionError(
            f"{table.path} has boxes, in {listed(boxes or corners, 4)}",
            "to learn one of its columns for the whole picture, name it with `--target`",
        )
