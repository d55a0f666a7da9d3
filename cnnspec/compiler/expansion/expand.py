"""Runs a spec's statements in order: layers join the graph, and loops and blocks are written out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from cnnspec.backbones.catalog import TRAINED_SHAPE
from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion import declarations, foreign, habits
from cnnspec.compiler.expansion.backbone import add_backbone, has_backbone, insert_neck
from cnnspec.compiler.expansion.blocks import bind_call, declare_block, is_callable, is_layer
from cnnspec.compiler.expansion.declarations import DECLARATIONS
from cnnspec.compiler.expansion.residual import shortcut
from cnnspec.compiler.expansion.statement_errors import WITH_BODY, assignment_error, unknown_statement_error
from cnnspec.compiler.expansion.walk import ASSUMED_INPUT, StatementResult, Walk
from cnnspec.compiler.expressions.evaluate import as_output
from cnnspec.compiler.expressions.scope import UNKNOWN, Block, Scope
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.spellings.options import respelt_arguments
from cnnspec.ir.graph import LimitPassed, Output
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.limits import MAX_LAYERS
from cnnspec.language.source import Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Group, Name, Statement
from cnnspec.layers.activations import Activated
from cnnspec.layers.joins import Add, Join
from cnnspec.layers.parameters import Parameter, Signature, signature_of
from cnnspec.layers.registry import (
    STRUCTURE_WORDS,
    YIELDING_WORDS,
    Entry,
    built_in_words,
    is_reserved,
    layer_words,
)
from cnnspec.layers.values import NATURAL
from cnnspec.text import quoted

_REPEAT = Signature(Parameter("count", NATURAL, required=True, bare=True))
_SHORTCUTS = ("shortcut", "downsample")
# The least work, in characters, that a statement and a pass of a loop count as.
_LEAST_WORK = 12
_PASS_WORK = 4


def expand(walk: Walk) -> None:
    _Expander(walk, layer_words()).run_spec()


def _run_packaged(walk: Walk, statements: Sequence[Statement], scope: Scope) -> None:
    _Expander(walk, built_in_words()).body(statements, scope)


class _Expander:
    def __init__(self, walk: Walk, layers: Mapping[str, Entry]) -> None:
        self.walk, self.layers = walk, layers
        self.running: list[Block] = []
        self.shortcuts: dict[Span, Statement] = {}
        self.certain_passes = 1
        self.latest = Span(walk.spec.main.source, 0, 0)
        self.structures: dict[str, Callable[[Statement, Scope], None]] = {
            "repeat": self._repeat,
            "for": self._for,
            "residual": self._residual,
            "from": self._from,
            "frozen": self._frozen,
            "backbone": lambda statement, scope: add_backbone(walk, statement, scope, _run_packaged),
            "block": lambda statement, scope: None,
        }

    def run_spec(self) -> None:
        walk = self.walk
        try:
            if not any(statement.keyword == "input" for statement in walk.spec.statements):
                usual = TRAINED_SHAPE if has_backbone(walk.spec.statements) else ASSUMED_INPUT
                assumed = None if walk.blind else usual
                if shape := walk.forced_input or walk.options.input or assumed:
                    walk.start_from(shape)
                if not walk.spec.complete:
                    walk.current = walk.input = None
            self.body(walk.spec.statements, walk.top)
            while idle := [block for span, block in walk.blocks.items() if span not in walk.entered]:
                for block in idle:
                    self._dry_call(block)
            declarations.read_settings(walk)
            declarations.check_overrides(walk)
        except Mistake as error:
            walk.diagnostics.append(error.diagnostic(self.latest))
            walk.current = None

    def body(self, statements: Sequence[Statement], scope: Scope) -> None:
        walk = self.walk
        statements = [self._as_block(each) if each.keyword == "def" else each for each in statements]
        for statement, following in pairwise(statements):
            if (
                statement.keyword == "residual"
                and following.keyword in _SHORTCUTS
                and following.body is not None
            ):
                self.shortcuts[statement.header] = following
        # Blocks come first, so that a file can define them below their calls.
        for statement in statements:
            if statement.body is not None and statement.keyword == "block":
                try:
                    declare_block(walk, statement, scope)
                except Mistake as error:
                    walk.report(error.diagnostic(statement.header))
                    walk.doubt(statement)
        for place, statement in enumerate(statements):
            if not place or self.shortcuts.get(statements[place - 1].header) is not statement:
                self._guarded(statement, scope)

    def _as_block(self, statement: Statement) -> Statement:
        if statement.body is None or not statement.head:
            return statement
        self.walk.respelt[statement.head.span] = "block"
        return statement._replace(head=statement.head._replace(text="block"))

    def _guarded(
        self, statement: Statement, scope: Scope, run: Callable[[Statement, Scope], None] | None = None
    ) -> None:
        """Runs one statement. An error in it is reported, and the walk goes on."""
        walk, header = self.walk, statement.header
        if not walk.graph.frames:
            self.latest = header
        walk.spend(max(_LEAST_WORK, header.end - header.start))
        keyword, first_node, label = statement.keyword, len(walk.graph.nodes), None
        failed = False
        try:
            statement, label = _split_label(statement)
            if header in walk.failed or not statement.head:
                walk.doubt(statement)
                failed = True
            elif not (run or is_layer(statement.head, scope, self.layers)) and habits.took_as_setting(
                walk, statement, scope
            ):
                return
            elif keyword != "as":
                if not label:
                    statement, label = foreign.named(walk, statement, scope, self.layers)
                if constant := habits.assigned_constant(walk, statement):
                    statement, keyword = constant, "let"
                (run or self._statement)(statement, scope)
        except LimitPassed:
            raise
        except Mistake as error:
            if error.code in ("syntax", "unknown-name", "bad-value") and keyword not in self.layers:
                error = spacing_error(statement, None, scope) or error
            walk.report(error.diagnostic(header))
            walk.failed.add(header)
            if label is None:
                walk.doubt(statement)
            failed = True
        if failed and keyword not in DECLARATIONS:
            walk.current = None
        if label:
            self._name_output(label, scope)
        if walk.current and keyword not in DECLARATIONS and keyword != "as":
            params = sum([node.params for node in walk.graph.nodes[first_node:]])
            walk.outcomes.setdefault(header, []).append(StatementResult(walk.current.shape, params))

    def _name_output(self, label: Name, scope: Scope) -> None:
        try:
            scope.name_output(label, Output(self.walk.current))
        except Mistake as error:
            self.walk.report(error.diagnostic(label.span))
            if earlier := scope.find(label.text):
                earlier.value = UNKNOWN

    def _statement(self, statement: Statement, scope: Scope) -> None:
        walk, keyword, head = self.walk, statement.keyword, statement.head
        assert head
        if statement.form == "assignment" and keyword != "input":
            raise assignment_error(statement, head)
        is_users = (
            keyword in YIELDING_WORDS and not is_reserved(keyword) and is_callable(head, scope, self.layers)
        )
        if not is_users and (entry := self.layers.get(keyword)):
            # `Linear(512, 10)` and `ReLU(True)` are spelt like words of ours that take no such arguments.
            is_foreign = statement.arguments and (keyword == "linear" or foreign.is_torch_call(statement))
            if is_foreign and statement.body is None and entry is built_in_words().get(keyword):
                return self._foreign(statement, scope)
            return self._layer(entry, statement, scope)
        if not is_users and keyword in STRUCTURE_WORDS:
            _check_body(statement, needed=keyword in WITH_BODY)
            if keyword in self.structures:
                return self.structures[keyword](statement, scope)
            return declarations.declare(walk, statement, scope)
        if binding := scope.find(head.text, block=True):
            return self._call(scope.read(head, binding), statement, scope)
        value = None
        if (binding := scope.find(head.text)) and binding.role != "output":
            value = scope.read(head, binding)
        # A constant may stand for a layer's word or a block's name.
        if isinstance(value, str) and value.lower() in self.layers:
            return self._layer(self.layers[value.lower()], statement, scope)
        if isinstance(value, str) and (block := scope.find(value, block=True)):
            return self._call(scope.read(head, block), statement, scope)
        if (
            value is None
            and (statement.body is None or keyword == "concatenate")
            and not walk.evaluator.doubts(head.text)
        ):
            return self._foreign(statement, scope)
        if value is not UNKNOWN and not walk.evaluator.doubts(head.text):
            raise unknown_statement_error(walk, statement, head, scope)
        walk.current = None
        return None

    def _foreign(self, statement: Statement, scope: Scope) -> None:
        if own := foreign.as_ours(self.walk, statement, scope, self.layers):
            self._layer(own.entry, own.statement, scope, own.before, is_respelt=True)

    def _frozen(self, statement: Statement, scope: Scope) -> None:
        self.walk.bind(statement, Signature(), scope)
        with self.walk.inside("loop", "frozen", statement.header), self.walk.graph.freezing(True):
            self.body(statement.body or (), scope.child())

    def _layer(
        self,
        entry: Entry,
        statement: Statement,
        scope: Scope,
        before: str | None = "",
        is_respelt: bool = False,
    ) -> None:
        """`before` goes in front of its canonical form; with None, it has none."""
        walk, signature = self.walk, signature_of(entry.kind)
        if not walk.started and not is_respelt and "input_shape" not in signature.by_key:
            statement, before = habits.with_input(walk, statement, scope)
        statement, overhangs = habits.without_overhang(statement, entry.kind, scope)
        respell = habits.joined_names if issubclass(entry.kind, Join) else respelt_arguments
        arguments = respell(statement.arguments, signature, scope)
        if arguments is not None:
            statement = statement._replace(arguments=tuple(arguments))
        if before is not None and not overhangs and (arguments is not None or is_respelt or before):
            walk.respell(statement, signature, scope, before)
        if issubclass(entry.kind, Join):
            return self._join(entry.kind(), statement, scope)
        _check_body(statement, needed=False)
        bound = walk.bind(statement, signature, scope, entry.preset)
        if bound.usable:
            if entry.kind.needs_vector and walk.necks:
                insert_neck(walk)
            for layer in habits.padded_first(walk, entry.kind(**bound.values), overhangs):
                walk.apply(layer, statement.header, bound.spans)
        else:
            walk.current = None
        return None

    def _join(self, layer: Join, statement: Statement, scope: Scope) -> None:
        walk, names = self.walk, without_commas(statement.arguments)
        if (names and statement.body is not None) or not (names or statement.body):
            message = f"`{layer.word}` takes either names of outputs or branches"
            help = f"write `{layer.word} NAME`, or `{layer.word} {{ branch {{ … }}; branch {{ … }} }}`"
            raise Mistake("extra-argument" if names else "missing-argument", message, help=help)
        if names:
            others = [as_output(name, walk.evaluator.value(name, scope), scope).tensor for name in names]
            return walk.join(layer, [walk.current, *others], statement.header)
        start, ends = walk.current, []
        with walk.inside(layer.word, layer.word, statement.header):
            for branch in statement.body or ():
                if branch.keyword != "as":
                    walk.current = start
                    ends.append(start)
                self._guarded(branch, scope, self._branch)
                ends[-1:] = [walk.current]
            return walk.join(layer, ends, statement.header)

    def _branch(self, statement: Statement, scope: Scope) -> None:
        if statement.keyword == "{":
            self.walk.respelt[statement.header] = "branch {"
        elif statement.keyword != "branch":
            assert statement.head
            message = f"only branches stand here, not {quoted(statement.head.text)}"
            help = "wrap it in `branch { … }`"
            raise unknown_word("misplaced", message, statement.head.span, ["branch"], help)
        _check_body(statement, needed=True)
        self.walk.bind(statement, Signature(), scope)
        self.body(statement.body or (), scope.child())

    def _from(self, statement: Statement, scope: Scope) -> None:
        if len(statement.arguments) != 1:
            raise Mistake("syntax", "`from` takes one name", help="write `from NAME`, after an `as NAME`")
        (name,) = statement.arguments
        self.walk.current = as_output(name, self.walk.evaluator.value(name, scope), scope).tensor

    def _repeat(self, statement: Statement, scope: Scope) -> None:
        bound = self.walk.bind(statement, _REPEAT, scope)
        count = bound.values["count"] if bound.usable else 0
        if count > MAX_LAYERS:
            message = f"`repeat` runs at most {MAX_LAYERS:,} times"
            raise Mistake("too-large", message, bound.spans["count"], help="repeat less")
        if not bound.usable:
            self.walk.current = None
        self._loop(statement, f"repeat {count}", count, (scope.child() for _ in range(count)), scope)

    def _for(self, statement: Statement, scope: Scope) -> None:
        match without_commas(statement.arguments):
            case [Name() as variable, Name(word), *values] if word.lower() == "in" and values:
                if isinstance(values[0], Group) and values[0].span.text.startswith("["):
                    values[:1] = values[0].items
                passes = [scope.child() for _ in values]
            case _:
                help = "write `for w in 16, 32 { … }`"
                raise Mistake("syntax", "this is not the form of a `for`", help=help)
        for inner, value in zip(passes, values, strict=True):
            inner.define(variable, declarations.constant(self.walk, value, scope), "loop variable")
        self._loop(statement, f"for {variable.text}", len(passes), passes, scope)

    def _loop(
        self, statement: Statement, label: str, count: int, passes: Iterable[Scope], scope: Scope
    ) -> None:
        walk, body = self.walk, statement.body or ()
        outer_passes = self.certain_passes
        # Only `repeat` runs the same body each time, which lets a runaway be refused before it starts.
        self.certain_passes = outer_passes * count if statement.keyword == "repeat" else 1
        walk.check_work(self.certain_passes * (_PASS_WORK + _LEAST_WORK * len(body)))
        with walk.inside("loop", label, statement.header):
            for inner in passes:
                walk.spend(_PASS_WORK)
                self.body(body, inner)
            self.certain_passes = outer_passes
            if not count:
                walk.dry_run(lambda: self.body(body, scope.child(holds_outputs=True)))

    def _residual(self, statement: Statement, scope: Scope) -> None:
        walk, header = self.walk, statement.header
        bound = walk.bind(statement, signature_of(Activated), scope)
        start, first_node = walk.current, len(walk.graph.nodes)
        with walk.inside("residual", "residual", header):
            self.body(statement.body or (), scope.child())
            end = walk.current
            if own := self.shortcuts.get(header):
                walk.current = start
                walk.bind(own, Signature(), scope)
                self.body(own.body or (), scope.child())
            if not (start and end and walk.current and bound.usable) or walk.dry:
                walk.current = None
                return
            skip = (
                walk.current
                if own
                else shortcut(walk.graph, start, end, walk.graph.nodes[first_node:], header)
            )
            walk.join(Add(), [end, skip], header)
            activated = Activated(**bound.values)
            activated.validate()
            if activated.ending:
                walk.apply(activated.ending, header, bound.spans)

    def _call(self, block: Block, statement: Statement, scope: Scope) -> None:
        walk = self.walk
        _check_body(statement, needed=False)
        if any(block.statement is running.statement for running in self.running):
            message = f"`{block.name}` calls itself, so it would never end"
            help = "use `repeat` or `for` to run a block several times"
            raise Mistake("recursive-block", message, help=help)
        inner, label = bind_call(walk, block, statement, scope)
        with walk.inside("call", label, statement.header):
            self._enter(block, inner)

    def _dry_call(self, block: Block) -> None:
        """Checks the words of a block that is never called."""
        inner = block.scope.child(holds_outputs=True)
        for name, _ in block.parameters.values():
            inner.define(name, UNKNOWN, "parameter")
        self.latest = block.statement.header
        self.walk.dry_run(lambda: self._enter(block, inner))

    def _enter(self, block: Block, inner: Scope) -> None:
        self.walk.entered.add(block.statement.header)
        self.running.append(block)
        self.body(block.statement.body or (), inner)
        self.running.pop()


def _split_label(statement: Statement) -> tuple[Statement, Name | None]:
    """The statement without its closing `as NAME`, and that name."""
    arguments = statement.arguments
    words = [statement.head, *arguments]
    for index, word in enumerate(words):
        if type(word) is Name and word.text.lower() == "as":
            label = words[-1]
            if index != len(words) - 2 or not isinstance(label, Name) or statement.keyword in DECLARATIONS:
                help = "end a layer's statement with `as NAME`"
                raise Mistake("syntax", "`as` does not name an output here", word.span, help=help)
            if index == 0:
                _check_body(statement, needed=False)
            return statement._replace(arguments=arguments[:-2]), label
    return statement, None


def _check_body(statement: Statement, *, needed: bool) -> None:
    if needed and statement.body is None:
        raise Mistake("syntax", f"`{statement.keyword}` needs a body", help="put its statements in `{ … }`")
    if not needed and statement.body is not None:
        help = "remove the braces; options are written `name=value`"
        raise Mistake("syntax", f"{quoted(statement.keyword)} takes no `{{ }}`", help=help)
