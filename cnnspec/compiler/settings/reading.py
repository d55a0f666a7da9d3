"""Reads and writes `train { }` and `augment { }`, and single settings given as flags or keywords."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cnnspec.compiler.binding import Binder, without_commas
from cnnspec.compiler.expressions.evaluate import Evaluator
from cnnspec.compiler.expressions.scope import UNKNOWN, Scope, Symbols
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, TRAIN_FORMS
from cnnspec.compiler.settings.spellings import respelt_settings
from cnnspec.compiler.settings.values import Augment, Choice, TrainSettings, as_json
from cnnspec.errors import UsageError
from cnnspec.language.diagnostics import Diagnostic, Fix, Mistake, Note
from cnnspec.language.literals import write_value
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source, Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Constant, Group, Name, Statement, Stray
from cnnspec.text import quoted, quoted_list

FORMS = {"train": TRAIN_FORMS, "augment": AUGMENT_FORMS}

_AS_WRITTEN = {
    "data": ("path", "cifar10"),
    "group": ("heading", "patient_id"),
    "weights": ("path", '"runs/net-1"'),
    "ignore": ("value", "255"),
    "labels": ("path", '"labels.csv"'),
    "sample": ("heading", "file_name"),
    "split": ("heading", "fold"),
}
_BETWEEN_HEADINGS = "\t"
_HINTS = {
    "lr": "it is an option of the optimizer: `optimizer adam lr=0.001`",
    "momentum": "it is an option of the optimizer: `optimizer sgd momentum=0.9`",
    "weight_decay": "it is an option of the optimizer: `optimizer adamw weight_decay=0.01`",
    "augment": "`augment { }` stands outside `train { }`",
}


class SettingsReader:
    def __init__(self, evaluator: Evaluator, scope: Scope, report: Callable[[Diagnostic], None]) -> None:
        self.evaluator, self.scope, self.report = evaluator, scope, report
        self.spans: dict[str, Span] = {}

    def read(self, block: str, statements: Sequence[Statement]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for statement in statements:
            if not statement.head:
                continue
            try:
                value = self._setting(block, statement, statement.head)
            except Mistake as error:
                self.report(error.diagnostic(statement.header))
            else:
                if value is not UNKNOWN:
                    values[statement.keyword] = value
        if "early_stop" in values and values.get("validation") == 0:
            message = "`early_stop` watches the validation data, but `validation 0` turns that off"
            notes = (Note("turned off here", self.spans["validation"]),)
            self.report(
                Diagnostic("conflict", message, self.spans["early_stop"], "remove one of them", notes=notes)
            )
        return values

    def _setting(self, block: str, statement: Statement, head: Name) -> Any:
        name = statement.keyword
        if name not in FORMS[block]:
            raise _unknown_setting(block, head)
        if name in self.spans:
            notes = [Note("first set here", self.spans[name])]
            raise Mistake("duplicate", f"`{name}` is set twice", help="keep one of them", notes=notes)
        self.spans[name] = statement.header
        if statement.body is not None:
            raise Mistake("syntax", f"`{name}` takes no `{{ }}`", help="write its options as `name=value`")
        if name == "target":
            each = [[one] for one in without_commas(statement.arguments)] or [[]]
            columns = (statement._replace(arguments=tuple(one)) for one in each)
            headings = tuple(self._as_written(one, "heading", "price") for one in columns)
            return UNKNOWN if UNKNOWN in headings else headings
        if name == "ignore" and re.fullmatch(r"ignore\s+-\d+", statement.header.text):
            return statement.header.text.split()[1]
        if name in _AS_WRITTEN:
            return self._as_written(statement, *_AS_WRITTEN[name])
        form, arguments = FORMS[block][name], without_commas(statement.arguments)
        word, signature = name, form.signature
        if form.choices:
            if not arguments:
                raise Mistake(
                    "missing-argument", f"`{name}` needs a name", help=f"use {quoted_list(form.choices)}"
                )
            chosen = arguments.pop(0)
            if isinstance(chosen, Group) and chosen.callee:
                arguments = [*chosen.items, *arguments]
                chosen = chosen.callee
            if (value := self.evaluator.value(chosen, self.scope)) is UNKNOWN:
                return UNKNOWN
            if (word := str(value).lower()) not in form.choices:
                message = f"there is no {name} {quoted(write_value(value))}"
                if name == "schedule" and "multi" in word:
                    help = "`step every=30 factor=0.1` is the nearest, but differs: its intervals are even"
                    raise Mistake("unknown-word", message, chosen.span, help=help)
                raise unknown_word(
                    "unknown-word", message, chosen.span, form.choices, f"use {quoted_list(form.choices)}"
                )
            signature = form.choices[word]
        bound = Binder(word, signature, self.evaluator, self.scope).bind(arguments)
        if bound.errors and (spacing := spacing_error(statement, signature, self.scope)):
            raise spacing
        for error in bound.errors:
            self.report(error.diagnostic(statement.header))
        if not bound.usable:
            return UNKNOWN
        if len(clipping := [key for key in bound.values if "clipnorm" in key or key == "clipvalue"]) > 1:
            message = f"{quoted_list(clipping, 'and')} exclude each other"
            raise Mistake("conflict", message, bound.spans[clipping[1]], help="keep one of them")
        return Choice(word, bound.values) if form.choices else form.make(**bound.values)

    def _as_written(self, statement: Statement, noun: str, example: str) -> Any:
        if not statement.arguments:
            help = f"write `{statement.keyword} {example}`"
            raise Mistake("missing-argument", f"`{statement.keyword}` needs a name or a {noun}", help=help)
        first, last = statement.arguments[0], statement.arguments[-1]
        if first is last and first.span.text.startswith("["):
            return first.span.text
        if first is not last or not isinstance(first, Name | Constant | Stray):
            span = first.span.to(last.span)
            fix = Fix.replace(span, write_value(span.text), certain=False)
            raise Mistake(
                "syntax", f"a {noun} with spaces or signs goes in quotes", span, help=fix.title, fixes=[fix]
            )
        if isinstance(first, Name) and (binding := self.scope.find(first.text)):
            value = self.scope.read(first, binding)
            return value if isinstance(value, str) or value is UNKNOWN else first.text
        return (
            first.value if isinstance(first, Constant) and isinstance(first.value, str) else first.span.text
        )


def _unknown_setting(block: str, head: Name) -> Mistake:
    name, known = head.text.lower(), FORMS[block]
    message = f"`{block}` has no setting {quoted(head.text)}"
    if name == "rotation" and "rotate" in known:
        help = "write `rotate` with degrees; Keras's factor is in turns, of 360 degrees"
        return Mistake("unknown-setting", message, head.span, help=help)
    if block == "augment" and re.search("shift|translat|crop", name):
        help = "write `shift` with the most pixels, as in `shift 4`"
        if "crop" in name:
            help = "there is none; `shift 4` is the nearest, but differs: it moves the whole picture"
        return Mistake("unknown-setting", message, head.span, help=help)
    if block == "train" and (name in _HINTS or name in AUGMENT_FORMS):
        return Mistake(
            "unknown-setting", message, head.span, help=_HINTS.get(name, "put it in `augment { }`")
        )
    return unknown_word(
        "unknown-setting", message, head.span, known, f"its settings are {quoted_list(known, 'and')}"
    )


def _read_text(block: str, text: str) -> dict[str, Any]:
    parsed = parse_source(Source(text))
    statements, found = parsed.statements, list(parsed.diagnostics)
    if len(statements) == 1 and statements[0].keyword == block and statements[0].body is not None:
        statements = statements[0].body
    own = respelt_settings(block, statements, scope := Scope(Symbols())).statements
    values = SettingsReader(Evaluator(), scope, found.append).read(block, own)
    if found:
        raise UsageError("; ".join(f"{quoted(text)}: {error.message} ({error.help})" for error in found[:3]))
    return values


def parse_setting(name: str, text: str) -> Any:
    """The value of one field of TrainSettings, from the text after its name. Raises UsageError."""
    if name in _AS_WRITTEN:
        return text
    if name == "target":
        return tuple(text.split(_BETWEEN_HEADINGS))
    values = _read_text("train", f"{name} {text}")
    if list(values) != [name]:
        raise UsageError(f"{quoted(text)} is more than one value for `{name}`")
    return values[name]


def flag_text(value: object) -> str:
    """A flag's or keyword's value, as `parse_setting` takes it. Several headings may come as a list."""
    return _BETWEEN_HEADINGS.join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def parse_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Those of some flags or keywords that have a value."""
    if unknown := given.keys() - TRAIN_FORMS.keys():
        raise UsageError(
            f"there is no setting `{min(unknown)}`; the settings are {quoted_list(TRAIN_FORMS, 'and')}"
        )
    return {name: parse_setting(name, flag_text(value)) for name, value in given.items() if value is not None}


def parse_augment(text: str) -> Augment:
    """From what stands in `augment { }`, such as `flip; shift 4`. Raises UsageError."""
    return Augment(**_read_text("augment", text))


def parse_value_range(value: object) -> float | None:
    return None if value is None else float(parse_setting("value_range", str(value)))


def settings_text(train: TrainSettings, augment: Augment | None) -> str:
    """The two blocks, which read back as equal values."""
    blocks = [] if augment is None else [setting_line("augment", as_json(augment))]
    lines = "".join(f"  {setting_line(name, value)}\n" for name, value in as_json(vars(train)).items())
    return "\n".join([*blocks, f"train {{\n{lines}}}" if lines else "train { }"]) + "\n"


def setting_line(name: str, value: Any) -> str:
    """One setting, or the whole of `augment { }`, from its `as_json` form."""
    if name == "augment":
        return " ".join(
            filter(None, ["augment {", "; ".join(setting_line(*each) for each in value.items()), "}"])
        )
    if isinstance(value, dict):
        return " ".join(
            [name, *(item if key == "name" else f"{key}={_written(item)}" for key, item in value.items())]
        )
    if isinstance(value, list):
        return " ".join([name, *map(_written, value)])
    if name == "ignore" and re.fullmatch(r"-?\d+|none", str(value)):
        return f"ignore {value}"
    return f"no {name}" if value is None else f"{name} {_written(value)}"


def _written(value: object) -> str:
    return write_value(value).removesuffix(".0")
