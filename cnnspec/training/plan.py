"""Settles everything about a run, and refuses what cannot work, before the framework loads."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from cnnspec.compiler.additions import with_momentum, with_scaling
from cnnspec.compiler.check import check_spec
from cnnspec.compiler.head import Head, classifier_head
from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.compiler.program import Program
from cnnspec.compiler.read_settings import settings_text
from cnnspec.compiler.resolve import resolved_text
from cnnspec.compiler.rewrites.batch_norm import BATCH_NORM
from cnnspec.compiler.rewrites.draft import CONVOLUTIONS
from cnnspec.compiler.settings import Augment, TrainSettings
from cnnspec.data.dataset import Dataset, load
from cnnspec.data.named import CLASS_NAMES
from cnnspec.data.survey import Survey, survey
from cnnspec.errors import DataError, RunError, UsageError
from cnnspec.report.summary import byte_size
from cnnspec.runtime.named_download import download
from cnnspec.training.recipe import Task, complete
from cnnspec.training.request import Request
from cnnspec.training.watcher import Watcher

# Enough for a mean and a deviation that are good to a percent or so.
_MEASURED_SAMPLES = 2000
_MEASURED_VALUES = 4_000_000
# Below this many multiply-adds a step, a GPU waits on launching kernels rather than on arithmetic.
_MIXED_PRECISION_MACS = 5e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    dataset: Dataset
    head: Head
    asked: TrainSettings
    settings: TrainSettings
    """`asked`, with every default and choice filled in."""
    augment: Augment

    @property
    def has_recipe(self) -> bool:
        return self.asked.optimizer is None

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
    def samples(self) -> dict[str, int]:
        return {split: len(getattr(self.dataset, split) or ()) for split in ("train", "validation", "test")}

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
    def program(self) -> Program:
        """The model that is saved: the network behind its input scaling."""
        program = lower(self.network)
        if self.settings.bn_momentum is not None:
            program = with_momentum(program, self.settings.bn_momentum)
        if self.network.has_rescale:
            return program
        if self.settings.scaling == "standard":
            return with_scaling(program, *_standard_scaling(self.dataset))
        return with_scaling(program, self.dataset.value_scale)

    def for_device(self, has_fast_bfloat16: bool) -> "Plan":
        pays = has_fast_bfloat16 and self.network.macs * self.batch >= _MIXED_PRECISION_MACS
        if pays and self.has_recipe and self.asked.precision is None:
            return replace(self, settings=replace(self.settings, precision="mixed"))
        return self


def _standard_scaling(dataset: Dataset) -> tuple[Any, Any]:
    """To mean 0 and deviation 1: by channel, but as a whole for flattened pixels."""
    count = min(len(dataset.train), _MEASURED_SAMPLES, max(8, _MEASURED_VALUES // prod(dataset.shape)))
    values = dataset.train.take(np.linspace(0, len(dataset.train) - 1, count).astype(int))
    is_flattened = len(dataset.shape) == 1 and dataset.encoding.peak is not None
    values = values.reshape(-1, 1 if is_flattened else dataset.shape[-1]).T.astype(np.float32, order="C")
    mean, deviation = values.mean(1, dtype=np.float64), values.std(1, dtype=np.float64)
    scale = np.where(deviation > 0, 1 / np.where(deviation > 0, deviation, 1), dataset.value_scale)
    # Rounded, so that the saved model and exported source read well.
    scales, offsets = ([float(f"{value:.6g}") for value in part] for part in (scale, -mean * scale))
    return (scales, offsets) if len(scales) > 1 else (scales[0], offsets[0])


def usable_memory() -> int:
    """The machine's, or a container's limit if that is less."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else "max"
    total = int(psutil.virtual_memory().total)
    return min(total, int(limit)) if limit.isdecimal() else total


def survey_for(request: Request) -> Survey:
    return survey(request.data_source(request.header().train), download=download)


def check_against(request: Request, found: Survey) -> tuple[Network, Head, int]:
    """The network for this data, its head, and the largest batch that fits in memory."""
    header, classes = request.header(), len(found.classes)
    if classes < 2:
        raise DataError(f"{found.name} has only one class; a classifier needs two or more")
    if request.options.classes not in (None, classes):
        raise UsageError(f"classes was given as {request.options.classes}, but the data has {classes}")
    options = request.options._replace(input=request.options.input or found.shape, classes=classes)
    network = check_spec(request.spec, options).require()
    head = classifier_head(network, classes, header.augment)
    memory, single = usable_memory(), network.memory(1)
    largest = (memory - single) // (network.memory(2) - single) + 1
    # With an optimizer named, the batch is Keras's 32; the recipe can go as low as it must.
    batch = min(header.train.batch or (32 if header.train.optimizer else 1), sum(found.counts.values()))
    if batch > largest:
        way_out = f"a batch of at most {largest}" if largest > 0 else "fewer parameters or a smaller input"
        raise RunError(
            f"training this network at batch {batch} needs about {byte_size(network.memory(batch))}, "
            f"and this machine has {byte_size(memory)}; use {way_out}"
        )
    return network, head, largest


def load_for(request: Request, found: Survey, network: Network, watcher: Watcher) -> Dataset:
    asked = request.header().train
    fit, seed = asked.fit or "stretch", asked.seed or 0
    shape = network.input_shape
    return load(found, shape, fit=fit, validation=asked.validation, seed=seed, progress=watcher.reading)


def make_plan(
    request: Request, watcher: Watcher, found: Survey | None = None, dataset: Dataset | None = None
) -> Plan:
    """Give `found` and `dataset` to share them between runs."""
    header = request.header()
    found = found or survey_for(request)
    network, head, largest_batch = check_against(request, found)
    dataset = dataset or load_for(request, found, network, watcher)
    if header.train.early_stop and dataset.validation is None:
        raise DataError("`early_stop` needs validation data, and there are too few samples to set any aside")
    is_picture = len(dataset.shape) == 3 and dataset.encoding.peak is not None
    targets = {step.call.target for step in lower(network).steps}
    task = Task(
        samples=len(dataset.train),
        # The estimate leaves out the data, the framework and whatever else is running.
        largest_batch=max(1, largest_batch // 3),
        side=min(dataset.shape[:2]) if is_picture and targets & CONVOLUTIONS else None,
        parameters=network.trainable_params,
        mirror_safe=found.mirror_safe,
        has_batch_norm=BATCH_NORM in targets,
    )
    settings, augment = complete(header.train, header.augment, task)
    return Plan(
        network, dataset, head, header.train, replace(settings, data=_address(found, request)), augment
    )


def _address(found: Survey, request: Request) -> str | None:
    """How a spec in any folder names this data."""
    if found.name in CLASS_NAMES:
        return found.name
    is_arrays = request.data is not None and not isinstance(request.data, str | Path)
    return None if is_arrays else str(Path(found.name).resolve())
