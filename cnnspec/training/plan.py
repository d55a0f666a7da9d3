"""Settles everything about a run, and refuses what cannot work, before the framework loads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from cnnspec.artifacts import record
from cnnspec.artifacts.card import ModelCard
from cnnspec.compiler.additions import Scaling, with_momentum, with_output_scaling, with_scaling
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.compiler.resolve import resolved_text
from cnnspec.compiler.rewrites.batch_norm import BATCH_NORM
from cnnspec.compiler.rewrites.draft import CONVOLUTIONS
from cnnspec.compiler.settings.reading import settings_text
from cnnspec.compiler.settings.values import MOVES, Augment, TrainSettings, is_cacheable
from cnnspec.data.dataset import Dataset, load
from cnnspec.data.info import DatasetInfo
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.dividing import fold_numbers
from cnnspec.errors import DataError, UsageError
from cnnspec.ir.program import Program
from cnnspec.layers.linear import Dense
from cnnspec.layers.registry import BUILT_IN
from cnnspec.tasks.base import Feeding, Task
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.ridge import LARGEST_SYSTEM
from cnnspec.text import quoted_list
from cnnspec.training.data_checks import check_against, data_address, load_options, survey_for
from cnnspec.training.input_scaling import choose_scaling
from cnnspec.training.recipe.defaults import RIDGE, Facts, StartKind, complete, usual_shift
from cnnspec.training.recipe.invariance import safe_augment
from cnnspec.training.recipe.scaling import measure_spread, unit_scaling_suits
from cnnspec.training.request import Request
from cnnspec.training.start import Start, start_of, without_seen_tests

# Below this many multiply-adds a step, a GPU waits on launching kernels rather than on arithmetic.
_MIXED_PRECISION_MACS = 5e9
_UNMOVED = "The targets stay as they are under {}, which is wrong if they are positions, sizes or angles."


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    dataset: Dataset
    task: Task
    asked: TrainSettings
    settings: TrainSettings
    """`asked`, with every default and choice filled in."""
    augment: Augment
    scaling: Scaling | None
    full_scale: float | Array
    """What augmentation's shares are shares of: white or, for signals, each channel's deviation."""
    safe_augment: Callable[[], Augment]
    """The changes that keep a sample's class."""
    notes: tuple[str, ...]
    start: Start

    @property
    def has_recipe(self) -> bool:
        return self.asked.optimizer is None

    @property
    def is_solved(self) -> bool:
        """Whether its one epoch solves for the last layer, and takes no steps."""
        return self.settings.optimizer == RIDGE

    @property
    def epochs(self) -> int:
        return self.settings.epochs or 0

    @property
    def batch(self) -> int:
        return self.settings.batch or 0

    @property
    def seed(self) -> int:
        return self.settings.seed or 0

    @property
    def identity(self) -> dict[str, Any]:
        start = [each.sha256 for each in self.start.sources]
        return record.identity(lower(self.network), self.dataset, self.settings, self.augment, start)

    @property
    def _written_augment(self) -> Augment | None:
        return None if self.augment == Augment() else self.augment

    @property
    def settings_text(self) -> str:
        return settings_text(self.settings, self._written_augment)

    @cached_property
    def spec_text(self) -> str:
        return resolved_text(self.network, self.settings, self._written_augment)

    @cached_property
    def card(self) -> ModelCard:
        card = ModelCard.of(self.dataset, self.task, self.spec_text, self.scaling)
        reading = {
            name: own for name in ("labels", "sample", "split") if (own := getattr(self.settings, name))
        }
        card = replace(card, reading=reading, pretrained=tuple(each._asdict() for each in self.start.sources))
        return card.knowing(self.start.earlier) if self.start.earlier else card

    @cached_property
    def program(self) -> Program:
        """The model that is saved: the network, with its scaling."""
        inner = with_momentum(lower(self.network), self.settings.bn_momentum)
        return with_output_scaling(with_scaling(inner, self.scaling), self.task.output_scaling)

    @property
    def watched(self) -> Metric:
        """What ranks the epochs, unless `early_stop` watches the loss."""
        monitor = self.settings.early_stop and self.settings.early_stop.monitor
        return next((m for m in self.task.metrics if m.validation_name == monitor), self.task.metrics[0])

    def for_device(self, has_fast_bfloat16: bool, earlier: str | None = None) -> "Plan":
        """`earlier` is the precision that the run began with, perhaps on another kind of device."""
        if not self.has_recipe or self.asked.precision is not None:
            return self
        pays = has_fast_bfloat16 and self.network.macs * self.batch >= _MIXED_PRECISION_MACS
        is_mixed = pays if earlier is None else earlier == "mixed"
        return replace(self, settings=replace(self.settings, precision="mixed")) if is_mixed else self


def make_plan(
    request: Request,
    progress: Progress | None = None,
    found: DatasetInfo | None = None,
    dataset: Dataset | None = None,
) -> Plan:
    """Give `found` and `dataset` to share them between runs."""
    header, is_old = request.header(), request.began_in_format_1
    found = found or survey_for(request)
    network, task, largest_batch = check_against(request, found)
    start = start_of(network, task, weights_path := request.weights_path(header.train))
    dataset = dataset or load(found, task.encode(found), **load_options(request, network), progress=progress)
    dataset = without_seen_tests(dataset, start.earlier) if start.earlier else dataset
    asked, program, train = header.train, lower(network), dataset.train
    if asked.early_stop and dataset.validation is None:
        raise DataError("`early_stop` needs validation data, and there are too few samples to set any aside")
    targets = {step.call.target for step in program.steps}
    is_picture = len(dataset.shape) == 3 and (dataset.encoding.peak is not None or not is_old)
    side = min(dataset.shape[:2]) if is_picture and targets & CONVOLUTIONS else None
    tolerated = (
        partial(_format_1_augment, found.name)
        if is_old
        else cache(partial(task.safe_augment, train, by_strata=safe_augment))
    )
    rescales = any(node.kind == "rescale" for node in network.layers) if is_old else network.rescales_input
    spread = measure_spread(dataset, find_codes=not is_old and not rescales)
    suits_unit = is_old or unit_scaling_suits(dataset, spread)
    obstacle = _against_calibration(dataset, task, program)
    facts = Facts(
        samples=len(train),
        # The estimate leaves out the data, the framework and whatever else is running.
        largest_batch=max(1, largest_batch // 3),
        side=side,
        parameters=network.trainable_params,
        has_batch_norm=BATCH_NORM in targets,
        safe_augment=tolerated,
        suits_unit_scaling=suits_unit or rescales,
        can_calibrate=is_old or (not obstacle and asked.calibration != "none"),
        start=_kind_of_start(network, start),
        has_fresh_layers=start.has_fresh_layers,
        can_solve=not task.has_maps and _can_solve(network, len(train)),
        task=task.name,
        last_inputs=next((n.input_shape[-1] for n in reversed(network.layers) if n.macs), 0),
    )
    settings, augment = complete(asked, header.augment, facts)
    if (
        len(dataset.shape) > 1
        and task.name == "regression"
        and (moves := [m for m in MOVES if getattr(augment, m)])
    ):
        dataset = replace(dataset, notes=(*dataset.notes, _UNMOVED.format(quoted_list(sorted(moves), "and"))))
    if settings.optimizer == RIDGE and not (
        facts.can_solve and settings.epochs == 1 and is_cacheable(augment)
    ):
        raise UsageError(
            "`ridge` solves, in one epoch, for a lone plain `dense` after frozen layers, with no "
            f"augmentation but `flip` and at most {LARGEST_SYSTEM:,} samples or inputs; "
            "for more epochs or anything else, use `optimizer adamw` or leave the optimizer out"
        )
    if settings.folds:
        fold_numbers(dataset.for_folds, settings.folds, 0)  # It refuses too few groups.
        if start.earlier and np.isin(dataset.for_folds.keys, start.earlier.seen["key"]).any():
            raise UsageError(
                "the weights that it starts from know these samples, so the setting `folds` would flatter"
            )
    settings = replace(settings, **task.settings)
    settings = replace(settings, data=data_address(found, request), group=asked.group or dataset.group)
    settings = replace(settings, weights=str(weights_path.resolve()) if weights_path else None)
    if is_old:
        settings = replace(settings, calibration=None, group=None)
    elif obstacle:
        settings = replace(settings, calibration=None)
    scaling, settings, notes = choose_scaling(
        network, dataset, start, asked, settings, spread, rescales=rescales, is_old=is_old
    )
    is_wanted = asked.calibration == "temperature" or not (asked.optimizer or asked.calibration or is_old)
    if obstacle and is_wanted and task.has_classes:
        notes.append(f"Confidence is not calibrated, since {obstacle}.")
    has_white = is_old or (suits_unit and dataset.encoding.peak is not None)
    full_scale = 1 / dataset.value_scale if has_white else spread.deviation.astype(np.float32)
    noise = tuple(np.atleast_1d(augment.noise * full_scale).tolist()) if augment.noise else ()
    task = task.for_training(Feeding(dataset, settings, scaling, noise))
    if task.has_maps:
        validation, test = (split and task.as_scored(split) for split in (dataset.validation, dataset.test))
        dataset = replace(dataset, validation=validation, test=test)
    return Plan(
        network,
        dataset,
        task,
        asked,
        settings,
        augment,
        scaling,
        full_scale,
        lambda: tolerated(usual_shift(side)) if side else Augment(),
        (*dataset.notes, *start.notes, *notes),
        start,
    )


def _kind_of_start(network: Network, start: Start) -> StartKind:
    if not any(node.trainable_params for node in network.layers if network.paths[node.name] in start.layers):
        return "frozen" if start.weights else "fresh"
    return "own" if start.earlier and not start.earlier.pretrained else "pretrained"


def _can_solve(network: Network, samples: int) -> bool:
    layers = list(network.layers)
    while layers[-1].kind in ("softmax", "sigmoid", "log_softmax") and len(layers) > 1:
        layers.pop()
    *before, last = layers
    while before and before[-1].kind == "dropout":  # It stands in for a penalty, which the solution has.
        before.pop()
    dense = last.layer
    is_plain = isinstance(dense, Dense) and dense == Dense(units=dense.units, activation=dense.activation)
    is_constant = not any(node.trainable_params or node.kind == "dropout" for node in before)
    has_frozen = any(node.frozen and node.params for node in before)
    is_built_in = all(type(node.layer) in BUILT_IN for node in before)
    is_small = (
        min(samples, last.input_shape[-1]) <= LARGEST_SYSTEM and last.input_shape[-1] <= 8 * LARGEST_SYSTEM
    )
    return is_plain and is_constant and has_frozen and is_built_in and is_small


def _format_1_augment(data_name: str, shift: int) -> Augment:
    return Augment("horizontal" if data_name in ("cifar10", "cifar100", "fashion_mnist") else None, shift)


def _against_calibration(dataset: Dataset, task: Task, program: Program) -> str:
    if dataset.validation is None:
        return "there is no validation data"
    return "" if task.can_calibrate(program) else "no last weights scale the class scores in proportion"
