"""A model's architecture, from a `.keras`, `.h5` or JSON file, from JSON text, or from the model itself."""

import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from cnnspec.errors import CnnspecError, UsageError
from cnnspec.text import printable

MAX_BYTES = 32 << 20
"""The limit on the architecture's JSON; the weights are never read."""

_NO_ARCHITECTURE = "holds no architecture; save the whole model, with `model.save`"


class ModelError(CnnspecError):
    """A Keras model cannot be read, or has something that no spec can express."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n  ".join(map(printable, lines)))


def architecture(model: Any) -> dict[str, Any]:
    if isinstance(model, str) and model.lstrip("\ufeff \t\r\n").startswith("{"):
        return _parsed(model.encode(errors="replace"), "the text")
    if isinstance(model, str | os.PathLike):
        return _from_file(Path(model).expanduser())
    if not hasattr(model, "to_json"):
        raise UsageError(f"give a Keras model, its file or its JSON, not a {type(model).__name__}")
    try:
        text = model.to_json()
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ModelError("Keras cannot describe this model:", " ".join(str(error).split())[:300]) from error
    return _parsed(text.encode(), "the model")


def read_json(stream: IO[bytes], name: str) -> dict[str, Any]:
    return _parsed(stream.read(MAX_BYTES + 1), name)


def _from_file(path: Path) -> dict[str, Any]:
    if (path / "config.json").is_file():
        return _from_file(path / "config.json")
    if (path / "model.keras").is_file():
        return _from_file(path / "model.keras")
    if path.is_dir() or path.suffix == ".pb":
        raise ModelError(f"{path} is not a Keras model; a SavedModel keeps no layers, so save it as `.keras`")
    try:
        with path.open("rb") as stream:
            start = stream.peek(4)
            if start.startswith(b"PK"):
                return _from_archive(path)
            return _from_hdf5(path) if start.startswith(b"\x89HDF") else read_json(stream, str(path))
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _from_archive(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            raise ModelError(f"{path} {_NO_ARCHITECTURE}")
        with archive.open("config.json") as member:
            return read_json(member, str(path))


def _from_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        text, version = file.attrs.get("model_config"), file.attrs.get("keras_version", "")
    if not isinstance(text, str | bytes):
        raise ModelError(f"{path} {_NO_ARCHITECTURE}")
    saved = _parsed(text.encode(errors="replace") if isinstance(text, str) else text, str(path))
    return saved | {"keras_version": version.decode(errors="replace") if type(version) is bytes else version}


def _parsed(content: bytes, name: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise ModelError(f"{name} is no Keras model, or its architecture takes over {MAX_BYTES >> 20} MiB")
    try:
        saved = json.loads(content)
        if isinstance(saved, str):  # `json.dump(model.to_json(), file)` quotes it once more.
            saved = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{name} is not a `.keras` or `.h5` file, nor a model's JSON ({error})") from None
    if not (isinstance(saved, dict) and {"class_name", "config"} <= saved.keys()):
        raise ModelError(f"{name} is JSON, but not what `model.to_json()` gives")
    return saved
