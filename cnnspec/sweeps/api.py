"""`cnnspec.sweep`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.sweeps import sweep as sweeping
from cnnspec.sweeps.result import Sweep
from cnnspec.training.progress import reporter_for
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request, SpecSource
from cnnspec.training.train import RunOptions


def sweep(
    spec: SpecSource,
    data: Any = None,
    *,
    set: Mapping[str, object] | None = None,
    trials: int | None = None,
    full: bool = False,
    out: StrPath | None = None,
    resume: bool = False,
    progress: bool = False,
    optimize: bool = True,
    backend: str | None = None,
    input: ShapeLike | None = None,
    **settings: str | float | None,
) -> Sweep:
    """Trains variants of a spec, ranks them on the validation data, and tests the winner.

    `set` gives the values of `let` names or of settings: `{"width": [16, 32], "lr": "1e-4..1e-2"}`.
    `trials` searches among them, and `full` stops no variant early. The rest is as in `train`.
    """
    request = Request.of(spec, data, settings, input=input)
    folder = None if out is None else Path(out).expanduser()
    options = RunOptions(folder, resume=resume, optimize=optimize, backend=backend)
    return sweeping.sweep(
        request, set or {}, trials, full, options, reporter_for() if progress else Reporter()
    )
