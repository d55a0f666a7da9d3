"""Semantic tokens, which colour a spec in editors that read no TextMate grammar."""

from functools import cache

from lsprotocol import types

from cnnspec.editor.document import Document
from cnnspec.editor.keywords import meanings_at
from cnnspec.editor.places import scan
from cnnspec.language.source import Span

# The protocol's token type for each kind of token, keyword and name.
_TOKEN_TYPES = {
    **{kind: kind for kind in ("comment", "string", "number", "keyword", "function", "parameter")},
    **dict.fromkeys(("variable", "constant", "loop variable", "output"), "variable"),
    **dict.fromkeys(("setting", "option"), "property"),
    "layer": "type",
    "value": "enumMember",
    "block": "function",
}
LEGEND = types.SemanticTokensLegend(list(dict.fromkeys(_TOKEN_TYPES.values())), [])


def semantic_tokens(document: Document, params: types.SemanticTokensParams) -> types.SemanticTokens:
    text, symbols, meanings = document.source.text, document.result.symbols, cache(meanings_at)
    data: list[int] = []
    before = types.Position(0, 0)
    for token in scan(text):
        span, kind = Span(document.source, token.start, token.end), token.kind
        if role := symbols.definitions.get(symbols.references.get(span, span)):
            kind = role
        elif kind == "word" and token.text and text[token.end : token.end + 1] == "=":
            kind = "option"
        elif kind == "word" and (meaning := meanings(token.place).get(token.text.lower())):
            kind = meaning.kind
        if kind in _TOKEN_TYPES:
            start = document.position(span)
            moved = start.character - (before.character if start.line == before.line else 0)
            type = LEGEND.token_types.index(_TOKEN_TYPES[kind])
            data += (start.line - before.line, moved, document.codec.client_num_units(token.text), type, 0)
            before = start
    return types.SemanticTokens(data)
