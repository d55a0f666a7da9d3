"""Errors, with their help and fixes, for a statement that the language does not have."""

import re

from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.fixes.keras_spellings import is_keras_name, respell_statement
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, TRAIN_FORMS
from cnnspec.language.diagnostics import Edit, Fix, Mistake
from cnnspec.language.source import Span
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Group, Name, Statement
from cnnspec.layers.registry import STRUCTURE_WORDS, layer_words
from cnnspec.shapes import Shape
from cnnspec.text import quoted, quoted_list

WITH_BODY = ("repeat", "for", "block", "residual", "branch", "train", "augment", "frozen")


def unknown_statement_error(walk: Walk, statement: Statement, head: Name, scope: Scope) -> Mistake:
    keyword, code = statement.keyword, "unknown-statement"
    if statement.body is not None and statement.arguments:
        walk.evaluator.doubted.add(statement.arguments[0].span.text.partition("(")[0])
    if keyword == "{":
        help = "put `repeat 2` or the like before it"
        return Mistake("syntax", "this body belongs to no statement", help=help)
    if keyword in TRAIN_FORMS or keyword in AUGMENT_FORMS:
        section = "train" if keyword in TRAIN_FORMS else "augment"
        help = f"write `{section} {{ {statement.header.text[:40]} }}`"
        return Mistake("misplaced", f"`{keyword}` belongs in `{section} {{ }}`", head.span, help=help)
    if keyword.startswith("//") and (comment_error := spacing_error(statement, None, scope)):
        return comment_error
    known = [*layer_words(), *STRUCTURE_WORDS, *scope.names("block")]
    message = f"there is no layer, statement or block called {quoted(head.text)}"
    otherwise = "the common layers are `conv`, `pool`, `dense`, `dropout` and `batchnorm`"
    if statement.body is not None:
        known = [*WITH_BODY, "concat"]
        otherwise = f"the statements with a body are {quoted_list(known, 'and')}"
    respelt = respell_statement(statement, _shape_for_rank(walk, head.span))
    return respelt or unknown_word(code, message, head.span, known, otherwise)


def _shape_for_rank(walk: Walk, place: Span) -> Shape | None:
    """A shape with the rank of the current output, or None if that is not known.

    After an error, it is the input's shape, unless a statement before `place` may have changed the rank.
    """
    if walk.current or not walk.input or walk.dry or walk.graph.frames:
        return walk.current.shape if walk.current else None
    before = place.source.text[: place.start]
    is_kept = not walk.entered and not re.search("reshape|flat|dens|fc|global", before, re.IGNORECASE)
    return walk.input.shape if is_kept else None


def assignment_error(statement: Statement, head: Name, scope: Scope) -> Mistake:
    """The error for `name = …`, which is meant as a constant or, as in Keras code, to name an output."""
    if statement.keyword in layer_words() or statement.keyword in STRUCTURE_WORDS:
        return Mistake("syntax", f"`{statement.keyword}` takes no `=`", help="remove the `=`")
    first, *others = statement.arguments
    callee = first.callee if isinstance(first, Group) else first
    word = callee.text if isinstance(callee, Name) and not scope.find(callee.text) else ""
    is_layer = word.lower() in layer_words() or is_keras_name(word) or bool(scope.find(word, block=True))
    # On its own, a word such as `relu` is also a value.
    if is_layer and statement.body is None and (others or callee is not first):
        text = f"{statement.header._replace(start=first.span.start).text} as {head.text}"
        fix = Fix.replace(statement.header, text, certain=True)
        return Mistake("syntax", "an output is named with `as`", head.span, help=fix.title, fixes=[fix])
    code = re.sub("#.*", "", head.span.source.text)
    # An unused constant would hide what was meant: `lr = 0.1` is a setting, `stride=2` an option.
    is_used = re.search(rf"(?<![\w.]){re.escape(head.text)}\b(?![ \t]*=)", code) is not None
    setting = statement.keyword in TRAIN_FORMS
    start = head.span._replace(end=head.span.start)
    fix = Fix(f"write `let {head.text} = …`", (Edit(start, "let "),), certain=is_used and not setting)
    help = f"put it in `train {{ }}`, or {fix.title}" if setting else fix.title
    return Mistake("syntax", "a constant starts with `let`", head.span, help=help, fixes=[fix])
