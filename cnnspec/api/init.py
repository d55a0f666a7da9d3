"""`cnnspec.init`, and the spec of a run that was given none."""

import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnnspec.artifacts.folder import SPEC
from cnnspec.artifacts.keras_file import has_card
from cnnspec.artifacts.trained_model import open_model
from cnnspec.compiler.check import as_spec
from cnnspec.compiler.resolve import for_new_data
from cnnspec.compiler.spec import ShapeLike
from cnnspec.errors import UsageError
from cnnspec.text import quoted
from cnnspec.training.auto.choosing import written_spec
from cnnspec.training.options import RunOptions
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?) *(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) *"


def seconds_in(duration: str | float | None) -> float | None:
    """From `90s`, `5m` or `1h30m`; in Python, a number is seconds."""
    if duration is None:
        return None
    seconds = 0.0
    if not isinstance(duration, str):
        seconds = float(duration)
    elif re.fullmatch(f"(?:{_PART})+", text := duration.strip().lower()):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))
    elif re.fullmatch(r"[1-9]\d*", text):
        raise UsageError(f"the time needs a unit: {text}s for seconds, or {text}m for minutes")
    if not seconds > 0:
        raise UsageError(f"the time is such as 90s, 5m or 1h30m, not {quoted(str(duration))}")
    return seconds


def init(
    data: Any, *, time: str | float | None = None, input: ShapeLike | None = None, **settings: Any
) -> str:
    """Writes a spec that suits the data and this machine, with a comment on each choice.

    Args:
        data: A named set, a path, or arrays such as `(x, y)`.
        time: How long training it may take, such as `"5m"`, or in seconds. The machine is then measured.
        input: The input's shape, instead of one that is chosen.
        **settings: How the data is read, such as `task`, `target` and `ignore`. The spec repeats them.

    >>> cnnspec.parse(cnnspec.init("digits")).input_shape
    (8, 8, 1)
    """
    return written_spec(
        Request.of("", data, settings, input=input), seconds_in(time), None, Reporter().reading
    )


def with_own_spec(
    request: Request,
    options: RunOptions,
    duration: str | float | None,
    reporter: Reporter,
    started: float | None = None,
) -> Request:
    """The request with a spec for its data, which is shown. The time counts from `started`, or from now."""
    seconds, started = seconds_in(duration), started or time.time()
    if options.resume and options.out and (options.out / SPEC).is_file():
        return replace(request, spec=as_spec(options.out / SPEC))
    if request.data is None:
        raise UsageError("give a spec, or say what to write one for: `--data photos/`")
    if request.options.set:
        raise UsageError("`--set` changes a spec's constants, and no spec is given")
    if options.hosts:
        raise UsageError("several hosts need one spec: write it with `cnnspec init`, and give it to each")
    options.earlier_flags()  # It refuses a folder that is in use, before any time is spent.
    if weights := request.overrides.get("weights"):
        if seconds or not ((place := Path(weights).expanduser()).is_dir() or has_card(place)):
            raise UsageError(
                "with no spec, `--weights` takes a run and its layers, and no `--time`; give a spec"
            )
        text = for_new_data(open_model(place).network)
    else:
        text = written_spec(request, seconds, started, reporter.reading)
    reporter.wrote(text)
    stem = Path(request.data).resolve().stem if isinstance(request.data, str | Path) else "arrays"
    return replace(request, spec=as_spec(text, name=f"{stem or 'data'}.cnn"))
