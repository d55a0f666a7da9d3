"""All that is needed to use a model. It travels inside each model file, so that the file alone is enough."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnnspec.artifacts.migrations import FORMAT
from cnnspec.compiler.additions import Scaling
from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.encoding.profile import Profile, statistics
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.data.resize import FIT_VERBS, Fit
from cnnspec.data.samples import Array
from cnnspec.data.similarity.marks import MARK_BYTES, marks
from cnnspec.data.stated import Stated
from cnnspec.data.values import Depth
from cnnspec.shapes import Shape
from cnnspec.tasks.registry import TASKS, task_class

if TYPE_CHECKING:
    from cnnspec.data.dataset import Dataset
    from cnnspec.tasks.base import Task

_PROFILED = 2000
CARD_FILE = "cnnspec.json"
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
    decided: dict[str, Any] = field(default_factory=dict)
    """The rest of the task's fields, such as thresholds."""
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
    layout: str = ""
    """Of the colours in a row of pixels, if the training data had such rows."""
    reading: dict[str, str] = field(default_factory=dict)
    """What the user said of the data's `labels`, `sample` and `split`."""
    scaling: Scaling | None = None
    """What goes before the network; None if it rescales its input itself."""
    profile: Profile | None = None
    data_fingerprint: str = ""
    held_out: bool = False
    group: str | None = None
    pretrained: tuple[dict[str, Any], ...] = ()
    """The `source`, `sha256` and `licence` of each set of weights that it started from."""
    seen: Array = field(default_factory=lambda: np.zeros(0, SEEN), compare=False, repr=False)
    """Each training and validation sample, for `evaluate` to recognise. Format 1 has only a few keys."""
    unlisted: int = field(default=0, compare=False)
    """How many more such samples there are, which a small file leaves out."""

    @classmethod
    def of(cls, dataset: "Dataset", task: "Task", spec: str, scaling: Scaling | None) -> "ModelCard":
        from cnnspec.compiler.resolve import without_data_path  # Predicting does without the parser.

        encoding, train = dataset.encoding, dataset.train
        used = [split for split in (train, dataset.validation) if split]
        profiled = train.subset(np.linspace(0, len(train) - 1, min(len(train), _PROFILED)).astype(int))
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
            decided=task.decided,
            data_name=Path(dataset.name).name,
            picture_shape=encoding.picture_shape,
            bounded=encoding.peak is not None,
            whites={depth.name: white for depth, white in encoding.scale.whites.items()},
            whole=encoding.scale.whole,
            dimmest=encoding.scale.dimmest,
            headings=encoding.headings,
            origin=encoding.origin,
            layout=encoding.colour_order,
            scaling=scaling,
            profile=Profile.of(np.concatenate([statistics(rows, encoding) for rows in profiled.chunks()])),
            data_fingerprint=dataset.fingerprint,
            held_out=dataset.held_out,
            group=dataset.group,
            seen=seen[np.argsort(seen["key"], kind="stable")],
        )

    @property
    def lists_every_sample(self) -> bool:
        return self.format > 1 and not self.unlisted

    def listing(self, most: int) -> "ModelCard":
        """With fewer of the seen samples. They are sorted by hash, so the first are a fair choice."""
        return replace(self, seen=self.seen[:most], unlisted=self.unlisted + len(self.seen[most:]))

    def knowing(self, earlier: "ModelCard") -> "ModelCard":
        """Also with the samples of a model whose weights this one started from."""
        seen = np.concatenate([self.seen, earlier.seen])
        return replace(self, seen=seen[np.unique(seen["key"], return_index=True)[1]])

    @cached_property
    def task(self) -> "Task":
        return task_class(self.task_name).restored(self.classes, self.head, self.decided)

    @property
    def stated(self) -> Stated:
        """How data is to be read for this model."""
        own = self.task.settings
        target = own.get("target", ())
        return Stated(
            self.task_name, target, own.get("ignore"), self.task.has_maps, **self.reading, is_trained=True
        )

    @cached_property
    def encoding(self) -> Encoding:
        peak = float(f"{1 / self.value_scale:.12g}") if self.bounded else None
        scale = Scale(
            peak, {Depth[name]: white for name, white in self.whites.items()}, self.whole, self.dimmest
        )
        shapes = self.input_shape, self.picture_shape or self.input_shape
        return Encoding(
            *shapes,
            self.fit,
            scale,
            self.headings,
            self.origin,
            "interleaved" if self.format == 1 else self.layout,
        )

    def to_json(self) -> dict[str, Any]:
        """Without `seen`. What a deployer needs comes first."""
        own, peak = asdict(replace(self, seen=self.seen[:0])), self.encoding.peak
        del own["seen"]
        first = {name: own.pop(name) for name in ("classes", "input_shape", "fit")}
        return {"task": own.pop("task_name"), **first, "value_range": peak and [0, peak], **own}

    @classmethod
    def from_json(cls, saved: dict[str, Any], seen: Array) -> "ModelCard":
        """Raises ValueError if it is damaged."""
        try:
            known = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
            values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in known.items()}
            if profile := values.get("profile"):
                values["profile"] = Profile(tuple(profile["lowest"]), tuple(profile["highest"]))
            if scaling := values.get("scaling"):
                values["scaling"] = Scaling(**scaling)
            values["seen"], values["task_name"] = seen, saved.get("task", cls.task_name)
            card = cls(**values)
            if _is_sound(card):
                return card
        except (LookupError, TypeError, ZeroDivisionError) as error:
            raise ValueError(error) from error
        raise ValueError("the card's values do not fit together")


def _is_sound(card: ModelCard) -> bool:
    return bool(
        card.fit in FIT_VERBS
        and card.task_name in TASKS
        and card.task.head in ("softmax", "sigmoid", "logits", "linear", "unit", "signed")
        and card.value_scale > 0
        and all(isinstance(name, str) for name in card.classes)
        and all(isinstance(side, int) and side > 0 for side in card.input_shape)
        and np.prod(card.encoding.picture_shape) == np.prod(card.input_shape)
    )
