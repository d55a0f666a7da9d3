"""Diagnostics and their fixes, in the types of the language server protocol."""

from collections.abc import Iterator

from lsprotocol import types

from cnnspec.compiler.editing import fix
from cnnspec.compiler.spec import Options, Spec
from cnnspec.editor.commit_hook import file_diagnostics
from cnnspec.editor.document import Document
from cnnspec.language.diagnostics import Diagnostic, Note
from cnnspec.language.source import Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def diagnostics(document: Document) -> list[types.Diagnostic]:
    return [_diagnostic(document, found) for found in file_diagnostics(document.result)]


def code_actions(document: Document, params: types.CodeActionParams) -> list[types.CodeAction]:
    """The fixes on the lines that were asked about, and `check --fix` for the whole file."""
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    kinds = params.context.only or [types.CodeActionKind.QuickFix, types.CodeActionKind.SourceFixAll]
    document.work_out_help()
    found = file_diagnostics(document.result)
    actions: list[types.CodeAction] = []
    fixable = any(change.certain for diagnostic in found for change in diagnostic.fixes)
    fixed, applied = fix(document.result.spec, Options()) if fixable else (document.result, [])
    if types.CodeActionKind.QuickFix in kinds:
        verified = {(diagnostic.line, diagnostic.message) for diagnostic in applied}
        for diagnostic in found:
            if document.holds(diagnostic.span) and diagnostic.line in lines:
                is_verified = (diagnostic.line, diagnostic.message) in verified
                actions += _quick_fixes(document, diagnostic, is_verified)
    wants_all = types.CodeActionKind.SourceFixAll in kinds or types.CodeActionKind.Source in kinds
    if wants_all and applied:
        edit = types.WorkspaceEdit({document.uri: document.rewrite(fixed.spec.main.source.text)})
        title = "apply every fix that has one right answer"
        actions.append(types.CodeAction(title, types.CodeActionKind.SourceFixAll, edit=edit))
    return actions


def _quick_fixes(document: Document, diagnostic: Diagnostic, is_verified: bool) -> Iterator[types.CodeAction]:
    for change in diagnostic.fixes:
        # A used file was read from disk, and the editor may hold another version of it.
        if all(document.holds(edit.span) for edit in change.edits):
            edits = [types.TextEdit(document.range(edit.span), edit.text) for edit in change.edits]
            yield types.CodeAction(
                change.title,
                types.CodeActionKind.QuickFix,
                [_diagnostic(document, diagnostic)],
                is_preferred=change.certain and is_verified,
                edit=types.WorkspaceEdit({document.uri: edits}),
            )


def _diagnostic(document: Document, found: Diagnostic) -> types.Diagnostic:
    span, message, notes = found.span, found.message, list(found.notes)
    if not document.holds(span):
        calls = (note.span for note in notes if document.holds(note.span))
        span = next(calls, None) or _use_of(document.result.spec, span)
        message = f"{message} (in {found.file}, line {found.line})"
        notes = [Note(found.message, found.span), *(note for note in notes if note.span != span)]
    related = [types.DiagnosticRelatedInformation(document.location(n.span), n.message) for n in notes]
    return types.Diagnostic(
        document.range(span),
        "\n".join(filter(None, (message, found.label, found.help and f"help: {found.help}"))),
        severity=_SEVERITIES[found.severity],
        code=found.code,
        source="cnnspec",
        tags=[types.DiagnosticTag.Unnecessary] if found.code.startswith("unused") else None,
        related_information=related or None,
    )


def _use_of(spec: Spec, span: Span) -> Span:
    """The main file's `use` that leads to the span's file."""
    uses = {file.source: use for use, file in spec.used.items() if file}
    while span.source in uses:
        span = uses[span.source]
    return span
