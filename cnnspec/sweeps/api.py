"""`cnnspec.sweep`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cnnspec.compiler.spec import ShapeLike, StrPath
from cnnspec.sweeps.result import Sweep
from cnnspec.sweeps.sweep import run_sweep
from cnnspec.training.options import RunOptions
from cnnspec.training.progress import reporter_for
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request, SpecSource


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

    Args:
        spec: A checked network, spec text, or the path of a spec file.
        data: A named set, a path, or arrays such as `(x, y)`. Without it, the spec's `data`.
        set: The values of `let` names or of settings: `{"width": [16, 32], "lr": "1e-4..1e-2"}`.
        trials: Search with this many variants, instead of training the whole grid.
        full: Train every variant to the end, and stop none that trails.
        out: The folder to write. Without it, nothing is kept.
        resume: Continue the sweep in `out`.
        progress: Show each round and the ranking.
        optimize: False trains each model exactly as Keras builds it.
        backend: `"tensorflow"` or `"jax"`. Without it, JAX if that sees a GPU.
        input: The shape, for a spec with no `input` line. Without it, the data's.
        **settings: Any setting of `train { }`, or `augment`, for every variant.

    >>> spec = "let width = 1; dense width relu; dense 10 softmax"
    >>> cnnspec.sweep(spec, "digits", set={"width": [1, 32]}, epochs=2).winner.values
    {'width': '32'}
    """
    request = Request.of(spec, data, settings, input=input)
    folder = None if out is None else Path(out).expanduser()
    options = RunOptions(folder, resume=resume, optimize=optimize, backend=backend)
    return run_sweep(request, set or {}, trials, full, options, reporter_for() if progress else Reporter())
