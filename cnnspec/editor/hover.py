"""What the word under the pointer means, and what its statement gives and costs."""

from lsprotocol import types

from cnnspec.editor.document import Document
from cnnspec.editor.hints import outcome_text
from cnnspec.editor.keywords import Meaning, meanings_at
from cnnspec.editor.names import definition_at, describe
from cnnspec.editor.places import word_at
from cnnspec.language.source import Span
from cnnspec.shapes import format_shape


def hover(document: Document, params: types.HoverParams) -> types.Hover | None:
    text, offset = document.source.text, document.offset(params.position)
    word = word_at(text, offset)
    if not word or not word.text:
        return None
    span = Span(document.source, word.start, word.end)
    if defined := definition_at(document, offset):
        meaning: Meaning | None = describe(document, defined)
    else:
        meaning = meanings_at(word.place).get(word.text.lower() + "=" * document.is_option_key(word))
    if not meaning:
        return None
    figures = "" if word.place.words else _figures(document, span)
    parts = (f"```cnnspec\n{meaning.form}\n```", figures, meaning.text)
    content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
    return types.Hover(content, document.range(span))


def _figures(document: Document, head: Span) -> str:
    around = document.statements_around(head)
    if not around or not (outcomes := document.result.outcomes.get(header := around[-1].header)):
        return ""
    nodes = [
        node
        for node in document.result.layers
        if node.span == header or any(frame.span == header for frame in node.frames)
    ]
    incoming = f"{format_shape(nodes[0].input_shape)} " if nodes and len(outcomes) == 1 else ""
    facts = [f"**{incoming}→ {outcome_text(outcomes)}**"]
    if macs := sum(node.macs for node in nodes):
        facts.append(f"{macs:,} multiply-adds")
    if incoming and (field := nodes[-1].receptive_field):
        facts.append(f"receptive field {format_shape(field)}")
    if inserted := dict.fromkeys(node.inserted for node in nodes if node.inserted):
        facts.append(f"with an inserted {' and '.join(inserted)}")
    return " · ".join(facts)
