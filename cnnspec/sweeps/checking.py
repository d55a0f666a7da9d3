"""Turns values into requests, and finds out which can be trained. Loads no framework."""

from dataclasses import replace
from typing import Any

from cnnspec.compiler.check import walked
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import LOOSE
from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.compiler.spec import Options, read_options
from cnnspec.data.dataset import Dataset, load
from cnnspec.data.info import DatasetInfo
from cnnspec.errors import CnnspecError, DataError, UsageError
from cnnspec.language.diagnostics import SpecError
from cnnspec.language.syntax import Option, as_let
from cnnspec.sweeps.space import Assignment, Space
from cnnspec.sweeps.variants import Variant
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import Binding
from cnnspec.training.data_checks import check_against, load_options, survey_for
from cnnspec.training.plan import Plan, make_plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import SETTINGS, Request

# Variants that differ in input or split need the data in another form. Each form takes its own memory.
_KEPT_DATASETS = 3


class Checker:
    def __init__(self, base: Request, space: Space, reporter: Reporter) -> None:
        self._base, self._names, self._reporter = base, space.varied, reporter
        loose = walked(base.spec, Options(), blind=True).places.get(LOOSE, ())
        constants = {
            argument.key.text
            for statement in map(as_let, base.spec.statements)
            if statement.keyword == "let" and statement.span not in loose
            for argument in statement.arguments
            if isinstance(argument, Option)
        }
        self._settings = {*SETTINGS, "augment", "lr"} & space.axes.keys() - constants
        if fixed := self._settings & {"task", "labels", "sample", "target", "ignore", "split"}:
            raise UsageError(
                f"variants are ranked on the same targets, so `{min(fixed)}` cannot differ among them"
            )
        if both := self._settings & base.overrides.keys():
            raise UsageError(f"`{min(both)}` is given both as a flag and with `--set`; keep one")
        # Mistakes that every variant would share are told once, as `check` tells them.
        unknown = space.axes.keys() - constants - self._settings
        if unknown:
            self.request(dict.fromkeys(unknown, "1")).header()
        self.errors: list[CnnspecError] = []
        self._found: DatasetInfo | None = None
        self._source: str | None = None
        self._checked: dict[tuple[str, ...], Variant] = {}
        self._distinct: dict[str, Variant] = {}
        self._datasets: dict[tuple[Any, ...], Dataset] = {}
        self._task: Task | None = None
        self.splits: set[tuple[float | None, int]] = set()

    def request(self, values: Assignment) -> Request:
        settings = {name: value for name, value in values.items() if name in self._settings}
        given = read_options(set={name: values[name] for name in values if name not in settings}).set
        options = self._base.options._replace(set={**self._base.options.set, **given})
        return replace(self._base, options=options, overrides={**self._base.overrides, **settings})

    def check(self, values: Assignment) -> Variant:
        """The same record whenever the values are the same; `dropped`, with the reason, if unfit."""
        key = tuple(values.values())
        if key not in self._checked:
            variant = self._checked[key] = Variant(values)
            self._examine(variant)
            # The task is known once the data is, which may be only after some variants were dropped.
            for each in self._checked.values():
                each.metric = self._task.metrics[0] if self._task else each.metric
        return self._checked[key]

    def _examine(self, variant: Variant) -> None:
        try:
            request = self.request(variant.values)
            header = request.header()
        except CnnspecError as error:
            return self._drop(variant, error)
        found = self._survey(request, header.train)
        try:
            if header.train.validation == 0:
                raise UsageError("a sweep ranks on the validation data, but `validation 0` turns that off")
            network, task, _ = check_against(request, found)
            if self._task and task.name != self._task.name:
                raise UsageError(f"its ending is for the task `{task.name}`, not `{self._task.name}`")
        except CnnspecError as error:
            return self._drop(variant, error)
        variant.params, variant.macs = network.total_params, network.macs
        twin = self._distinct.setdefault(
            repr((lower(network), [use.options for use in network.backbones], header.train, header.augment)),
            variant,
        )
        if twin is not variant:
            variant.status = "dropped"
            variant.reason = f"the same network and settings as {twin.label(self._names)}"
        self.splits.add((header.train.validation, header.train.seed or 0))
        return None

    def _drop(self, variant: Variant, error: CnnspecError) -> None:
        self.errors.append(error)
        variant.status, variant.reason = "dropped", reason_of(error)

    def _survey(self, request: Request, settings: TrainSettings) -> DatasetInfo:
        source = settings.data if request.data is None else None
        if self._found is None:
            self._found, self._source = survey_for(request), source
            self._task = Binding.of(self._found, request.spec, request.options).task
        elif source != self._source:
            raise UsageError("variants are ranked on the same samples, so `data` cannot differ among them")
        return self._found

    def plan(self, variant: Variant) -> Plan:
        request, found = self.request(variant.values), self._found
        assert found is not None
        network, task, _ = check_against(request, found)
        options = load_options(request, network)
        key = (*options.values(), task.has_maps and network.output_shape)
        if key not in self._datasets:
            if len(self._datasets) == _KEPT_DATASETS:
                del self._datasets[next(iter(self._datasets))]
            self._datasets[key] = load(found, task.encode(found), **options, progress=self._reporter.reading)
        if self._datasets[key].validation is None:
            raise DataError(
                "a sweep ranks on validation data, and there are too few samples to set any aside"
            )
        return make_plan(request, None, found, self._datasets[key])


def reason_of(error: CnnspecError) -> str:
    if isinstance(error, SpecError):
        first = next(found for found in error.diagnostics if found.severity == "error")
        return first.message if first.file == "--set" else f"line {first.line}: {first.message}"
    return str(error)
