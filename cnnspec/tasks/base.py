"""The interface of a task. Tasks import no framework: the training step passes in its `ops`."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TextIO

import numpy as np

from cnnspec.compiler.additions import Scaling
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.tasks.metric import Metric

if TYPE_CHECKING:  # Predicting does without these, so that it starts soon.
    from rich.console import RenderableType

    from cnnspec.compiler.network import Network
    from cnnspec.data.dataset import Dataset
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.ir.program import Program
    from cnnspec.language.diagnostics import Diagnostic
    from cnnspec.tasks.ridge import Linear
    from cnnspec.tasks.run_summary import Doubt, Findings, RunSummary


Probe = Callable[["Split", int], Augment]


class Scores(Protocol):
    """How well a model did on one split."""

    @property
    def samples(self) -> int: ...

    @property
    def interval(self) -> tuple[float, float]:
        """Of the first metric, at 95%."""

    def to_json(self) -> dict[str, Any]:
        """It has `loss`, and each of the task's metrics by name."""

    def summary(self) -> str:
        """The first metric with its interval, and the loss, in one line."""

    def highlights(self) -> dict[str, str]:
        """The figures at the top of a report, by name."""

    def score_of(self, chosen: Array) -> float:
        """The first metric on the samples that a mask chooses."""

    def by_sample(self) -> tuple[Array, Array]:
        """A 64-bit hash of each sample's target as the user wrote it, and its share of the first metric."""

    def table(self, most: int | None = None) -> RenderableType: ...

    def write_csv(self, file: TextIO) -> None: ...


class Feeding(NamedTuple):
    """How a run feeds its network, which a task's loss and output may have to match."""

    dataset: Dataset
    settings: TrainSettings
    scaling: Scaling | None
    noise: tuple[float, ...]
    """By channel, the deviation of what augmentation adds to the inputs."""


class Measures(NamedTuple):
    """Tensors with a row for each sample."""

    objective: Any
    """What training minimizes."""
    loss: Any
    """What it reports."""
    tallies: Any
    """The figures whose means give the metrics."""


@dataclass(frozen=True)
class Task(ABC):
    """What a network learns: from targets as they are written, through the loss, to answers and scores.

    Its fields are all that it has decided, and a model's card stores them. They are filled in turn by `of`,
    `for_network`, `for_training` and `validated`.
    """

    classes: tuple[str, ...]
    """The names of the outputs."""
    head: str = "logits"
    """How the network ends."""

    name: ClassVar[str]
    has_classes: ClassVar[bool] = False
    """Whether a sample has exactly one class. Only then is confidence calibrated, and are labels checked."""
    has_maps: ClassVar[bool] = False
    refuses: ClassVar[tuple[str, ...]] = ("calibration",)
    """The settings that mean nothing to it."""

    @classmethod
    @abstractmethod
    def of(cls, data: DatasetInfo) -> Self:
        """Raises DataError if the data cannot be read in this way."""

    @classmethod
    def restored(cls, classes: tuple[str, ...], head: str, decided: Mapping[str, Any]) -> Self:
        return cls(classes, head, **{k: tuple(v) if isinstance(v, list) else v for k, v in decided.items()})

    @property
    def decided(self) -> dict[str, Any]:
        """The other fields, as JSON values."""
        own = {name: value for name, value in asdict(self).items() if name not in ("classes", "head")}
        return dict(json.loads(json.dumps(own)))

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, ...]:
        """Those of each epoch. The first ranks epochs and a sweep's variants."""

    @property
    @abstractmethod
    def ending(self) -> str:
        """The last statement of a network that suits it."""

    @property
    def test_metrics(self) -> tuple[Metric, ...]:
        return self.metrics

    @property
    def template(self) -> str:
        """Its part of the pages: `SECTIONS`, and the macros `sections`, `headline` and `table`."""
        return f"tasks/{self.name}/report.html"

    @property
    def units(self) -> int:
        """What `classes` stands for in a spec."""
        return len(self.classes)

    @property
    def output_name(self) -> str:
        """What an exported model calls its output."""
        return "logits" if self.head == "logits" else "probabilities"

    @property
    def output_in_words(self) -> str:
        return f"{self.output_name} for"

    @property
    def output_scaling(self) -> Scaling | None:
        """What goes after the network, so that the model answers in the data's units."""
        return None

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    def settings(self) -> dict[str, Any]:
        """What a spec must say for the data to be read in this way again."""
        return {"task": self.name}

    @abstractmethod
    def check_head(self, network: Network) -> list[Diagnostic]: ...

    def for_network(self, network: Network) -> Self:
        ending = network.layers[-1].layer.applied_activation
        return replace(self, head=ending if ending in ("softmax", "sigmoid") else "logits")

    @abstractmethod
    def encode(self, data: DatasetInfo) -> Targets: ...

    def for_training(self, feeding: Feeding) -> Self:
        return self

    def as_scored(self, split: Split) -> Split:
        """The samples as the model is to meet them."""
        return split

    def counts(self, split: Split) -> Array:
        """How much of each class the split has."""
        return np.zeros(0, int)

    def safe_augment(self, train: Split, shift: int, by_strata: Probe) -> Augment:
        """The changes that keep the targets true. `by_strata` finds those that keep the strata apart."""
        return Augment()

    def sample_weights(self, train: Split, settings: TrainSettings) -> Array:
        return np.ones(len(train), np.float32)

    @property
    def tallies(self) -> int:
        """How many `measure` gives a sample."""
        return len(self.metrics)

    @abstractmethod
    def measure(
        self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float
    ) -> Measures: ...

    def batch_objective(self, ops: Any, tallies: Any) -> Any:
        """What training also minimizes, from a batch's sums of the tallies."""
        return 0.0

    def figures(self, tallies: Array) -> Sequence[Array]:
        """The metrics, from means of the tallies, which run along the last axis."""
        return list(np.moveaxis(tallies, -1, 0))

    def solve_head(self, views: Sequence[Array], targets: Array, weights: Array, units: int) -> Linear:
        """The last layer, by ridge regression. Each view has a row of its inputs for each sample."""
        raise NotImplementedError

    def doubts(self, depths: Sequence[Array], targets: Array, is_unseen: Array) -> Sequence[Doubt]:
        """From each sample's features at several depths, and whether training was kept from it."""
        return ()

    def can_calibrate(self, program: Program) -> bool:
        return False

    def calibration(self, program: Program, outputs: Iterable[Array], targets: Array) -> Mapping[str, float]:
        """A factor for each weight that it changes, by path, from batches of outputs on validation data."""
        return {}

    def validated(self, outputs: Iterable[Array], validation: Split) -> Self:
        """With what it chooses once the model is trained. Only outputs that it reads are worked out."""
        return self

    def strengths(self, logits: Array) -> Array:
        """What `explain` gives for each output, from the values before any last activation."""
        return logits

    def decode(
        self,
        outputs: Iterable[Array],
        names: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> Any:
        """What `predict` returns. Read `outputs` first: that fills `names`, `unreadable` and `notes`."""
        raise NotImplementedError

    @abstractmethod
    def score(self, outputs: Iterable[Array], split: Split) -> Scores:
        """From batches of outputs, which are never all held at once."""

    @abstractmethod
    def read_scores(self, saved: Mapping[str, Any]) -> Scores: ...

    def margin(self, value: float, samples: int, tested: Scores | None) -> str:
        """How far chance can move the first metric on so many samples, in words; empty if unknown."""
        if tested is None:
            return ""
        low, high = tested.interval
        return self.metrics[0].gap((high - low) / 2 * (tested.samples / samples) ** 0.5)

    @abstractmethod
    def findings(self, run: RunSummary) -> Findings: ...
