"""`cnnspec.train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.training.hosts import DEFAULT_TIMEOUT, Hosts
from cnnspec.training.progress import reporter_for
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request, SpecSource
from cnnspec.training.run import Run
from cnnspec.training.train import RunOptions
from cnnspec.training.train import train as carry_out


def train(
    spec: SpecSource,
    data: Any = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    progress: bool = False,
    explain: bool = False,
    optimize: bool = True,
    backend: str | None = None,
    tensorboard: bool = False,
    hosts: int | None = None,
    host_index: int | None = None,
    coordinator: str | None = None,
    host_timeout: int = DEFAULT_TIMEOUT,
    input: ShapeLike | None = None,
    set: Mapping[str, object] | None = None,
    **settings: str | float | None,
) -> Run:
    """Trains and tests a network, spec text or spec file on a named set, a path or arrays.

    Each setting of `train { }` is a keyword that wins over the spec, such as `epochs=3`,
    `optimizer="adam lr=1e-3"` or `augment="flip; shift 4"`. A run folder is written only if `out` is given.
    With `hosts`, every machine makes this call, and all get the tested model.
    """
    request = Request.of(spec, data, settings, input=input, set=set)
    folder = None if out is None else Path(out).expanduser()
    options = RunOptions(
        folder,
        resume=resume,
        optimize=optimize,
        backend=backend,
        tensorboard=tensorboard,
        hosts=Hosts.of(hosts, host_index, coordinator, host_timeout),
    )
    return carry_out(request, options, reporter_for(explain=explain) if progress or explain else Reporter())
