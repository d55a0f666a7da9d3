"""`cnnspec.train`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from cnnspec.api.init import with_own_spec
from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.distributed.supervisor import supervise
from cnnspec.errors import UsageError
from cnnspec.training.hosts import DEFAULT_TIMEOUT, Hosts
from cnnspec.training.options import RunOptions
from cnnspec.training.progress import reporter_for
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request, SpecSource
from cnnspec.training.run import Run
from cnnspec.training.train import train_on_host


def train(
    spec: SpecSource | None = None,
    data: Any = None,
    *,
    time: str | float | None = None,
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
    **settings: str | float | Sequence[str] | None,
) -> Run:
    """Trains a network, and tests it once.

    Args:
        spec: A checked network, spec text, or the path of a spec file. Without it, `init` writes one.
        data: A named set, a path, or arrays such as `(x, y)`. Without it, the spec's `data`.
        time: With no spec, how long the call may take, such as `"5m"`, or in seconds.
        out: The run folder to write. Without it, nothing is written.
        resume: Continue the run in `out`.
        progress: Show the settings and each epoch.
        explain: Also list what the compiler did for speed.
        optimize: False trains the model exactly as Keras builds it.
        backend: `"tensorflow"` or `"jax"`. Without it, JAX if that sees a GPU.
        tensorboard: Also write TensorBoard logs in `out`.
        hosts: The number of machines. Each makes this call, and all get the tested model.
        host_index: Which machine this is, from 0.
        coordinator: Where host 0 listens, as `"HOST:PORT"`.
        host_timeout: Seconds to wait for all machines to arrive.
        input: The shape, for a spec with no `input` line. Without it, the data's.
        set: New values for `let` constants.
        **settings: Any setting of `train { }`, or `augment`, as it is written there. It wins over the spec.

    >>> run = cnnspec.train("dense 32 relu; dense 10 softmax", "digits", epochs=5, optimizer="adam lr=0.01")
    >>> run.test_accuracy > 0.9
    True
    """
    request = Request.of("" if spec is None else spec, data, settings, input=input, set=set)
    folder = None if out is None else Path(out).expanduser()
    options = RunOptions(
        folder,
        resume=resume,
        optimize=optimize,
        backend=backend,
        tensorboard=tensorboard,
        hosts=Hosts.of(hosts, host_index, coordinator, host_timeout),
    )
    reporter = reporter_for(explain=explain) if progress or explain else Reporter()
    return start_run(request, options, reporter, spec is None, time)


def start_run(
    request: Request,
    options: RunOptions,
    reporter: Reporter,
    needs_spec: bool,
    time: str | float | None,
    started: float | None = None,
) -> Run:
    if time is not None and not needs_spec:
        raise UsageError("`--time` chooses the spec, so leave the spec out; or set its `epochs`")
    options.check()
    with closing(reporter):
        if needs_spec:
            request = with_own_spec(request, options, time, reporter, started)
        run = (supervise if options.hosts else train_on_host)(request, options, reporter)
        assert run is not None
        reporter.finished(run)
        return run
