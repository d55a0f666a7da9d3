"""The interface of a task. Tasks import no framework: the training step passes in its `ops`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self, TextIO

from rich.console import RenderableType

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.ir.program import Program
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.ridge import Linear


class Scores(Protocol):
    """How well a model did on one split."""

    @property
    def samples(self) -> int: ...

    def to_json(self) -> dict[str, Any]:
        """It has `loss`, and each of the task's metrics by name."""

    def summary(self) -> str:
        """The first metric with its interval, and the loss, in one line."""

    def highlights(self) -> dict[str, str]:
        """The figures at the top of a report, by name."""

    def score_of(self, chosen: Array) -> float:
        """The first metric on the samples that a mask chooses."""

    def by_sample(self) -> tuple[Array, Array]:
        """A 64-bit hash of each sample's target as the user wrote it, and the first metric on that sample."""

    def table(self, most: int | None = None) -> RenderableType: ...

    def write_csv(self, file: TextIO) -> None: ...


class Doubt(NamedTuple):
    """A target that the other samples speak against."""

    row: int
    label: str
    suggested: str
    confidence: float


class Suspect(NamedTuple):
    split_name: str
    split: Split
    place: int
    doubt: Doubt

    def to_json(self) -> dict[str, Any]:
        _, label, suggested, confidence = self.doubt
        found = {"split": self.split_name, "path": self.split.name(self.place)}
        return found | {"label": label, "suggested": suggested, "confidence": round(confidence, 3)}


class LabelCheck(NamedTuple):
    checked: int = 0
    """How many samples."""
    suspects: Sequence[Suspect] = ()
    """The likeliest first."""


@dataclass(frozen=True)
class RunSummary:
    """What a finished run gives its report."""

    network: Network
    dataset: Dataset
    history: Sequence[Mapping[str, float]]
    kept_epoch: int
    settings: TrainSettings
    """As the run had them, with every default and choice filled in."""
    augment: Augment
    scores: Any
    """The task's own kind of `Scores`, or None if the model was not tested."""
    has_recipe: bool = False
    safe_augment: Augment = field(default_factory=Augment)
    """The augmentation that leaves this data's targets as they are."""
    folds: Mapping[str, Any] | None = None
    """The cross-validation, as `metrics.json` has it."""
    labels: LabelCheck = field(default_factory=LabelCheck)

    @property
    def is_solved(self) -> bool:
        """Whether its last layer was solved in one go, so that it has no curves."""
        return bool(self.settings.optimizer and self.settings.optimizer.name == "ridge")

    @property
    def kept(self) -> Mapping[str, float]:
        return self.history[self.kept_epoch - 1]

    @property
    def lowest(self) -> Mapping[str, float]:
        """The epoch with the lowest validation loss."""
        return min(self.history, key=lambda row: row["val_loss"])

    @property
    def validation_samples(self) -> int:
        return len(self.dataset.validation or ())

    @property
    def is_calibrated(self) -> bool:
        return self.settings.calibration == "temperature"

    @property
    def stopped_early(self) -> bool:
        return len(self.history) < (self.settings.epochs or 0)

    @property
    def anneals(self) -> bool:
        """Whether the schedule takes the rate to near zero at the last planned epoch."""
        schedule = self.settings.schedule
        return bool(
            schedule and schedule.name in ("cosine", "linear") and schedule.options.get("floor", 0) < 0.25
        )


class Findings(NamedTuple):
    """A task's part of a report."""

    sentences: Sequence[str]
    advice: Sequence[str]
    """Both are HTML."""
    examples: Sequence[tuple[int, str]]
    """Training samples to show, each with a caption."""
    details: Mapping[str, Any]
    """For the `sections` macro of the task's template."""


class Task(Protocol):
    """What a network learns: from labels as they are written, through the loss, to answers and scores."""

    @property
    def name(self) -> str: ...

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The first ranks epochs and a sweep's variants."""

    @property
    def template(self) -> str:
        """Its part of the pages: `SECTIONS`, and the macros `sections`, `headline` and `table`."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the outputs; `classes` in a spec is their number."""

    @property
    def head(self) -> str:
        """How the network ends, once `for_network` has seen it."""

    @property
    def output_name(self) -> str:
        """What an exported model calls its output."""

    @property
    def description(self) -> str: ...

    def check_head(self, network: Network) -> list[Diagnostic]: ...

    def for_network(self, network: Network) -> Self: ...

    def encode(self, data: DatasetInfo) -> Targets: ...

    def sample_weights(self, train: Split, settings: TrainSettings) -> Array: ...

    def measure(
        self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float
    ) -> tuple[Any, list[Any]]:
        """For each sample: what training minimizes; and the loss to report, followed by each metric."""

    def solve_head(self, views: Sequence[Array], targets: Array, weights: Array, units: int) -> Linear:
        """The last layer, by ridge regression. Each view has a row of its inputs for each sample."""

    def doubts(self, depths: Sequence[Array], targets: Array, is_unseen: Array) -> Sequence[Doubt]:
        """From each sample's features at several depths, and whether training was kept from it."""

    def can_calibrate(self, program: Program) -> bool: ...

    def calibration(self, program: Program, outputs: Iterable[Array], targets: Array) -> Mapping[str, float]:
        """A factor for each weight that it changes, by path, from batches of outputs on validation data."""

    def decode(
        self,
        outputs: Iterable[Array],
        names: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> Any:
        """What `predict` returns. Read `outputs` first: that fills `names`, `unreadable` and `notes`."""

    def score(self, outputs: Iterable[Array], split: Split) -> Scores:
        """From batches of outputs, which are never all held at once."""

    def read_scores(self, saved: Mapping[str, Any]) -> Scores: ...

    def margin(self, value: float, samples: int) -> str:
        """How far chance can move the first metric on so many samples, in words."""

    def findings(self, run: RunSummary) -> Findings: ...
