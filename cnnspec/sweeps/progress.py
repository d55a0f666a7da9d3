"""Shows a sweep to a person, through the reporter that would show a run."""

from collections.abc import Sequence

from rich.text import Text

from cnnspec.sweeps.result import Sweep
from cnnspec.sweeps.variants import Variant, ranking_table
from cnnspec.tasks.metric import LOSS
from cnnspec.text import counted, printable
from cnnspec.training.plan import Plan
from cnnspec.training.progress import LineReporter
from cnnspec.training.reporter import Reporter, StepStats

_MOST_DROPPED = 20


class _Training(Reporter):
    def __init__(self, lines: LineReporter, label: str) -> None:
        self._lines, self._label = lines, label

    def reading(self, label: str, done: int, total: int) -> None:
        self._lines.reading(f"{self._label}  {label}", done, total)

    def advanced(self, stats: StepStats) -> None:
        self._lines.show(
            f"{self._label}  epoch {stats.epoch}/{stats.epochs}",
            stats.share,
            f"loss {stats.figures[LOSS]:.3f}",
        )


class SweepReporter:
    def __init__(self, inner: Reporter, names: Sequence[str]) -> None:
        self.inner, self._names = inner, names
        self._lines = inner if isinstance(inner, LineReporter) else None

    def say(self, text: str | Text, style: str = "") -> None:
        if self._lines:
            self._lines.say(text, style)

    def of(self, variant: Variant) -> Reporter:
        return _Training(self._lines, variant.label(self._names)) if self._lines else self.inner

    def checked(self, variants: Sequence[Variant]) -> None:
        dropped = [variant for variant in variants if variant.status == "dropped"]
        self.say(f"{counted(len(variants), 'variant')} checked, {len(dropped) or 'none'} dropped")
        for variant in dropped[:_MOST_DROPPED]:
            self.say(f"  {variant.label(self._names)}: {printable(variant.reason)}", "yellow")
        if len(dropped) > _MOST_DROPPED:
            self.say(f"  and {len(dropped) - _MOST_DROPPED:,} more, in results.csv", "yellow")

    def loaded(self, plan: Plan) -> None:
        dataset, samples = plan.dataset, plan.dataset.counts
        self.say(
            f"{printable(dataset.name)}: {plan.task.description}; "
            f"{samples['train']:,} train, {samples['validation']:,} validation"
        )
        for note in plan.notes:
            self.say(note, "dim")

    def round_began(self, variants: int, share: float) -> None:
        reach = "in full" if share == 1 else f"to 1/{round(1 / share)} of their epochs"
        self.say(f"\ntraining {counted(variants, 'variant')} {reach}", "bold")

    def advanced(self, variant: Variant) -> None:
        label = variant.label(self._names)
        if variant.status == "failed":
            self.say(f"{label}  failed: {printable(variant.reason)}", "yellow")
        else:
            latest, epochs = variant.history[-1], f"{variant.epochs_trained}/{variant.epochs}"
            validation = " ".join(m.format(latest[m.validation_name]) for m in (LOSS, variant.metric))
            self.say(f"{label}  epoch {epochs}  loss {latest['loss']:.3f}  val {validation}")
            if variant.folds:
                self.say(f"{label}  {variant.metric.cross_validated(variant.folds)}")

    def finished(self, sweep: Sweep) -> None:
        if not self._lines:
            return
        self.say("")
        console = self._lines.console
        console.print(ranking_table(sweep.variants, self._names, console.width), "")
        for remark in sweep.remarks:
            self.say(remark, "dim")
        self.say(Text.assemble("\nwinner: ", (sweep.winner.label(self._names), "bold green")))
        if scores := sweep.run.scores:
            self.say(f"test {scores.summary()}")
        if sweep.folder:
            self.say(f"its run folder: {sweep.run.folder}\nall variants: {sweep.folder / 'report.html'}")
