"""The statements that add no layer: `input`, `let`, `assert`, `train` and `augment`."""

from typing import Any

from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.evaluate import is_undefined, unknown_name
from cnnspec.compiler.expressions.scope import UNKNOWN, Scope
from cnnspec.compiler.network import LOOSE
from cnnspec.compiler.settings.reading import SettingsReader
from cnnspec.compiler.settings.spellings import respelt_settings
from cnnspec.compiler.spellings.options import respelt_arguments
from cnnspec.compiler.spellings.words import literal
from cnnspec.compiler.vocabulary import BUDGETS
from cnnspec.language.diagnostics import Mistake, Note
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Argument, Group, Name, Option, Statement, Stray
from cnnspec.layers.parameters import Parameter, Signature
from cnnspec.layers.shaping import check_rank
from cnnspec.layers.values import NON_NEGATIVE, Applied, size
from cnnspec.text import quoted, quoted_list

# These leave the current output as it is, even when they have an error.
DECLARATIONS = ("let", "block", "assert", "train", "augment", "use")

_SHAPE = size(1, "a shape such as `32x32x3`, `200x4` or `784`")
_INPUT = Signature(Parameter("shape", _SHAPE, required=True, bare=True))


def declare(walk: Walk, statement: Statement, scope: Scope, is_respelt: bool = False) -> None:
    keyword = statement.keyword
    if keyword == "let":
        return _let(walk, statement, scope)
    if keyword == "branch":
        help = "wrap the branches in `concat { … }`"
        raise Mistake("misplaced", "a `branch` needs a join around it", help=help)
    if scope is not walk.top:
        walk.evaluator.doubt_all |= keyword == "use"
        message = f"`{keyword}` cannot stand inside a body"
        raise Mistake("misplaced", message, help="move it to the top level of the file")
    if keyword == "assert":
        return _assert(walk, statement)
    if keyword in walk.places:
        notes = [Note("the first is here", walk.places[keyword][0])]
        message = f"a spec has only one `{keyword}`"
        raise Mistake("duplicate", message, help="merge them, or keep one", notes=notes)
    walk.places[keyword] = [statement.header]
    return _input(walk, statement, is_respelt) if keyword == "input" else _settings(walk, statement)


def constant(walk: Walk, argument: Argument, scope: Scope) -> Any:
    """Evaluates a value that a name will stand for. A misspelt word is caught here, not at each later use."""
    value = walk.evaluator.value(argument, scope)
    if is_undefined(argument, value, scope):
        if block := scope.find(value, block=True):
            assert isinstance(argument, Name)
            scope.read(argument, block)
        elif value.lower() not in walk.value_words:
            raise unknown_name(argument.span, scope, sorted(walk.value_words))
    elif isinstance(argument, Group) and not argument.callee and isinstance(value, str | tuple):
        for item in argument.items:
            constant(walk, item, scope)
    elif isinstance(value, Applied) and value.name.lower() not in walk.value_words:
        span = argument.callee.span if isinstance(argument, Group) and argument.callee else argument.span
        raise unknown_name(span, scope, [*walk.value_words, "round", "floor", "ceil"])
    return value


def _let(walk: Walk, statement: Statement, scope: Scope) -> None:
    match statement.arguments:
        case (Option(key, value),) if key.text.isidentifier():
            pass
        case _:
            raise Mistake("syntax", "`let` takes one name and one value", help="write `let width = 32`")
    override = walk.options.set.get(key.text) if scope is walk.top else None
    scope.define(key, UNKNOWN, "constant")
    # The name is hidden while its value is evaluated, so that `let w = (2 * w)` reads an outer `w`.
    binding = scope.values.pop(key.text)
    try:
        binding.value = constant(walk, value, scope)
        if isinstance(override, Option):
            binding.value = UNKNOWN
            binding.value = constant(walk, override.value, scope)
    finally:
        scope.values[key.text] = binding


def check_overrides(walk: Walk) -> None:
    names = walk.top.names("constant")
    for name, override in walk.options.set.items():
        if name not in names and isinstance(override, Option) and not walk.evaluator.doubts(name):
            listed = names and f"the spec has {quoted_list(names[:10], 'and')}"
            help = listed or f"add `let {name} = …` to the spec"
            message = f"there is no `let {name}` at the top level to set"
            error = unknown_word("unknown-name", message, override.key.span, names, help)
            walk.report(error.diagnostic(override.span)._replace(fixes=()))


def _input(walk: Walk, statement: Statement, is_respelt: bool) -> None:
    if walk.started:
        raise Mistake("misplaced", "`input` comes after layers", help="move it above the first layer")
    sides = without_commas(statement.arguments)
    if len(sides) > 1 and all(type(literal(side)) is int for side in sides):  # `input 28 28 1`
        arguments: list[Argument] | None = [Group(None, tuple(sides), sides[0].span.to(sides[-1].span))]
    else:
        arguments = respelt_arguments(sides, _INPUT, walk.top)
    if arguments is not None or is_respelt:
        walk.respell(statement := statement._replace(arguments=tuple(arguments or sides)), _INPUT, walk.top)
    bound = walk.bind(statement, _INPUT, walk.top)
    if bound.usable:
        walk.input_statement = bound.spans["shape"]
        check_rank(bound.values["shape"], bound.spans["shape"])
        walk.start_from(walk.forced_input or bound.values["shape"])


def _assert(walk: Walk, statement: Statement) -> None:
    match statement.arguments:
        case (Name() as subject, Stray("<" | "<=" | ">" | ">=" | "==" as sign), limit):
            pass
        case _:
            help = "write `assert params < 400k`; the signs are `<`, `<=`, `==`, `>=` and `>`"
            raise Mistake("syntax", "this is not the form of an `assert`", help=help)
    if subject.text.lower() not in BUDGETS:
        message = f"there is no budget for {quoted(subject.text)}"
        raise unknown_word("unknown-word", message, subject.span, BUDGETS, f"use {quoted_list(BUDGETS)}")
    if (value := constant(walk, limit, walk.top)) is not UNKNOWN:
        amount = NON_NEGATIVE.read(value, "the limit")
        walk.budgets.append((subject.text.lower(), sign, amount, statement.header))


def _settings(walk: Walk, statement: Statement) -> None:
    walk.bind(statement, Signature(), walk.top)
    walk.given.setdefault(statement.keyword, []).append((statement, statement.body or ()))


def read_settings(walk: Walk) -> None:
    """Each block, together with the settings that stand loose in the spec."""
    for block, given in walk.given.items():
        own = respelt_settings(block, [each for _, settings in given for each in settings], walk.top)
        reader, errors = SettingsReader(walk.evaluator, walk.top, walk.report), len(walk.diagnostics)
        walk.settings[block] = reader.read(block, own.statements)
        walk.places |= {name: [span] for name, span in reader.spans.items()}
        walk.ignored += own.ignored
        if not (loose := [(statement, settings) for statement, settings in given if statement.body is None]):
            walk.respelt |= own.texts
            continue
        walk.places.setdefault(LOOSE, []).extend(statement.span for statement, _ in loose)
        if errors == len(walk.diagnostics):
            lines = (
                own.texts.pop(each.header, each.header.text) for _, settings in loose for each in settings
            )
            text, last = "".join(f"\n{line}" for line in lines if line), loose[-1][0].span
            walk.respelt |= own.texts | {statement.span: "" for statement, _ in loose}
            if whole := next((statement.span for statement, _ in given if statement.body is not None), None):
                end = whole._replace(end=whole.start + len(whole.text[:-1].rstrip())).after
                walk.respelt[end] = text
            elif text:
                walk.respelt[last] = f"{block} {{{text}\n}}"
