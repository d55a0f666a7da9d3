"""What the user asked for: a spec, with settings and data that override its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cnnspec.artifacts.migrations import FORMAT_1_FLAG
from cnnspec.compiler.check import Header, as_spec, read_header
from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.reading import (
    flag_text,
    parse_augment,
    parse_setting,
)
from cnnspec.compiler.settings.spellings import OTHER_FLAGS, takes_rate, with_rate
from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.compiler.spec import Options, Spec, names_a_file, read_options
from cnnspec.data.readers.named import named_set
from cnnspec.errors import UsageError
from cnnspec.text import quoted_list

SETTINGS = tuple(name for name in vars(TrainSettings()) if name != "data")

SpecSource = Network | Spec | str | os.PathLike[str]
"""A network, spec text, or the path of a spec file."""


@dataclass(frozen=True)
class Request:
    spec: Spec
    options: Options
    data: Any = None
    overrides: Mapping[str, str] = field(default_factory=dict)
    """Settings as they would be written in `train { }`, and `augment`."""

    @classmethod
    def of(cls, spec: SpecSource, data: Any, settings: Mapping[str, object], **options: Any) -> "Request":
        given_as = {
            OTHER_FLAGS.get(name, name): value for name, value in settings.items() if value is not None
        }
        if len(given_as) < sum(value is not None for value in settings.values()):
            raise UsageError(f"a setting is given under two names, among {quoted_list(settings, 'and')}")
        settings = given_as
        if unknown := settings.keys() - {*SETTINGS, "augment", "lr"}:
            raise UsageError(
                f"there is no setting `{min(unknown)}`; the settings are {quoted_list(SETTINGS, 'and')}"
            )
        overrides = {name: flag_text(value) for name, value in settings.items() if value is not None}
        given = read_options(**options)
        if isinstance(spec, Network):
            own = spec.options
            given = Options(given.input or own.input, given.classes or own.classes, {**own.set, **given.set})
            return cls(spec.spec, given, data, overrides)
        if isinstance(spec, str | os.PathLike) and (named_set(spec) or os.path.isdir(spec)):  # noqa: PTH112
            raise UsageError(f"`{spec}` is data or a run, not a spec; to train on it, give it as the data")
        is_path = isinstance(spec, os.PathLike) or (isinstance(spec, str) and names_a_file(spec))
        return cls(as_spec(Path(spec) if is_path else spec), given, data, overrides)  # type: ignore[arg-type]

    def under(self, earlier: Mapping[str, str]) -> "Request":
        return replace(self, overrides={**earlier, **self.overrides})

    @property
    def began_in_format_1(self) -> bool:
        return FORMAT_1_FLAG in self.overrides

    @property
    def stem(self) -> str:
        """What its run folders are named after."""
        return Path(self.spec.main.source.name).stem.strip("<>")

    def header(self) -> Header:
        """The spec's settings with the overrides applied."""
        values = {name: option.span.text.partition("=")[2] for name, option in self.options.set.items()}
        header = read_header(self.spec, input=self.options.input, classes=self.options.classes, set=values)
        given = {name: parse_setting(name, text) for name, text in self.overrides.items() if name in SETTINGS}
        settings = replace(header.train, **given)
        if "lr" in self.overrides:
            if settings.optimizer and not takes_rate(settings.optimizer):
                raise UsageError(f"`{settings.optimizer.name}` has no learning rate")
            rate = parse_setting("optimizer", f"adam lr={self.overrides['lr']}").options["lr"]
            settings = replace(settings, optimizer=with_rate(settings.optimizer, rate))
        if settings.early_stop and settings.validation == 0:
            raise UsageError("`early_stop` watches the validation data, but `validation 0` turns that off")
        augment = parse_augment(self.overrides["augment"]) if "augment" in self.overrides else header.augment
        return header._replace(train=settings, augment=augment)

    def weights_path(self, settings: TrainSettings) -> Path | None:
        """A flag is relative to the working folder, and the spec's own setting to the spec."""
        folder = self.spec.folder if self.spec.folder and "weights" not in self.overrides else Path()
        return None if settings.weights is None else folder / Path(settings.weights).expanduser()

    def data_source(self, settings: TrainSettings) -> Any:
        if self.data is not None:
            return self.data
        if settings.data is None:
            raise UsageError(
                "say what to train on: `--data digits`, a path, or `train { data … }` in the spec"
            )
        if self.spec.folder is None or named_set(settings.data):
            return settings.data
        # Like `use`, a path in a spec is relative to the file that names it.
        return self.spec.folder / Path(settings.data).expanduser()
