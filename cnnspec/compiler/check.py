"""Checks a spec. Nothing here raises for a mistake in it, and threads can call it at once."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from cnnspec.arguments import WrongKindError, kind_of
from cnnspec.compiler.expansion.expand import expand
from cnnspec.compiler.expansion.walk import ASSUMED_CLASSES, StatementResult, Walk
from cnnspec.compiler.expressions.scope import Symbols
from cnnspec.compiler.file_size import onnx_size
from cnnspec.compiler.lints import channels_last, lint, lint_input
from cnnspec.compiler.network import DEFAULT_BATCH, Network
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.compiler.spec import Options, Spec, StrPath, open_source, read_options, read_spec
from cnnspec.ir.graph import Node
from cnnspec.language.diagnostics import Diagnostic, SpecError
from cnnspec.language.source import Source, Span
from cnnspec.shapes import Shape, format_shape

SpecLike = str | Source | Path | Spec | Network
"""Text, text with a name, a file, or a spec that was already read."""

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


class CheckResult(NamedTuple):
    network: Network | None
    """None if there is an error."""
    layers: tuple[Node, ...]
    """Every layer whose shape is known, even after an error."""
    diagnostics: tuple[Diagnostic, ...]
    input_shape: Shape | None
    outcomes: Mapping[Span, list[StatementResult]]
    """For each statement (without its body), the shape and parameters of each time that it ran."""
    symbols: Symbols
    spec: Spec
    data: dict[str, Any] | None = None
    """What `check --data` says of the data, if any was given."""

    @property
    def ok(self) -> bool:
        return self.network is not None

    def require(self) -> Network:
        if self.network is None:
            raise SpecError(self.diagnostics)
        return self.network

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics]}
        found |= {"data": self.data} if self.data else {}
        if self.network:
            return self.network.to_json() | found
        return {
            "ok": False,
            "file": self.spec.main.source.name,
            "input": self.input_shape and list(self.input_shape),
            "layers": [node.to_json() for node in self.layers],
            **dict.fromkeys(("output", "total_params", "trainable_params", "non_trainable_params", "macs")),
            **found,
        }


class Header(NamedTuple):
    """What a spec says before the data is known."""

    train: TrainSettings
    augment: Augment | None
    input_shape: Shape | None
    spec: Spec
    """Pass it to `check`, so that the files are not read again."""


def as_spec(source: SpecLike, folder: StrPath | None = None, name: str = "<spec>") -> Spec:
    """A file's `use` may reach anywhere; text's only into `folder`."""
    if isinstance(source, Spec):
        return source
    if isinstance(source, Path):
        return read_spec(open_source(source), source.parent, confined=False)
    if isinstance(source, Network):
        return source.spec
    if not isinstance(source, str | Source):
        raise WrongKindError(
            f"a spec is text, the Path of a file, or a checked network; not {kind_of(source)}"
        )
    return read_spec(Source(source, name) if isinstance(source, str) else source, folder)


def check(
    source: SpecLike, *, folder: StrPath | None = None, name: str = "<spec>", **options: Any
) -> CheckResult:
    """`cnnspec.check` without data, for the packages below the library."""
    return check_spec(as_spec(source, folder, name), read_options(**options))


def _meant(shape: Shape) -> Shape | None:
    return (*shape, 1) if len(shape) == 2 and shape[0] == shape[1] else channels_last(shape)


def walked(spec: Spec, options: Options, *, blind: bool = False) -> Walk:
    """`input 3x224x224` has its channels first, and `input 28x28` is grey, if the network builds only so."""
    expand(walk := Walk(spec, options, blind=blind))
    if walk.diagnostics and walk.input and walk.input_statement and (better := _meant(walk.input.shape)):
        expand(other := Walk(spec, options, blind=blind, forced_input=better))
        if not other.diagnostics:
            other.respelt[other.places["input"][0]] = f"input {format_shape(better)}"
            return other
    return walk


def read_header(
    source: SpecLike, *, folder: StrPath | None = None, name: str = "<spec>", **options: Any
) -> Header:
    """Takes the keywords of `check`. Raises SpecError only for mistakes that no data could mend."""
    walk = walked(as_spec(source, folder, name), read_options(**options), blind=True)
    if walk.diagnostics:
        raise SpecError(_errors(walk))
    return Header(*_settings(walk), walk.input.shape if walk.input else None, walk.spec)


def own_settings(spec: Spec, options: Options) -> TrainSettings:
    """Those that can be read, whatever mistakes the spec has."""
    return _settings(walked(spec, options, blind=True))[0]


def check_spec(spec: Spec, options: Options, *, try_fixes: bool = True) -> CheckResult:
    """Without `try_fixes`, a window that does not fit gets no help, which takes many more walks to find."""
    walk = walked(spec, options)
    network, found = None, _errors(walk, try_fixes)
    if not found:
        if walk.input and walk.current and (layers := walk.graph.leading_to(walk.current)):
            network = _network(walk, walk.input.shape, layers)
            found = list(_over_budget(walk, network))
            warnings = lint(walk, network)
            network = (
                None if found else replace(network, diagnostics=tuple(warnings)) if warnings else network
            )
            found += warnings
        else:
            help = "start with `conv 32 3x3 relu; pool max 2; dense 10 softmax`"
            found = [Diagnostic("no-layers", "the spec has no layers", Span(spec.main.source, 0, 0), help)]
    else:
        found = [*lint_input(walk), *found]
    input_shape = walk.input.shape if walk.input else None
    return CheckResult(
        network, tuple(walk.graph.nodes), tuple(found), input_shape, walk.outcomes, walk.symbols, spec
    )


def _errors(walk: Walk, try_fixes: bool = True) -> list[Diagnostic]:
    errors = walk.diagnostics
    if walk.misfits and try_fixes:
        from cnnspec.compiler.expansion.window_help import explain_misfits

        errors = explain_misfits(walk)
    if walk.mismatches and try_fixes:
        from cnnspec.compiler.expansion.join_help import explain_mismatches

        errors = explain_mismatches(walk, errors)
    main = walk.spec.main.source
    return sorted(errors, key=lambda error: (error.span.source is not main, error.file, error.span.start))


def _settings(walk: Walk) -> tuple[TrainSettings, Augment | None]:
    augment = walk.settings.get("augment")
    return TrainSettings(**walk.settings.get("train", {})), None if augment is None else Augment(**augment)


def _network(walk: Walk, input_shape: Shape, layers: list[Node]) -> Network:
    options, uses_classes = walk.options, "classes" in walk.places
    train, augment = _settings(walk)
    return Network(
        input_shape=input_shape,
        input_assumed=not (walk.input_statement or options.input),
        classes=(options.classes or ASSUMED_CLASSES) if uses_classes else None,
        classes_assumed=uses_classes and not options.classes,
        layers=tuple(layers),
        train=train,
        augment=augment,
        diagnostics=(),
        batch=train.batch or DEFAULT_BATCH,
        spec=walk.spec,
        options=options,
        symbols=walk.symbols,
        places=walk.places,
        backbones=tuple(walk.backbones),
        size_limit=min(
            (n for name, sign, n, _ in walk.budgets if name == "size" and "<" in sign), default=inf
        ),
    )


def _over_budget(walk: Walk, network: Network) -> Iterator[Diagnostic]:
    if not walk.budgets:
        return
    amounts = {"params": network.total_params, "macs": network.macs, "memory": network.memory()}
    text = sum(len(file.source.text.encode()) for file in (walk.spec.main, *walk.spec.used.values()) if file)
    amounts |= {"size": onnx_size(network, text), "int8_size": onnx_size(network, text, int8=True)}
    units = {
        "params": "parameters",
        "macs": "multiply-adds",
        "memory": f"bytes to train at batch {network.batch}",
        "size": "bytes as an ONNX file",
        "int8_size": "bytes as an ONNX file in int8",
    }
    largest = {name: max(network.layers, key=operator.attrgetter(name)) for name in ("params", "macs")}
    for subject, sign, limit, span in walk.budgets:
        if _COMPARE[sign](amounts[subject], limit):
            continue
        if node := largest.get(subject):
            help = f"the largest is `{node.name}` on line {node.line}, with {getattr(node, subject):,}"
        elif subject != "memory":
            node = largest["params"]
            help = f"the largest is `{node.name}` on line {node.line}, with {node.params:,} parameters"
            if subject == "size" and _COMPARE[sign](amounts["int8_size"], limit):
                help += f"; `export --int8` needs about {amounts['int8_size']:,}, which `int8_size` budgets"
        else:
            help = "a smaller batch, a smaller input or earlier pooling saves the most"
        message = f"the network needs {amounts[subject]:,} {units[subject]}, which is not {sign} {limit:,.0f}"
        yield Diagnostic("over-budget", message, span, help)
