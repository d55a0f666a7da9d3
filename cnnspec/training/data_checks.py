"""Finds a request's data, and holds the spec against it before any sample is loaded."""

from pathlib import Path
from typing import Any

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.data.info import DatasetInfo
from cnnspec.data.readers.named import CLASS_NAMES
from cnnspec.data.stated import Stated
from cnnspec.errors import UsageError
from cnnspec.runtime.named_download import download
from cnnspec.tasks.base import Task
from cnnspec.tasks.binding import Binding, survey_for_spec
from cnnspec.tasks.metric import LOSS
from cnnspec.text import quoted_list
from cnnspec.training.memory import require_room
from cnnspec.training.recipe.defaults import stages_to_tune
from cnnspec.training.request import Request


def survey_for(request: Request) -> DatasetInfo:
    settings, spec = request.header().train, request.spec if request.spec.statements else None
    return survey_for_spec(
        request.data_source(settings), Stated.of(settings), spec, request.options, download
    )


def _refuse_foreign_settings(asked: TrainSettings, task: Task) -> None:
    foreign = [name for name in task.refuses if getattr(asked, name) not in (None, "none", 0)]
    foreign += ["ignore"] * (asked.ignore is not None and "ignore" not in task.settings)
    if foreign:
        raise UsageError(f"`{foreign[0]}` means nothing to the task `{task.name}`; remove it")
    watchable = [metric.validation_name for metric in (LOSS, *task.metrics)]
    if asked.early_stop and asked.early_stop.monitor not in watchable:
        raise UsageError(f"for the task `{task.name}`, `early_stop` can watch {quoted_list(watchable)}")


def check_against(request: Request, found: DatasetInfo) -> tuple[Network, Task, int]:
    """The network for this data, its task, and the largest batch that fits in memory."""
    header, binding = request.header(), Binding.of(found, request.spec, request.options)
    _refuse_foreign_settings(header.train, binding.task)
    tune = None if header.train.optimizer else stages_to_tune(next(iter(found.counts.values())))
    # A decoder learns much from each sample, and its cached features are what make that quick.
    tune = 0 if tune and binding.task.has_maps else tune
    network = binding.check(request.spec, request.options._replace(tune=tune), header.augment).require()
    # With an optimizer named, the batch is Keras's 32; the recipe can go as low as it must.
    batch = min(header.train.batch or (32 if header.train.optimizer else 1), sum(found.counts.values()))
    largest = require_room(network, batch)
    return network, binding.task.for_network(network), largest


def load_options(request: Request, network: Network) -> dict[str, Any]:
    """All that `load` needs besides the data. Runs with equal options can share its result."""
    asked = request.header().train
    return {
        "shape": network.input_shape,
        "fit": asked.fit or "stretch",
        "validation": asked.validation,
        "seed": asked.seed or 0,
        "group": asked.group,
        "value_range": asked.value_range,
        "layout": asked.layout,
        "raw": network.rescales_input,
        "format_1": request.began_in_format_1,
    }


def data_address(found: DatasetInfo, request: Request) -> str | None:
    """How a spec in any folder names this data."""
    if found.name in CLASS_NAMES:
        return found.name
    is_arrays = request.data is not None and not isinstance(request.data, str | Path)
    path = str(Path(found.name).resolve())
    # A spec is UTF-8 text with one statement a line, which not every path fits in.
    return None if is_arrays or not path.isprintable() else path
