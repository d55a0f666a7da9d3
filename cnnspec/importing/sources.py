"""A model's architecture, from a `.keras`, `.h5`, TF.js or JSON file, JSON text, or the model itself."""

import json
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from cnnspec.errors import CnnspecError, UsageError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import printable

MAX_BYTES = 32 << 20
"""The limit on the architecture's JSON."""

ZIP_START, HDF5_START = b"PK", b"\x89HDF"
_IN_A_FOLDER = ("config.json", "model.keras", "model.json", "keras_model.h5")


class ModelError(CnnspecError):
    """A Keras model cannot be read, or has something that no spec can express."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n  ".join(map(printable, lines)))


class NoArchitecture(ModelError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} holds no architecture; save the whole model, with `model.save`")


def architecture(model: Any) -> dict[str, Any]:
    if isinstance(model, str) and model.lstrip("\ufeff \t\r\n").startswith("{"):
        return _parsed(model.encode(errors="replace"), "the text")
    if isinstance(model, str | os.PathLike):
        return _from_file(model_file(Path(model).expanduser()))
    if not hasattr(model, "to_json") or type(model).__module__.startswith("cnnspec."):
        raise UsageError(f"give a Keras model, its file or its JSON, not a {type(model).__name__}")
    try:
        text = model.to_json()
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ModelError("Keras cannot describe this model:", " ".join(str(error).split())[:300]) from error
    version = getattr(sys.modules.get("keras"), "__version__", "")
    return {"keras_version": version} | _parsed(text.encode(), "the model")


def read_json(stream: IO[bytes], name: str) -> dict[str, Any]:
    return _parsed(stream.read(MAX_BYTES + 1), name)


def model_file(path: Path) -> Path:
    """The file itself, or the one that holds a folder's model."""
    for name in _IN_A_FOLDER:
        if (path / name).is_file():
            return path / name
    if path.is_dir() or path.suffix == ".pb":
        raise ModelError(f"{path} is not a Keras model; a SavedModel keeps no layers, so save it as `.keras`")
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _from_file(path: Path) -> dict[str, Any]:
    with reading(path), path.open("rb") as stream:
        start = stream.peek(4)
        if start.startswith(ZIP_START):
            return _from_archive(path)
        if (kind := foreign_kind(path)) and not start.lstrip().startswith((HDF5_START, b"{", b"\xef")):
            raise ModelError(f"{path} is {kind[0]}, and not a Keras model")
        return _from_hdf5(path) if start.startswith(HDF5_START) else read_json(stream, str(path))


def _from_archive(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            if kind := foreign_kind(path):
                raise ModelError(f"{path} is {kind[0]}, and not a Keras model")
            raise NoArchitecture(path)
        with archive.open("config.json") as member:
            saved = read_json(member, str(path))
        with suppress(LookupError, ValueError, TypeError), archive.open("metadata.json") as member:
            saved["keras_version"] = json.loads(member.read(MAX_BYTES))["keras_version"]
        return saved


def _from_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        text, version = file.attrs.get("model_config"), file.attrs.get("keras_version", "")
    if not isinstance(text, str | bytes):
        raise NoArchitecture(path)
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
    if isinstance(saved, dict) and isinstance(topology := saved.get("modelTopology"), dict):
        if saved.get("format") == "graph-model" or "node" in topology:
            raise ModelError(
                f"{name} is a TF.js graph model, which keeps no layers;",
                "give a TF.js layers model, or the Keras file that this was converted from",
            )
        # The converter for Python's files wraps the model, and TF.js itself does not.
        saved = topology | inner if isinstance(inner := topology.get("model_config"), dict) else topology
    if not (isinstance(saved, dict) and {"class_name", "config"} <= saved.keys()):
        raise ModelError(f"{name} is JSON, but not what `model.to_json()` gives")
    return saved
