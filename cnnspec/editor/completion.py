"""Completion: the words and names that may be typed at the cursor."""

from collections import Counter

from lsprotocol import types

from cnnspec.compiler.settings.reading import FORMS
from cnnspec.editor.document import Document
from cnnspec.editor.keywords import Meaning, Meanings, is_join, meanings_at, signature_at, takes_outputs
from cnnspec.editor.names import called_block, describe, parameters_of, visible_names
from cnnspec.editor.places import Place, scan, word_at
from cnnspec.language.source import Span

_ITEM_KINDS = {
    "keyword": types.CompletionItemKind.Keyword,
    "layer": types.CompletionItemKind.Class,
    "setting": types.CompletionItemKind.Property,
    "option": types.CompletionItemKind.Field,
    "value": types.CompletionItemKind.EnumMember,
    "function": types.CompletionItemKind.Function,
    "variable": types.CompletionItemKind.Variable,
}


def completion(document: Document, params: types.CompletionParams) -> list[types.CompletionItem]:
    text, offset = document.source.text, document.offset(params.position)
    word = word_at(text, offset)
    if not word or word.place.is_new_name:
        return []
    found = _own_names(_with_braces_closed(document), word.place, word.start)
    found |= _worth_offering(meanings_at(word.place), word.place)
    typed = document.range(Span(document.source, word.start, offset))
    return [
        types.CompletionItem(
            label,
            kind=_ITEM_KINDS[meaning.kind],
            detail=meaning.form,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, meaning.text),
            sort_text=f"{index:04}",
            text_edit=types.TextEdit(typed, label.removesuffix("=") if text[offset:][:1] == "=" else label),
        )
        for index, (label, meaning) in enumerate(found.items())
    ]


def _with_braces_closed(document: Document) -> Document:
    """The document with its open braces closed. With one left open, the checker knows no names."""
    if document.result.spec.main.intact:
        return document
    braces = Counter(token.text for token in scan(document.source.text) if token.kind == "sign")
    closed = document.text + "\n}" * (braces["{"] - braces["}"])
    return Document(document.uri, document.path, closed, document.codec)


def _own_names(document: Document, place: Place, offset: int) -> Meanings:
    if not place.words:
        roles: tuple[str, ...] = () if place.body in FORMS or is_join(place.body) else ("block",)
    else:
        roles = ("output",) if takes_outputs(place) else ("constant", "parameter", "loop variable")
    names = visible_names(document, offset)
    found = {name: describe(document, span) for name, (span, role) in names.items() if role in roles}
    if not place.key and (block := called_block(names, place)):
        form = describe(document, block).form
        for span in parameters_of(document, block):
            if span.text not in place.words[1:]:
                found[f"{span.text}="] = Meaning("option", form, "parameter")
    return found


def _worth_offering(meanings: Meanings, place: Place) -> Meanings:
    """Leaves out what the statement already has, Keras's spellings, and the long forms of bare arguments."""
    signature = signature_at(place)
    if not signature or place.key or place.callee not in (None, place.keyword):
        return meanings
    parameters = signature.by_key | signature.by_word
    written = [parameters.get(word.lower()) for word in place.words[1:]]
    if written.count(None) < sum(p.required and p not in written for p in signature.positional):
        # A number is due, so an editor that takes the first suggestion must not take `relu`.
        return {label: meaning for label, meaning in meanings.items() if meaning.kind == "variable"}
    said = {"", *map(str.lower, place.words)}
    usual = {f"{p.spelling}=" for p in signature.parameters if not p.bare and p.follows in said}
    return {
        label: meaning
        for label, meaning in meanings.items()
        if (meaning.kind != "option" or label in usual)
        and parameters.get(label.removesuffix("="), label) not in written
    }
