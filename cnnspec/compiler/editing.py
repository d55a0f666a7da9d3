"""Rewrites of a spec's own text: `check --fix` and `fmt`."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cnnspec.compiler.check import CheckResult, check_spec, walked
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.spec import Options, Spec, read_spec
from cnnspec.compiler.vocabulary import keywords
from cnnspec.language.diagnostics import Diagnostic, Edit, apply_edits
from cnnspec.language.formatter import format_source
from cnnspec.language.source import Source
from cnnspec.shapes import format_shape

_MOST_ROUNDS = 10

# File, line, code and message. No fix adds or removes a line, so this identifies an error across edits.
_Key = tuple[str, int, str, str]


class _Progress(NamedTuple):
    result: CheckResult
    fixed: tuple[Diagnostic, ...] = ()


def fix(spec: Spec, options: Options) -> tuple[CheckResult, list[Diagnostic]]:
    """Applies the fixes that have one right answer, in the main file only, unless they bring a new error.

    Gives the check of the new text, which is `result.spec.main.source.text`, and what was fixed.
    """
    progress = _Progress(check_spec(spec, options, try_fixes=False))
    if whole := _attempt(progress, options, spared=Counter()):
        progress = whole
    else:
        for key in dict.fromkeys(map(_key, _fixable(progress.result))):
            others = _errors(progress.result)
            if others.pop(key, None):
                progress = _attempt(progress, options, spared=others) or progress
    return check_spec(progress.result.spec, options), list(progress.fixed)


def _attempt(start: _Progress, options: Options, spared: Counter[_Key]) -> _Progress | None:
    """Fixes all but the `spared` errors. None if that leaves a new one."""
    progress = start
    # A fix can make a shape known again, and so uncover the next error.
    for _ in range(_MOST_ROUNDS):
        chosen = [error for error in _fixable(progress.result) if _key(error) not in spared]
        if not chosen:
            break
        spec, chosen = progress.result.spec, _without_overlaps(chosen)
        text = apply_edits(spec.main.source.text, [edit for error in chosen for edit in _edits(error)])
        result = check_spec(spec.with_source(Source(text, spec.main.source.name)), options, try_fixes=False)
        progress = _Progress(result, (*progress.fixed, *chosen))
    left = _errors(progress.result)
    is_sound = left <= _errors(start.result) and not any(_key(error) in left for error in progress.fixed)
    return progress if is_sound else None


def _without_overlaps(errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Keeps the first of any errors whose fixes overlap; the others are found again in the next round."""
    kept, done = [], -1
    for error in sorted(errors, key=lambda error: _edits(error)[0].span.start):
        if _edits(error)[0].span.start > done:
            kept.append(error)
            done = _edits(error)[-1].span.end
    return kept


def _edits(error: Diagnostic) -> tuple[Edit, ...]:
    return next((change.edits for change in error.fixes if change.certain), ())


def _fixable(result: CheckResult) -> list[Diagnostic]:
    main = result.spec.main.source
    return [error for error in result.diagnostics if {edit.span.source for edit in _edits(error)} == {main}]


def _key(error: Diagnostic) -> _Key:
    return error.file, error.line, error.code, error.message


def _errors(result: CheckResult) -> Counter[_Key]:
    return Counter(_key(error) for error in result.diagnostics if error.severity == "error")


def respelt(spec: Spec, options: Options) -> Source:
    """The main file in the language's own words, wherever it has another framework's."""
    source = spec.main.source
    walk = walked(spec, options)
    texts, used = dict(walk.respelt), set(walk.symbols.references.values())
    for span, text in walk.respelt.items():
        name, start = walk.implied_names.get(span), walk.jumps.get(span)
        texts[span] = (
            f"from {start}; " * bool(start)
            + text
            + (f" as {name.text}" if name and name.span in used else "")
        )
    edits = [
        Edit(span, text) for span, text in texts.items() if span.source is source and span not in walk.failed
    ]
    if not edits:
        return source
    edited = Source(apply_edits(source.text, edits), source.name)
    return edited if _meaning(walked(spec.with_source(edited), options)) == _meaning(walk) else source


def _meaning(walk: Walk) -> object:
    layers = [
        (node.layer.lower(node.input_shape) if len(node.inputs) == 1 else node.kind, node.inputs)
        for node in walk.graph.nodes
    ]
    return layers, walk.settings.get("train") or {}, walk.settings.get("augment"), len(walk.diagnostics)


def format_spec(spec: Spec, options: Options) -> str:
    """The canonical form. Raises SpecError for a syntax error."""
    return format_source(respelt(spec, options), keywords())


def format_text(text: str, name: str = "<spec>") -> str:
    return format_spec(read_spec(Source(text, name)), Options())


def annotated_text(result: CheckResult) -> str:
    """The canonical layout, with the output shape after each line whose shape is known."""
    source, annotations = result.spec.main.source, {}
    for span, outcomes in result.outcomes.items():
        if span.source is source and not span.text.lower().startswith("input"):
            shapes = list(dict.fromkeys(format_shape(outcome.shape) for outcome in outcomes))
            annotations[span.start] = ", ".join(shapes if len(shapes) <= 3 else [shapes[0], "…", shapes[-1]])
    return format_source(source, keywords(), annotations)
