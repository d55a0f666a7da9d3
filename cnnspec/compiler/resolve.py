"""A spec that stands alone: what a run folder keeps."""

import re
from collections.abc import Container, Iterator
from pathlib import PureWindowsPath

from cnnspec.backbones.hub import local_path
from cnnspec.compiler.check import read_header
from cnnspec.compiler.network import LOOSE, BackboneUse, Network
from cnnspec.compiler.settings.reading import settings_text
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.language.diagnostics import Edit, apply_edits
from cnnspec.language.formatter import format_source
from cnnspec.language.literals import write_value
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source, Span
from cnnspec.language.syntax import Constant, Option, ParsedFile, Statement, as_let, every_statement
from cnnspec.shapes import format_shape

_ABSOLUTE_PATH = re.compile(r"(?<![\w/.)])(~?/[\w.]|[A-Za-z]:[\\/][\w.]|\\\\\w)")


def resolved_text(network: Network, train: TrainSettings, augment: Augment | None) -> str:
    """The spec with `use` inlined, `--set` applied, input and classes fixed, and the given settings."""
    dropped = [statement.span for statement in network.spec.statements if _is_replaced(statement)]
    dropped += network.places.get(LOOSE, ())
    text = _file_text(network, network.spec.main, dropped)
    if "input" not in network.places:
        text = f"input {format_shape(network.input_shape)}\n{text}"
    text = f"{text}\n\n{settings_text(train, augment)}"
    return format_source(Source(text, network.name))


def _is_replaced(statement: Statement) -> bool:
    # The other budgets depend on the batch size and on the text, and a run changes both.
    subject = statement.arguments[0].span.text.lower() if statement.keyword == "assert" else None
    return subject not in (None, "params", "macs") or statement.keyword in ("train", "augment")


def _file_text(network: Network, file: ParsedFile, dropped: list[Span]) -> str:
    classes = [span for span in network.places.get("classes", ()) if span.source is file.source]
    edits = [Edit(span, str(network.classes)) for span in classes]
    for use in {use.span: use for use in network.backbones if use.span.source is file.source}.values():
        edits += _backbone_edits(network, use)
    for statement in map(as_let, file.statements):
        first = statement.arguments[0] if statement.arguments else None
        if statement.span in dropped:
            edits.append(Edit(statement.span, ""))
        elif statement.keyword == "use":
            used = network.spec.used[statement.span]
            edits.append(Edit(statement.span, f"\n{_file_text(network, used, dropped)}\n" if used else ""))
        elif statement.keyword == "let" and isinstance(first, Option):
            uses = [
                use for use, definition in network.symbols.references.items() if definition == first.key.span
            ]
            if uses and all(any(span.covers(use) for span in dropped) for use in uses):
                edits.append(Edit(statement.span, ""))
            elif isinstance(override := network.options.set.get(first.key.text), Option):
                edits.append(Edit(first.value.span, _override_text(network, override)))
    return apply_edits(file.source.text, edits)


def _backbone_edits(network: Network, use: BackboneUse) -> Iterator[Edit]:
    """States what the recipe chose to train, and where a weights file is from any folder."""
    if use.options.has_weights and not use.says_what_trains and (tune := network.options.tune) is not None:
        yield Edit(use.spans["name"].after, f" tune={tune}" if tune else " frozen")
    if use.options.has_weights and (
        path := local_path(use.options.weights, network.spec.folder_of(use.span))
    ):
        yield Edit(use.spans["weights"], write_value(str(path.resolve())))


def _override_text(network: Network, override: Option) -> str:
    source = override.span.source
    edits = [
        Edit(span, str(network.classes))
        for span in network.places.get("classes", ())
        if span.source is source
    ]
    return apply_edits(source.text, edits)[override.value.span.start :]


def for_new_data(network: Network) -> str:
    """A resolved spec without what belongs to its run: its number of classes, and all settings but `fit`."""
    last = next((n for n in reversed(network.layers) if {"units", "filters"} & n.argument_spans.keys()), None)
    edits = [Edit(statement.span, "") for statement in network.spec.statements if _is_replaced(statement)]
    if last and last.output_shape[-1] == network.output_shape[-1] > 1:
        edits.append(Edit(last.argument_spans.get("units") or last.argument_spans["filters"], "classes"))
    settings = settings_text(TrainSettings(fit=network.train.fit), None)
    return format_source(Source(f"{apply_edits(network.source, edits)}\n\n{settings}"))


def stored_settings(text: str) -> TrainSettings:
    """Those of a resolved spec, whether or not its layer kinds are known in this process."""
    own = [
        statement.span.text
        for statement in parse_source(Source(text)).statements
        if statement.keyword == "train"
    ]
    return read_header("\n".join(own)).train


def without_data_path(text: str, named_sets: Container[str]) -> str:
    """A resolved spec that can be shared: it has no path, and `data` stays only if it names a set."""
    parsed = parse_source(Source(text))
    edits = [Edit(comment, "") for comment in parsed.comments if _ABSOLUTE_PATH.search(comment.text)]
    edits += [
        Edit(setting.span, "")
        for statement in parsed.statements
        if statement.keyword == "train"
        for setting in statement.body or ()
        if setting.keyword in ("data", "weights") and setting.arguments[0].span.text not in named_sets
    ]
    edits += [
        Edit(option.value.span, write_value(PureWindowsPath(option.value.value).name))
        for statement in every_statement(parsed.statements)
        for option in statement.arguments
        if isinstance(option, Option) and option.key.text.lower() == "weights"
        if isinstance(option.value, Constant) and isinstance(option.value.value, str)
        if _ABSOLUTE_PATH.match(option.value.value)
    ]
    return (
        format_source(Source(apply_edits(text, edits))).replace("train {\n\n", "train {\n") if edits else text
    )
