"""Tries a fix on the whole spec, so that only those are offered that work."""

from cnnspec.compiler.expansion.expand import expand
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.spec import Spec
from cnnspec.language.diagnostics import Edit
from cnnspec.language.parser import parse_source
from cnnspec.language.source import Source
from cnnspec.shapes import Shape

# Trials together may expand this many characters, so that a huge spec still gets its error at once.
_BUDGET = 150_000


class Trials:
    def __init__(self, walk: Walk, budget: int = _BUDGET) -> None:
        self.walk, self.budget = walk, budget

    def _run(self, spec: Spec, input: Shape | None = None) -> Walk | None:
        walk = self.walk
        self.budget -= walk.work + 50
        if self.budget < 0:
            return None
        trial = Walk(spec, walk.options, blind=walk.blind, forced_input=input)
        expand(trial)
        return trial

    def _is_better(self, trial: Walk | None) -> bool:
        return trial is not None and len(trial.diagnostics) < len(self.walk.diagnostics)

    def _helps(self, edit: Edit) -> bool:
        """Whether the spec has fewer errors after the edit."""
        return self._is_better(self._edited(edit))

    def _edited(self, edit: Edit) -> Walk | None:
        """Only the edited statement is parsed again."""
        spec, span = self.walk.spec, edit.span
        if self.budget < 0:
            return None
        index = next((i for i, statement in enumerate(spec.statements) if statement.span.covers(span)), None)
        if index is None:  # It is in a file that the spec uses.
            return None
        whole, text = spec.statements[index].span, span.source.text
        self.budget -= len(whole.text)
        edited = parse_source(Source(text[whole.start : span.start] + edit.text + text[span.end : whole.end]))
        statements = (*spec.statements[:index], *edited.statements, *spec.statements[index + 1 :])
        return self._run(spec._replace(statements=statements)) if edited.statements else None
