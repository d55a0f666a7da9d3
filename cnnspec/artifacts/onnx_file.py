"""An ONNX file with its card, and a checksum, in its metadata."""

import base64
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64

from cnnspec.artifacts.card import SEEN, ModelCard
from cnnspec.artifacts.migrations import is_format_1
from cnnspec.compiler.file_size import listed_samples
from cnnspec.errors import RunError
from cnnspec.onnx_backend.session import Session

if TYPE_CHECKING:
    from onnx import ModelProto

_CARD, _SEEN, _CHECKSUM = "cnnspec", "cnnspec.seen", "cnnspec.checksum"
_BLANK = "-" * 16


def _checksum(content: bytes, value: str) -> str:
    """Of all but its own value."""
    start, view = content.rfind(value.encode()), memoryview(content)
    digest = xxh3_64(view[:start])
    digest.update(view[start + len(value) :])
    return digest.hexdigest()


def is_onnx(path: Path) -> bool:
    """Rather than a Keras file, whatever name it was given."""
    return path.suffix.lower() != ".keras" and not zipfile.is_zipfile(path)


def onnx_bytes(model: "ModelProto", card: ModelCard | None) -> bytes:
    model.ClearField("metadata_props")
    if card is None:
        return bytes(model.SerializeToString())
    card = card.listing(listed_samples(model.graph.ByteSize()))
    written = json.dumps(card.to_json(), separators=(",", ":"), ensure_ascii=False).encode(
        errors="backslashreplace"
    )
    for key, value in {
        _CARD: written,
        _SEEN: base64.b64encode(card.seen.tobytes()),
        _CHECKSUM: _BLANK,
    }.items():
        model.metadata_props.add(key=key, value=value)
    content: bytes = model.SerializeToString()
    before, _, after = content.rpartition(_BLANK.encode())
    return before + _checksum(content, _BLANK).encode() + after


def open_onnx(path: Path) -> tuple[ModelCard, Session]:
    """Raises RunError if the file is damaged. The session takes samples that are already fitted."""
    session = Session(content := path.read_bytes())
    try:
        metadata = session.on_all_cores.get_modelmeta().custom_metadata_map
    except Exception:  # ONNX Runtime has many kinds of error, with no base of their own.
        raise RunError(f"{path} is damaged, or is not an ONNX file") from None
    if _CARD not in metadata:
        raise RunError(f"{path} was not exported from a run, so its classes are not known")
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(content, metadata[_CHECKSUM]):
        raise RunError(f"{path} is damaged. If you changed it on purpose, remove its metadata `{_CHECKSUM}`")
    try:
        is_format_1(saved := json.loads(metadata[_CARD]), path)  # It refuses a later format.
        card = ModelCard.from_json(saved, np.frombuffer(base64.b64decode(metadata[_SEEN]), SEEN))
    except (ValueError, LookupError, TypeError):
        raise RunError(f"{path} is damaged") from None
    if session.on_all_cores.get_inputs()[0].type == "tensor(uint8)":
        from cnnspec.onnx_backend.any_size import without_fitting

        session = Session(without_fitting(content))
    return card, session
