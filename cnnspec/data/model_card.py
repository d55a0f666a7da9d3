"""What travels inside `model.keras` so that the file alone is enough to evaluate and predict."""

import json
import os
import zipfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cnnspec.compiler.head import Head
from cnnspec.data.dataset import Dataset
from cnnspec.data.encoding import Encoding
from cnnspec.data.fitting import FIT_VERBS, Fit
from cnnspec.data.samples import Array
from cnnspec.errors import RunError
from cnnspec.layers.call import Shape

FORMAT = 1
MEMBER = "cnnspec.json"
_MAX_BYTES = 16 << 20
_TRAINING_KEYS = 32


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    format: int = FORMAT
    spec: str
    classes: tuple[str, ...]
    input_shape: Shape
    fit: Fit
    value_scale: float
    head: Head
    data_name: str
    picture_shape: Shape = ()
    """For a flat input, the picture that was flattened into it."""
    bounded: bool = True
    """Whether the training values ran from 0 to 1 / value_scale."""
    data_fingerprint: str = ""
    held_out: bool = False
    training_keys: tuple[str, ...] = ()
    """Hashes of a few training samples, by which `evaluate` recognises the training data."""

    @classmethod
    def of(cls, dataset: Dataset, *, spec: str, head: Head) -> "ModelCard":
        return cls(
            spec=spec,
            classes=dataset.classes,
            input_shape=dataset.shape,
            fit=dataset.fit,
            value_scale=dataset.value_scale,
            head=head,
            data_name=Path(dataset.name).name,
            picture_shape=dataset.encoding.picture_shape,
            bounded=dataset.encoding.peak is not None,
            data_fingerprint=dataset.fingerprint,
            held_out=dataset.held_out,
            training_keys=tuple(f"{key:016x}" for key in np.unique(dataset.train.keys)[-_TRAINING_KEYS:]),
        )

    @property
    def encoding(self) -> Encoding:
        peak = round(1 / self.value_scale, 6) if self.bounded else None
        return Encoding(self.input_shape, self.picture_shape or self.input_shape, self.fit, peak)


def add_card(path: str | os.PathLike[str], card: ModelCard) -> None:
    """Adds the card to a `.keras` file, which Keras still opens. Not atomic: call it before the rename."""
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(MEMBER, json.dumps(asdict(card), indent=1))


def model_path(run: str | os.PathLike[str]) -> Path:
    """The `.keras` file of a run folder, or the file itself."""
    path = Path(run).expanduser()
    if not path.exists():
        raise RunError(f"there is no run folder or model at {path}")
    if path.is_dir() and not (path / "model.keras").is_file():
        raise RunError(f"{path} has no model.keras; finish a stopped run with `--resume`")
    return path / "model.keras" if path.is_dir() else path


def read_card(run: str | os.PathLike[str]) -> ModelCard:
    path = model_path(run)
    try:
        with zipfile.ZipFile(path) as archive:
            if MEMBER not in archive.namelist():
                raise RunError(f"{path} was not saved by `cnnspec train`, so its classes are not known")
            with archive.open(MEMBER) as member:
                saved = json.loads(member.read(_MAX_BYTES))
        if saved["format"] != FORMAT:
            raise RunError(f"{path} has format {saved['format']}, and this cnnspec reads format {FORMAT}")
        known = {field.name: saved[field.name] for field in fields(ModelCard) if field.name in saved}
        frozen: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in known.items()}
        card = ModelCard(**frozen)
        sound = (
            card.fit in FIT_VERBS
            and card.head in get_args(Head)
            and card.value_scale > 0
            and all(isinstance(name, str) for name in card.classes)
            and all(isinstance(side, int) and side > 0 for side in card.input_shape)
            and np.prod(card.encoding.picture_shape) == np.prod(card.input_shape)
        )
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError):
        sound = False
    if not sound:
        raise RunError(f"{path} is damaged, or is not a `.keras` file")
    return card


def probabilities(outputs: Array, head: Head) -> Array:
    """(N, classes) probabilities from what a model gives. One unit speaks for the second class."""
    values = np.asarray(outputs, np.float32).reshape(len(outputs), -1)
    if head == "logits":
        if values.shape[1] == 1:
            values = np.hstack([np.zeros_like(values), values])
        values = np.exp(values - values.max(axis=1, keepdims=True))
    elif values.shape[1] == 1:
        return np.hstack([1 - values, values])
    return np.asarray(values / np.maximum(values.sum(axis=1, keepdims=True), np.float32(1e-30)))
