"""Rewrites of a spec's own text: `check --fix` and `fmt`."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cnnspec.compiler.check import CheckResult, check_spec
from cnnspec.compiler.spec import Options, Spec
from cnnspec.compiler.vocabulary import keywords
from cnnspec.language.diagnostics import Diagnostic, Edit, apply_edits
from cnnspec.language.formatter import format_source
from cnnspec.language.source import Source
from cnnspec.shapes import format_shape

_MOST_ROUNDS = 10

# No fix adds or removes a line, so this names an error in both the old text and the new.
_Key = tuple[str, int, str, str]


class _Draft(NamedTuple):
    result: CheckResult
    mended: tuple[Diagnostic, ...] = ()


def fix(spec: Spec, options: Options) -> tuple[CheckResult, list[Diagnostic]]:
    """Applies the fixes that have one right answer, in the main file only, unless they bring a new error.

    Gives the check of the new text, which is `result.spec.main.source.text`, and what was mended.
    """
    draft = _Draft(check_spec(spec, options, try_fixes=False))
    if whole := _attempt(draft, options, spared=Counter()):
        draft = whole
    else:
        for key in dict.fromkeys(map(_key, _fixable(draft.result))):
            others = _errors(draft.result)
            if others.pop(key, None):
                draft = _attempt(draft, options, spared=others) or draft
    return check_spec(draft.result.spec, options), list(draft.mended)


def _attempt(start: _Draft, options: Options, spared: Counter[_Key]) -> _Draft | None:
    """Mends all but the `spared` errors. None if that leaves a new one."""
    draft = start
    # A fix can make a shape known again, and so uncover the next mistake.
    for _ in range(_MOST_ROUNDS):
        chosen = [found for found in _fixable(draft.result) if _key(found) not in spared]
        if not chosen:
            break
        spec, chosen = draft.result.spec, _apart(chosen)
        text = apply_edits(spec.main.source.text, [edit for found in chosen for edit in _edits(found)])
        result = check_spec(spec.with_source(Source(text, spec.main.source.name)), options, try_fixes=False)
        draft = _Draft(result, (*draft.mended, *chosen))
    left = _errors(draft.result)
    is_sound = left <= _errors(start.result) and not any(_key(found) in left for found in draft.mended)
    return draft if is_sound else None


def _apart(errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Of errors whose fixes overlap, the first; the others are found again in the next round."""
    kept, done = [], -1
    for found in sorted(errors, key=lambda found: _edits(found)[0].span.start):
        if _edits(found)[0].span.start > done:
            kept.append(found)
            done = _edits(found)[-1].span.end
    return kept


def _edits(found: Diagnostic) -> tuple[Edit, ...]:
    return next((change.edits for change in found.fixes if change.certain), ())


def _fixable(result: CheckResult) -> list[Diagnostic]:
    main = result.spec.main.source
    return [found for found in result.diagnostics if {edit.span.source for edit in _edits(found)} == {main}]


def _key(found: Diagnostic) -> _Key:
    return found.file, found.line, found.code, found.message


def _errors(result: CheckResult) -> Counter[_Key]:
    return Counter(_key(found) for found in result.diagnostics if found.severity == "error")


def format_text(text: str, name: str = "<spec>") -> str:
    """The canonical layout. Raises SpecError for a syntax error."""
    return format_source(Source(text, name), keywords())


def annotated_text(result: CheckResult) -> str:
    """The canonical layout, with the output shape after each line whose shape is known."""
    source, annotations = result.spec.main.source, {}
    for span, outcomes in result.outcomes.items():
        if span.source is source and not span.text.lower().startswith("input"):
            shapes = list(dict.fromkeys(format_shape(outcome.shape) for outcome in outcomes))
            annotations[span.start] = ", ".join(shapes if len(shapes) <= 3 else [shapes[0], "…", shapes[-1]])
    return format_source(source, keywords(), annotations)
