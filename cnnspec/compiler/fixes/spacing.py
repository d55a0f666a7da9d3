"""Errors of spacing and punctuation that split one argument into several, such as `3 x 3` or `0,5`."""

import re
from itertools import pairwise

from cnnspec.compiler.expressions.evaluate import needs_parentheses
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.source import Span
from cnnspec.language.syntax import Argument, Name, Option, Statement, Stray
from cnnspec.layers.parameters import Signature
from cnnspec.layers.registry import layer_words
from cnnspec.layers.values import BOOLEAN

_OPERATORS = ("+", "-", "*", "/", "//", "%", "**")


def _rewrite(message: str, span: Span, text: str, *, certain: bool = True) -> Mistake:
    fix = Fix.replace(span, text, certain=certain)
    return Mistake("syntax", message, span, help=fix.title, fixes=[fix])


def spacing_error(statement: Statement, signature: Signature | None, scope: Scope) -> Mistake | None:
    """For a statement that failed, the one error of spacing that explains it, if there is one."""
    header, arguments = statement.header, statement.arguments
    for word in (statement.head, *arguments):
        if isinstance(word, Name | Stray) and word.text.startswith("//"):
            span = word.span._replace(end=word.span.start + 2)
            return _rewrite("a comment starts with `#`", span, "#", certain=word is statement.head)
    text = re.sub(r"\"[^\"]*\"|'[^']*'", lambda quote: "_" * len(quote[0]), header.text)
    for size in re.finditer(r"(?<![\w.])\d+(?:\s*[xX×]\s*\d+)+(?![\w.])", text):
        if (joined := "".join(size[0].split())) != size[0]:
            return _rewrite("a size has no spaces", _part(header, size), joined, certain=not scope.find("x"))
    if found := re.search(r"(?<![\w.(])(?:0,\d+|[1-9]\d{0,2}(?:,\d{3})+)(?![\w.)])", text):
        span = _part(header, found)
        if found[0][0] == "0":
            # Among other commas, or in a loop's values, it may well be two numbers.
            is_one = text.count(",") == 1 and (signature is not None or statement.keyword == "let")
            number = found[0].replace(",", ".")
            return _rewrite("a number has a point, not a comma", span, number, certain=is_one)
        return _rewrite("a number has no commas", span, found[0].replace(",", ""), certain=False)
    signs = {
        i for i, item in enumerate(arguments[:-1]) if i and type(item) is Stray and item.text in _OPERATORS
    }
    if signs:
        first = last = min(signs)
        while last + 2 in signs:
            last += 2
        left = arguments[first - 1]
        span = (left.value if isinstance(left, Option) else left).span.to(arguments[last + 1].span)
        error = needs_parentheses(span)
        if signature and re.fullmatch(r"\d+( \* \d+)+", span.text):
            error.help += f", or `{span.text.replace(' * ', 'x')}` for a size"
            error.fixes = (error.fixes[0]._replace(certain=False),)
        return error
    return _misplaced_word(arguments, signature, scope) if signature else None


def _misplaced_word(arguments: tuple[Argument, ...], signature: Signature, scope: Scope) -> Mistake | None:
    for word, following in pairwise((*arguments, None)):
        if not isinstance(word, Name) or scope.find(word.text):
            continue
        text = word.text.lower()
        if text in signature.by_word or text in signature.flags:
            continue
        parameter = signature.by_key.get(text)
        if parameter and following and not isinstance(following, Option) and parameter.type is not BOOLEAN:
            span = word.span.to(following.span)
            return _rewrite("an option is written `name=value`", span, f"{word.text}={following.span.text}")
        if following and text in layer_words() and layer_words()[text].kind.word != "activation":
            return _rewrite(f"`{text}` starts a new statement", word.span, f"; {word.text}", certain=False)
    return None


def _part(header: Span, found: re.Match[str]) -> Span:
    return Span(header.source, header.start + found.start(), header.start + found.end())
