"""The state of one pass over a spec, and the steps that every kind of statement takes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from cnnspec.compiler.binding import Binder, Bound
from cnnspec.compiler.expressions.evaluate import Evaluator
from cnnspec.compiler.expressions.scope import UNKNOWN, Block, Scope, Symbols
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.spec import Options, Spec
from cnnspec.compiler.vocabulary import value_words
from cnnspec.ir.graph import Frame, Graph, LimitPassed, Output, Tensor, input_tensor
from cnnspec.language.diagnostics import Diagnostic, Mistake, Note
from cnnspec.language.limits import MAX_ERRORS, MAX_EXPANSION, MAX_NESTING
from cnnspec.language.source import Span
from cnnspec.language.syntax import Name, Statement
from cnnspec.layers.base import Layer
from cnnspec.layers.parameters import Signature
from cnnspec.layers.shaping import Flatten
from cnnspec.layers.windows import WindowTooLarge
from cnnspec.shapes import Shape

ASSUMED_INPUT = (32, 32, 3)
ASSUMED_CLASSES = 10


class StatementResult(NamedTuple):
    """What one run of a statement gave."""

    shape: Shape
    params: int


class Misfit(NamedTuple):
    """A window that did not fit, kept so that fixes can be tried afterwards."""

    mistake: WindowTooLarge
    layer: Layer
    source: Tensor
    statement: Span
    spans: Mapping[str, Span]


class Walk:
    """`current` is None once a mistake has made the shape unknown; later statements are still checked.

    With `blind`, the input and classes that the caller did not give are unknown instead of assumed.
    """

    def __init__(
        self, spec: Spec, options: Options, *, blind: bool = False, force_input: bool = False
    ) -> None:
        self.spec, self.options, self.blind, self.force_input = spec, options, blind, force_input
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
        self.places: dict[str, list[Span]] = {}
        self.outcomes: dict[Span, list[StatementResult]] = {}
        self.budgets: list[tuple[str, str, float, Span]] = []
        self.blocks: dict[Span, Block] = {}
        self.entered: set[Span] = set()
        self.misfits: dict[Span, Misfit] = {}
        self.failed: set[Span] = set()
        self.work = 0
        self._reported: set[tuple[str, Span]] = set()
        self._serial = 0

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
        return Output(self.input) if word == "input" else None

    def report(self, diagnostic: Diagnostic) -> None:
        """Once for each place, however many loops and calls come by it."""
        if (diagnostic.code, diagnostic.span) in self._reported:
            return
        self._reported.add((diagnostic.code, diagnostic.span))
        notes = (*diagnostic.notes, *call_notes(self.graph.frames))
        self.diagnostics.append(diagnostic._replace(notes=notes))
        if len(self.diagnostics) >= MAX_ERRORS:
            raise LimitPassed("too-large", f"stopped after {MAX_ERRORS} errors", "is this file a spec?")

    def spend(self, characters: int) -> None:
        self.work += characters
        self.foresee(self.work)

    def foresee(self, characters: int) -> None:
        if characters > MAX_EXPANSION:
            message = f"written out, the spec would have over {MAX_EXPANSION:,} characters"
            raise LimitPassed("too-large", message, "repeat less")

    @contextmanager
    def inside(self, keyword: str, label: str, span: Span) -> Iterator[None]:
        if len(self.graph.frames) >= MAX_NESTING:
            raise LimitPassed(
                "too-deep", f"bodies and calls are nested more than {MAX_NESTING} deep", "flatten some"
            )
        self._serial += 1
        self.graph.frames.append(Frame(keyword, label, span, self._serial))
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
        """The statement was not understood, so uses of the names that it seems to define are not errors."""
        text = statement.header.text
        self.evaluator.doubted.update(re.findall(r"\b(?:let|block|as)\s+(\w+)", text, re.IGNORECASE))
        self.evaluator.doubted.update(re.findall(r"^\s*(?:\w+\s+)?(\w+)\s*=", text))
        self.evaluator.doubt_all |= bool(re.match(r"\s*\w+\s+[\"'].*\.cnn", text))

    def bind(
        self,
        statement: Statement,
        signature: Signature,
        scope: Scope,
        preset: Mapping[str, Any] | None = None,
    ) -> Bound:
        bound = Binder(statement.keyword, signature, self.evaluator, scope).bind(statement.arguments, preset)
        if bound.mistakes:
            self.failed.add(statement.header)
            slip = spacing_error(statement, signature, scope)
            for mistake in [slip] if slip else bound.mistakes:
                self.report(mistake.diagnostic(statement.header))
        return bound

    def apply(self, layer: Layer, span: Span, spans: Mapping[str, Span] | None = None) -> None:
        self.started = True
        source = self.current
        try:
            layer.validate()
            if source and not self.dry:
                if layer.needs_vector and len(source.shape) > 1:
                    source = self.graph.add(Flatten(), [source], span, inserted="flatten")
                self.current = self.graph.add(layer, [source], span, spans)
        except Mistake as mistake:
            mistake.span = mistake.span or (spans or {}).get(mistake.argument)
            if isinstance(mistake, WindowTooLarge) and source:
                self.misfits.setdefault(
                    mistake.span or span, Misfit(mistake, layer, source, span, spans or {})
                )
            raise

    def join(self, layer: Layer, inputs: Sequence[Tensor | None], span: Span) -> None:
        self.started = True
        known = [tensor for tensor in inputs if tensor]
        if len(known) < len(inputs) or self.dry:
            self.current = None
        else:
            self.current = self.graph.add(layer, known, span) if len(known) > 1 else known[0]


def call_notes(frames: Sequence[Frame]) -> list[Note]:
    calls = [
        Note(f"in this call of `{frame.span.text.split('(')[0].split()[0]}`", frame.span)
        for frame in reversed(frames)
        if frame.keyword == "call"
    ]
    return calls if len(calls) <= 4 else [*calls[:3], calls[-1]]
