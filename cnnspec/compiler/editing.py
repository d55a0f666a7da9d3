"""Rewrites of a spec's own text: `check --fix` and `fmt`."""

from cnnspec.compiler.check import CheckResult, check_spec
from cnnspec.compiler.spec import Options, Spec
from cnnspec.compiler.vocabulary import keywords
from cnnspec.language.diagnostics import Diagnostic, apply_edits
from cnnspec.language.formatter import format_source
from cnnspec.language.source import Source
from cnnspec.layers.base import show

_MOST_ROUNDS = 10


def fix(spec: Spec, options: Options) -> tuple[CheckResult, list[Diagnostic]]:
    """Applies the fixes that have one right answer, in the main file only.

    Gives the check of the new text, which is `result.spec.main.source.text`, and what was mended.
    """
    result = check_spec(spec, options)
    mended: list[Diagnostic] = []
    # A fix can make a shape known again, and so uncover the next mistake.
    for _ in range(_MOST_ROUNDS):
        source = result.spec.main.source
        certain = [
            (diagnostic, edit)
            for diagnostic in result.diagnostics
            for change in diagnostic.fixes
            for edit in change.edits
            if change.certain and edit.span.source is source
        ]
        text = apply_edits(source.text, [edit for _, edit in certain])
        if text == source.text:
            break
        mended += dict.fromkeys(diagnostic for diagnostic, _ in certain)
        result = check_spec(spec.with_source(Source(text, source.name)), options)
    return result, mended


def format_text(text: str, name: str = "<spec>") -> str:
    """The canonical layout. Raises SpecError for a syntax error."""
    return format_source(Source(text, name), keywords())


def annotated_text(result: CheckResult) -> str:
    """The canonical layout, with the output shape after each line whose shape is known."""
    source, annotations = result.spec.main.source, {}
    for span, outcomes in result.outcomes.items():
        if span.source is source and not span.text.lower().startswith("input"):
            shapes = list(dict.fromkeys(show(outcome.shape) for outcome in outcomes))
            annotations[span.start] = ", ".join(shapes if len(shapes) <= 3 else [shapes[0], "…", shapes[-1]])
    return format_source(source, keywords(), annotations)
