"""Keeps the open specs checked, and hands each request to the function that answers it."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from cnnspec.compiler.editing import format_text
from cnnspec.editor.colours import LEGEND, semantic_tokens
from cnnspec.editor.completion import completion
from cnnspec.editor.diagnostics import code_actions, diagnostics
from cnnspec.editor.document import Document
from cnnspec.editor.hints import inlay_hints
from cnnspec.editor.hover import hover
from cnnspec.editor.names import definition, outline, references
from cnnspec.language.diagnostics import SpecError

# Long enough to read the edits that piled up during a slow check, so that only the last is checked.
_SECONDS_TO_SETTLE = 0.003
_SECONDS_OF_A_PAUSE = 0.3


def formatting(document: Document, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    try:
        text = format_text(document.source.text)
    except SpecError:
        return []  # The syntax error is already on show.
    return document.rewrite(text.replace("\n", "\r\n") if "\r\n" in document.text else text)


_ACTION_KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.SourceFixAll]
_REQUESTS: dict[str, tuple[Callable[[Document, Any], Any], Any]] = {
    types.TEXT_DOCUMENT_INLAY_HINT: (inlay_hints, None),
    types.TEXT_DOCUMENT_HOVER: (hover, None),
    types.TEXT_DOCUMENT_COMPLETION: (completion, types.CompletionOptions(trigger_characters=["="])),
    types.TEXT_DOCUMENT_CODE_ACTION: (code_actions, types.CodeActionOptions(_ACTION_KINDS)),
    types.TEXT_DOCUMENT_FORMATTING: (formatting, None),
    types.TEXT_DOCUMENT_DEFINITION: (definition, None),
    types.TEXT_DOCUMENT_REFERENCES: (references, None),
    types.TEXT_DOCUMENT_DOCUMENT_SYMBOL: (outline, None),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL: (semantic_tokens, LEGEND),
}


class SpecServer(LanguageServer):
    def __init__(self) -> None:
        # A spec is short, so each edit brings the whole text, and our copy cannot drift from the editor's.
        super().__init__("cnnspec", version("cnnspec"), types.TextDocumentSyncKind.Full)
        self._checked: dict[str, Document] = {}
        self._waiting: dict[str, asyncio.TimerHandle] = {}
        self._open: set[str] = set()
        for method, (answer, options) in _REQUESTS.items():
            self._answer(method, answer, options)
        self._listen(types.TEXT_DOCUMENT_DID_OPEN, self._changed)
        self._listen(types.TEXT_DOCUMENT_DID_CHANGE, self._changed)
        self._listen(types.TEXT_DOCUMENT_DID_SAVE, self._saved)
        self._listen(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)

    def _answer(self, method: str, answer: Callable[[Document, Any], Any], options: Any) -> None:
        @self.feature(method, options)
        def handle(params: Any) -> Any:
            uri = params.text_document.uri
            return answer(self._document(uri), params) if uri in self._open else None

    def _listen(self, method: str, listener: Callable[[str], None]) -> None:
        self.feature(method)(lambda params: listener(params.text_document.uri))

    def _document(self, uri: str) -> Document:
        if uri not in self._checked:
            path, text = to_fs_path(uri), self.workspace.get_text_document(uri).source
            codec = self.workspace.position_codec
            self._checked[uri] = Document(uri, Path(path) if path else None, text, codec)
        return self._checked[uri]

    def _forget(self, uri: str) -> None:
        self._checked.pop(uri, None)
        if timer := self._waiting.pop(uri, None):
            timer.cancel()

    def _changed(self, uri: str) -> None:
        self._forget(uri)
        self._open.add(uri)
        self._later(_SECONDS_TO_SETTLE, self._publish, uri)

    def _later(self, seconds: float, action: Callable[[str], None], uri: str) -> None:
        """Schedules an action on a document. A change to the document cancels it."""
        self._waiting[uri] = asyncio.get_running_loop().call_later(seconds, action, uri)

    def _publish(self, uri: str) -> None:
        document, latest = self._document(uri), self.workspace.get_text_document(uri).version
        found = types.PublishDiagnosticsParams(uri, diagnostics(document), latest)
        self.text_document_publish_diagnostics(found)
        if document.lacks_help:
            self._later(_SECONDS_OF_A_PAUSE, self._publish_with_help, uri)

    def _publish_with_help(self, uri: str) -> None:
        self._document(uri).work_out_help()
        self._publish(uri)

    def _saved(self, saved: str) -> None:
        """Used files are read from disk, so a save may change what the other specs mean."""
        others = self._open - {saved}
        for uri in others:
            self._changed(uri)
        workspace = self.client_capabilities.workspace
        if others and workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def _closed(self, uri: str) -> None:
        self._forget(uri)
        self._open.discard(uri)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
