"""Shows a run to a person: live in a terminal, in place in a notebook, and as plain lines anywhere else."""

import time
from importlib import import_module
from typing import Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from cnnspec.artifacts.folder import REPORT
from cnnspec.drawing.html import render
from cnnspec.shapes import format_shape
from cnnspec.tasks.base import Scores
from cnnspec.text import printable
from cnnspec.training.history import Epoch
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter, StepStats
from cnnspec.training.run import Run

_TEMPLATE = "report/progress.html"
_MOST_CLASSES = 20
_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_UPDATES = 0.1
_LINES_IN_AN_OUTPUT = 50
"""A notebook's output is sent whole at each change, so a long run goes on in a new one."""


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _epoch(stats: StepStats) -> str:
    return f"epoch {stats.epoch:>{len(str(stats.epochs))}}/{stats.epochs}"


def _figures(stats: StepStats) -> str:
    return "  ".join(f"{metric.short_name} {metric.format(value)}" for metric, value in stats.figures.items())


def _speed(stats: StepStats) -> str:
    return f"{stats.samples_a_second:,.0f} img/s  {_clock(stats.seconds_left)} left"


class LineReporter(Reporter):
    """Plain lines: one an epoch, and one now and then during a long wait."""

    def __init__(self, console: Console, explain: bool) -> None:
        self.console, self.explain = console, explain
        self._is_solved = False
        self._shown_at = time.monotonic()

    def say(self, text: str | Text, style: str = "") -> None:
        self.console.print(Text(text, style) if isinstance(text, str) else text, soft_wrap=True)
        self._shown_at = time.monotonic()

    def show(self, label: str, share: float, figures: str) -> None:
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES:
            self.say(f"{label}  {share:.0%}  {figures}")

    def reading(self, label: str, done: int, total: int) -> None:
        self.show(label, done / max(total, 1), f"{done:,} of {total:,}")

    def note(self, text: str) -> None:
        self.say(text, "yellow")

    def wrote(self, spec: str) -> None:
        self.say(spec, "cyan")

    def fold_ended(self, line: str) -> None:
        self.say(line)

    def planned(self, plan: Plan) -> None:
        network, dataset = plan.network, plan.dataset
        samples = ", ".join(f"{count:,} {split}" for split, count in dataset.counts.items() if count)
        self.say(f"{printable(dataset.name)}: {plan.task.description}; {samples}")
        for note in plan.notes:
            self.say(note, "dim")
        shape = format_shape(network.input_shape)
        self.say(f"model: input {shape}, {network.total_params:,} parameters, {network.macs:,} multiply-adds")
        for warning in network.diagnostics:
            self.say(f"\n{warning}\n", "yellow")

    def compiled(self, plan: Plan, device: str, rewrites: list[str]) -> None:
        self._is_solved = plan.is_solved
        if plan.has_recipe:
            self.say("\n# No optimizer was named, so cnnspec chose. This repeats the run:", "dim")
            self.say(plan.settings_text.rstrip() + "\n", "cyan")
        self.say(f"training on {device}")
        if self.explain:
            for rewrite in rewrites or ["nothing was rewritten"]:
                self.say(f"  - {rewrite}")

    def advanced(self, stats: StepStats) -> None:
        self.show(_epoch(stats), stats.share, f"{_figures(stats)}  {_speed(stats)}")

    def epoch_ended(self, row: Epoch, stats: StepStats) -> None:
        values = [m.format(row[m.validation_name]) for m in stats.figures if m.validation_name in row]
        validation = f"  val {' '.join(values)}" if values else ""
        figures = _figures(stats) + validation
        # A solved layer takes no steps, so a speed would only tell whether its features were cached.
        self.say(f"solved  {figures}" if self._is_solved else f"{_epoch(stats)}  {figures}  {_speed(stats)}")

    def show_classes(self, scores: Scores) -> None:
        if table := scores.table(_MOST_CLASSES):
            self.console.print(table)

    def finished(self, run: Run) -> None:
        self.close()
        if run.scores:
            self.show_classes(run.scores)
        if folds := run.metrics.get("folds"):
            self.say(run.trained.card.task.metrics[0].cross_validated(folds), "bold")
        if run.scores:
            self.say(f"test {run.scores.summary()}, on {run.scores.samples:,} samples", "bold green")
        if run.folder:
            if (report := run.folder / REPORT).is_file():
                self.say(f"report: {report}")
            self.say(f"run folder: {run.folder}")


class TerminalReporter(LineReporter):
    def __init__(self, console: Console, explain: bool) -> None:
        super().__init__(console, explain)
        self._live = Live(
            console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )

    def say(self, text: str | Text, style: str = "") -> None:
        self._live.stop()
        self.console.print(Text(text, style) if isinstance(text, str) else text)

    def show(self, label: str, share: float, figures: str) -> None:
        if self._live.is_started and time.monotonic() - self._shown_at < _SECONDS_BETWEEN_UPDATES:
            return
        line = Table.grid(padding=(0, 2))
        width = max(4, min(30, self.console.width - len(label) - len(figures) - 5))
        line.add_row(Text(label), ProgressBar(1, share, width), Text(figures, no_wrap=True))
        self._live.start()
        self._live.update(line, refresh=True)
        self._shown_at = time.monotonic()

    def close(self) -> None:
        self._live.stop()


class NotebookReporter(LineReporter):
    """The lines so far, and under them a bar. Each is an output that changes in place."""

    def __init__(self, console: Console, explain: bool) -> None:
        super().__init__(console, explain)
        self._lines: list[tuple[str, str]] = []
        self._log, self._bar = _output(), _output()
        self._shown_at = 0.0

    def say(self, text: str | Text, style: str = "") -> None:
        if len(self._lines) == _LINES_IN_AN_OUTPUT:
            self._lines, self._log, self._bar = [], self._bar, _output()
        self._lines.append((str(text), style))
        _replace(self._log, "\n".join(line for line, _ in self._lines), render(_TEMPLATE, lines=self._lines))

    def show(self, label: str, share: float, figures: str) -> None:
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_UPDATES:
            _replace(
                self._bar,
                f"{label}  {share:.0%}  {figures}",
                render(_TEMPLATE, lines=(), label=label, share=share, figures=figures),
            )
            self._shown_at = time.monotonic()

    def compiled(self, plan: Plan, device: str, rewrites: list[str]) -> None:
        # The bar may still stand at the end of the data's reading.
        self.close()
        super().compiled(plan, device, rewrites)

    def show_classes(self, scores: Scores) -> None:
        """A run's own display has them."""

    def close(self) -> None:
        _replace(self._bar, "", "")


def _output() -> Any:
    return import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)


def _replace(output: Any, text: str, html: str) -> None:
    output.update({"text/plain": text, "text/html": html}, raw=True)


def reporter_for(stream: TextIO | None = None, explain: bool = False) -> LineReporter:
    console = Console(file=stream, highlight=False)
    if console.is_jupyter:
        return NotebookReporter(console, explain)
    return (TerminalReporter if console.is_interactive else LineReporter)(console, explain)
