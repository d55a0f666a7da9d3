"""An editor's side: pygls's client, talking to `cnnspec lsp` over standard input and output."""

import asyncio
import re
import sys

from lsprotocol import types
from pygls.lsp.client import LanguageClient

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
WHOLE = types.Range(types.Position(0, 0), types.Position(10**6, 0))


class Editor:
    def __init__(self, encoding="utf-16", command=(sys.executable, "-m", "cnnspec", "lsp")):
        self.codec, self.unit = CODECS[encoding]
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("tests", "1")
        self.published = {}
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.setdefault(params.uri, asyncio.Queue()).put_nowait(params)
        )
        self.run(self.client.start_io(*command))
        general = types.GeneralClientCapabilities(position_encodings=[encoding])
        started = self.ask("initialize", types.InitializeParams(types.ClientCapabilities(general=general)))
        self.capabilities = started.capabilities
        self.client.initialized(types.InitializedParams())

    def run(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 60))

    def ask(self, method, params):
        async def asking():
            return await self.client.protocol.send_request_async(method, params)

        return self.run(asking())

    def open(self, text, uri=None):
        return Buffer(self, uri or f"untitled:spec-{len(self.published)}", text)

    def quit(self):
        """The server's exit status and what it wrote to standard error."""
        self.ask("shutdown", None)
        self.client.exit(None)
        process = self.client._server
        errors = self.run(process.stderr.read())
        self.run(self.client.stop())
        self.loop.close()
        return process.returncode, errors.decode()


class Buffer:
    """A `‸` in the text is the cursor."""

    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.version = editor, uri, 1
        self.id = types.TextDocumentIdentifier(uri)
        self.text = text.replace("‸", "")
        self.cursor = self.position(max(text.find("‸"), 0))
        item = types.TextDocumentItem(uri, "cnnspec", 1, self.text)
        editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.wait()

    def wait(self):
        queue = self.editor.published.setdefault(self.uri, asyncio.Queue())
        while (published := self.editor.run(queue.get())).version not in (None, self.version):
            pass
        self.diagnostics = list(published.diagnostics)
        return self.diagnostics

    def send(self, text):
        self.text, self.version = text, self.version + 1
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        identifier = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        self.editor.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))

    def type(self, text):
        self.send(text)
        return self.wait()

    def _starts(self):
        return [0, *(end.end() for end in re.finditer("\r\n|\r|\n", self.text))]

    def position(self, offset):
        line, start = [each for each in enumerate(self._starts()) if each[1] <= offset][-1]
        return types.Position(
            line, len(self.text[start:offset].encode(self.editor.codec)) // self.editor.unit
        )

    def offset(self, position):
        start = self._starts()[position.line]
        before = self.text[start:].encode(self.editor.codec)[: position.character * self.editor.unit]
        return start + len(before.decode(self.editor.codec))

    def under(self, range):
        return self.text[self.offset(range.start) : self.offset(range.end)]

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda edit: -self.offset(edit.range.start)):
            text = text[: self.offset(edit.range.start)] + edit.new_text + text[self.offset(edit.range.end) :]
        return text

    def ask(self, method, **params):
        method = f"textDocument/{method}"
        return self.editor.ask(method, types.METHOD_TO_TYPES[method][2](text_document=self.id, **params))

    def at_cursor(self, method, **params):
        return self.ask(method, position=self.cursor, **params)

    def hinted(self, range=WHOLE):
        """The text as an editor shows it."""
        hints = self.ask("inlayHint", range=range)
        return self.edited(
            [types.TextEdit(types.Range(h.position, h.position), f" ‹{h.label}›") for h in hints]
        )

    def actions(self, only=None):
        here = types.Range(self.cursor, self.cursor)
        found = self.ask("codeAction", range=here, context=types.CodeActionContext([], only))
        return {action.title: self.edited(action.edit.changes[self.uri]) for action in found}

    def formatted(self):
        return self.edited(self.ask("formatting", options=types.FormattingOptions(2, True)))

    def colours(self):
        data, line, column = self.ask("semanticTokens/full").data, 0, 0
        names, found = self.editor.capabilities.semantic_tokens_provider.legend.token_types, []
        for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
            line, column = line + down, right + (0 if down else column)
            ends = types.Position(line, column), types.Position(line, column + length)
            found.append((self.under(types.Range(*ends)), names[kind]))
        return found
