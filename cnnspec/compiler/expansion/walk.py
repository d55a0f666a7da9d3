"""The state of one pass over a spec, and the steps that every kind of statement takes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from cnnspec.compiler.binding import Binder, Bound, without_commas
from cnnspec.compiler.expressions.evaluate import Evaluator
from cnnspec.compiler.expressions.scope import UNKNOWN, Block, Scope, Symbols
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.network import BackboneUse
from cnnspec.compiler.spec import Options, Spec
from cnnspec.compiler.spellings.words import written
from cnnspec.compiler.vocabulary import value_words
from cnnspec.ir.graph import Frame, Graph, LimitPassed, Output, Tensor, input_tensor
from cnnspec.language.diagnostics import Diagnostic, Mistake, Note
from cnnspec.language.limits import MAX_ERRORS, MAX_EXPANSION, MAX_NESTING
from cnnspec.language.source import Span
from cnnspec.language.syntax import Name, Statement
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.joins import ShapeMismatch
from cnnspec.layers.parameters import Signature
from cnnspec.layers.shaping import Flatten
from cnnspec.layers.windows import WindowTooLarge
from cnnspec.shapes import Shape

ASSUMED_INPUT = (32, 32, 3)
ASSUMED_CLASSES = 10


class StatementResult(NamedTuple):
    """The output shape and the parameter count of one run of a statement."""

    shape: Shape
    params: int


class Misfit(NamedTuple):
    """A window that did not fit, kept so that fixes can be tried afterwards."""

    error: WindowTooLarge
    source: Tensor
    statement: Span
    spans: Mapping[str, Span]


class Walk:
    """The state of one pass over a spec.

    `current` is the latest output. It is None once an error has made the shape unknown, and later statements
    are then checked without adding layers. With `blind`, the input and classes that the caller did not give
    are unknown instead of assumed. `forced_input` overrides every other input shape, to try a fix.
    """

    def __init__(
        self, spec: Spec, options: Options, *, blind: bool = False, forced_input: Shape | None = None
    ) -> None:
        self.spec, self.options, self.blind, self.forced_input = spec, options, blind, forced_input
        self.graph = Graph()
        self.symbols = Symbols()
        self.top = Scope(self.symbols, holds_outputs=True)
        self.evaluator = Evaluator(self._built_in)
        self.evaluator.doubt_all = not spec.complete
        self.diagnostics = list(spec.diagnostics)
        self.input: Tensor | None = None
        self.input_statement: Span | None = None
        self.current: Tensor | None = None
        self.started = False
        self.dry = False
        self.settings: dict[str, dict[str, Any]] = {}
        self.given: dict[str, list[tuple[Statement, Sequence[Statement]]]] = {}
        """For `train` and `augment`, each statement that gives settings, with those."""
        self.ignored: list[tuple[Statement, bool]] = []
        self.places: dict[str, list[Span]] = {}
        self.outcomes: dict[Span, list[StatementResult]] = {}
        self.budgets: list[tuple[str, str, float, Span]] = []
        self.blocks: dict[Span, Block] = {}
        self.entered: set[Span] = set()
        self.misfits: dict[Span, Misfit] = {}
        self.mismatches: dict[Span, Sequence[Shape]] = {}
        """The shapes that each join could not take."""
        self.respelt: dict[Span, str] = {}
        """The canonical form of what was written in another framework's words."""
        self.jumps: dict[Span, str] = {}
        """The output that a statement in Keras's functional style starts from, if not the current one."""
        self.implied_names: dict[Span, Name] = {}
        """Of the outputs that a statement names with `x =` or `name=`."""
        self.failed: set[Span] = set()
        self.backbones: list[BackboneUse] = []
        self.scales: dict[str, Output] = {}
        """The latest backbone's outputs, such as `stride8`."""
        self.necks: dict[str, Callable[[], None]] = {}
        """By a backbone's last output, what adds its neck."""
        self.work = 0
        self._reported: set[tuple[str, Span]] = set()
        self._serials = count(1)

    def apart(self, spec: Spec, options: Options) -> "Walk":
        """A walk with names and errors of its own, which adds to this one's graph."""
        inner = Walk(spec, options)
        inner.graph, inner._serials = self.graph, self._serials
        return inner

    @cached_property
    def value_words(self) -> set[str]:
        return value_words()

    def start_from(self, shape: Shape) -> None:
        self.current = self.input = input_tensor(shape)

    def _built_in(self, name: Name) -> Any:
        word = name.text.lower()
        if word == "classes":
            self.places.setdefault("classes", []).append(name.span)
            return self.options.classes or (UNKNOWN if self.blind else ASSUMED_CLASSES)
        if word == "channels":
            self.started = True
            return self.current.shape[-1] if self.current else UNKNOWN
        return Output(self.input) if word == "input" else self.scales.get(word)

    def report(self, diagnostic: Diagnostic) -> None:
        """Records a diagnostic once for its place, however often loops and calls run that statement."""
        if (diagnostic.code, diagnostic.span) in self._reported:
            return
        self._reported.add((diagnostic.code, diagnostic.span))
        notes = (*diagnostic.notes, *call_notes(self.graph.frames))
        self.diagnostics.append(diagnostic._replace(notes=notes))
        if len(self.diagnostics) >= MAX_ERRORS:
            raise LimitPassed("too-large", f"stopped after {MAX_ERRORS} errors", "is this file a spec?")

    def spend(self, characters: int) -> None:
        """Counts work towards the limit on the expanded spec's length."""
        self.work += characters
        self.check_work(self.work)

    def check_work(self, characters: int) -> None:
        if characters > MAX_EXPANSION:
            message = f"written out, the spec would have over {MAX_EXPANSION:,} characters"
            raise LimitPassed("too-large", message, "repeat less")

    @contextmanager
    def inside(self, keyword: str, label: str, span: Span) -> Iterator[None]:
        if len(self.graph.frames) >= MAX_NESTING:
            message = f"bodies and calls are nested more than {MAX_NESTING} deep"
            raise LimitPassed("too-deep", message, "flatten some")
        self.graph.frames.append(Frame(keyword, label, span, next(self._serials)))
        try:
            yield
        finally:
            self.graph.frames.pop()

    def dry_run(self, run: Callable[[], None]) -> None:
        """Checks the words of a body that adds no layers, so that no misspelling hides in it."""
        before = self.current, self.dry, self.started
        self.current, self.dry = None, True
        run()
        self.current, self.dry, self.started = before

    def doubt(self, statement: Statement) -> None:
        """Marks the names that a statement with an error seems to define, so that their uses pass."""
        text = statement.header.text
        self.evaluator.doubted.update(re.findall(r"\b(?:let|block|as)\s+(\w+)", text, re.IGNORECASE))
        self.evaluator.doubted.update(re.findall(r"^\s*(?:\w+\s+)?(\w+)\s*=", text))
        self.evaluator.doubt_all |= bool(re.match(r"\s*\w+\s+[\"'].*\.cnn", text))

    def respell(self, statement: Statement, signature: Signature, scope: Scope, before: str = "") -> None:
        assert statement.head
        label = re.search(r"\s+as\s+\w+$", statement.header.text, re.IGNORECASE)
        text = written(statement.head.text, without_commas(statement.arguments), signature, scope)
        self.respelt[statement.header] = before + text + (label[0] if label else "")

    def bind(
        self, statement: Statement, signature: Signature, scope: Scope, preset: Fields | None = None
    ) -> Bound:
        """Binds the statement's arguments, and reports their errors."""
        bound = Binder(statement.keyword, signature, self.evaluator, scope).bind(statement.arguments, preset)
        if bound.errors:
            self.failed.add(statement.header)
            spacing = spacing_error(statement, signature, scope)
            for error in [spacing] if spacing else bound.errors:
                self.report(error.diagnostic(statement.header))
        return bound

    def apply(self, layer: Layer, span: Span, spans: Mapping[str, Span]) -> None:
        """Adds a layer after the current output. `spans` says where each of its arguments was written."""
        self.started = True
        source = self.current
        try:
            layer.validate()
            if source and not self.dry:
                if layer.needs_vector and len(source.shape) > 1:
                    source = self.graph.add(Flatten(), [source], span, inserted="flatten")
                self.current = self.graph.add(layer, [source], span, spans)
        except Mistake as error:
            error.span = error.span or spans.get(error.argument)
            if isinstance(error, WindowTooLarge) and source:
                self.misfits.setdefault(error.span or span, Misfit(error, source, span, spans))
            raise

    def join(self, layer: Layer, inputs: Sequence[Tensor | None], span: Span) -> None:
        self.started = True
        known = [tensor for tensor in inputs if tensor]
        if len(known) < len(inputs) or self.dry:
            self.current = None
        else:
            try:
                self.current = self.graph.add(layer, known, span) if len(known) > 1 else known[0]
            except ShapeMismatch as error:
                self.mismatches.setdefault(span, error.shapes)
                raise


def call_notes(frames: Sequence[Frame]) -> list[Note]:
    """Notes on the block calls that lead to a statement, innermost first."""
    calls = [
        Note(f"in this call of `{frame.span.text.split('(')[0].split()[0]}`", frame.span)
        for frame in reversed(frames)
        if frame.keyword == "call"
    ]
    return calls if len(calls) <= 4 else [*calls[:3], calls[-1]]
