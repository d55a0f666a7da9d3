"""All that is needed to use a model. It travels inside `model.keras`, so that the file alone is enough."""

import json
import os
import shutil
import zipfile
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.artifacts.migrations import FORMAT, card_from_format_1, is_format_1
from cnnspec.compiler.additions import Scaling
from cnnspec.compiler.resolve import without_data_path
from cnnspec.data.dataset import Dataset
from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.encoding.profile import Profile, statistics
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.data.resize import FIT_VERBS, Fit
from cnnspec.data.samples import Array
from cnnspec.data.similarity.marks import MARK_BYTES, marks
from cnnspec.data.values import Depth
from cnnspec.errors import RunError
from cnnspec.files import is_whole_zip
from cnnspec.language.diagnostics import SpecError
from cnnspec.shapes import Shape
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import TASKS

MEMBER = "cnnspec.json"
_SEEN_MEMBER = "cnnspec.seen"
_MAX_BYTES = 16 << 20
SEEN = np.dtype([("key", "<u8"), ("mark", "u1", MARK_BYTES)])
"""An exact and a perceptual hash of a sample."""


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    format: int = FORMAT
    spec: str
    """With every setting, except the path of the data."""
    classes: tuple[str, ...]
    input_shape: Shape
    fit: Fit
    value_scale: float
    head: str
    task_name: str = "classification"
    data_name: str
    picture_shape: Shape = ()
    """For a flat input, the picture that was flattened into it."""
    bounded: bool = True
    """Whether the training values ran from 0 to 1 / value_scale."""
    whites: dict[str, float] = field(default_factory=dict)
    whole: bool = True
    dimmest: float = 255.0
    """With the two above, the rest of the `Scale`."""
    headings: tuple[str, ...] = ()
    origin: tuple[float, ...] = ()
    scaling: Scaling | None = None
    """What goes before the network; None if it rescales its input itself."""
    profile: Profile | None = None
    data_fingerprint: str = ""
    held_out: bool = False
    group: str | None = None
    seen: Array = field(default_factory=lambda: np.zeros(0, SEEN), compare=False, repr=False)
    """Each training and validation sample, for `evaluate` to recognise. Format 1 has only a few keys."""

    @classmethod
    def of(cls, dataset: Dataset, task: Task, spec: str, scaling: Scaling | None) -> "ModelCard":
        encoding, train = dataset.encoding, dataset.train
        used = [split for split in (train, dataset.validation) if split]
        seen = np.zeros(sum(map(len, used)), SEEN)
        seen["key"] = np.concatenate([split.keys for split in used])
        seen["mark"] = np.concatenate([marks(split.thumbnails) for split in used])
        return cls(
            spec=without_data_path(spec, CLASS_NAMES),
            classes=dataset.classes,
            input_shape=dataset.shape,
            fit=dataset.fit,
            value_scale=dataset.value_scale,
            head=task.head,
            task_name=task.name,
            data_name=Path(dataset.name).name,
            picture_shape=encoding.picture_shape,
            bounded=encoding.peak is not None,
            whites={depth.name: white for depth, white in encoding.scale.whites.items()},
            whole=encoding.scale.whole,
            dimmest=encoding.scale.dimmest,
            headings=encoding.headings,
            origin=encoding.origin,
            scaling=scaling,
            profile=Profile.of(statistics(train.take(train.spread_indices()), encoding)),
            data_fingerprint=dataset.fingerprint,
            held_out=dataset.held_out,
            group=dataset.group,
            seen=seen[np.argsort(seen["key"], kind="stable")],
        )

    @property
    def task(self) -> Task:
        return TASKS[self.task_name](self.classes, self.head)

    @property
    def encoding(self) -> Encoding:
        peak = float(f"{1 / self.value_scale:.12g}") if self.bounded else None
        scale = Scale(
            peak, {Depth[name]: white for name, white in self.whites.items()}, self.whole, self.dimmest
        )
        shapes = self.input_shape, self.picture_shape or self.input_shape
        return Encoding(*shapes, self.fit, scale, self.headings, self.origin)


def add_card(path: str | os.PathLike[str], card: ModelCard) -> None:
    """Adds the card to a `.keras` file, which Keras still opens. Not atomic: call it before the rename."""
    written = {name: value for name, value in asdict(card).items() if name != "seen"}
    with zipfile.ZipFile(path, "a") as archive:
        if card.format == 1:
            written["training_keys"] = [f"{key:016x}" for key in card.seen["key"]]
        else:
            archive.writestr(_SEEN_MEMBER, card.seen.tobytes())
        archive.writestr(MEMBER, json.dumps(written, indent=1))


def copy_model(source: Path, destination: Path) -> None:
    """With its card written anew, which leaves out the path that format 1 recorded."""
    card = read_card(source)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w") as new:
        for member in old.infolist():
            if member.filename not in (MEMBER, _SEEN_MEMBER):
                with old.open(member) as content, new.open(member.filename, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(content, copy)
    add_card(destination, card)


def read_card(path: Path) -> ModelCard:
    """Raises RunError if any part of the model file is damaged."""
    damaged = RunError(f"{path} is damaged, or is not a `.keras` file")
    if not is_whole_zip(path):
        raise damaged
    with zipfile.ZipFile(path) as archive:
        if MEMBER not in archive.namelist():
            raise RunError(f"{path} was not saved by `cnnspec train`, so its classes are not known")
        try:
            with archive.open(MEMBER) as member:
                saved = json.loads(member.read(_MAX_BYTES))
            if is_format_1(saved, path):
                saved = card_from_format_1(saved, json.loads(archive.read("config.json")))
                saved["seen"] = np.array(saved["seen"], SEEN)
            else:
                saved["seen"] = np.frombuffer(archive.read(_SEEN_MEMBER), SEEN)
            card = _card(saved)
            if _is_sound(card):
                return card
        except (ValueError, LookupError, TypeError, ZeroDivisionError, SpecError):
            pass
    raise damaged


def _card(saved: dict[str, Any]) -> ModelCard:
    known = {field.name: saved[field.name] for field in fields(ModelCard) if field.name in saved}
    values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in known.items()}
    if profile := values.get("profile"):
        values["profile"] = Profile(tuple(profile["lowest"]), tuple(profile["highest"]))
    if scaling := values.get("scaling"):
        values["scaling"] = Scaling(**scaling)
    return ModelCard(**values)


def _is_sound(card: ModelCard) -> bool:
    return bool(
        card.fit in FIT_VERBS
        and card.task_name in TASKS
        and card.head in ("softmax", "sigmoid", "logits")
        and card.value_scale > 0
        and all(isinstance(name, str) for name in card.classes)
        and all(isinstance(side, int) and side > 0 for side in card.input_shape)
        and np.prod(card.encoding.picture_shape) == np.prod(card.input_shape)
    )
