"""Errors, with their help and fixes, for a statement that the language does not have."""

import re

from cnnspec.backbones.catalog import BACKBONES
from cnnspec.compiler.expansion.walk import Walk
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.fixes.spacing import spacing_error
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, TRAIN_FORMS
from cnnspec.language.diagnostics import Edit, Fix, Mistake
from cnnspec.language.suggestions import unknown_word
from cnnspec.language.syntax import Name, Statement
from cnnspec.layers.registry import STRUCTURE_WORDS, layer_words
from cnnspec.text import quoted, quoted_list

WITH_BODY = ("repeat", "for", "block", "residual", "branch", "train", "augment", "frozen")


_NO_LAYER = {
    **dict.fromkeys(
        ("lrn", "localresponsenorm"),
        "there is none; without it the shapes and weights stay the same, but the outputs differ",
    ),
    **dict.fromkeys(
        ("output", "out", "classifier"), "the last layer is the output: write `dense classes softmax`"
    ),
    **dict.fromkeys(
        ("sequential", "model", "compile", "summary"), "remove it: a spec is only its layers, in order"
    ),
    **dict.fromkeys(
        ("resblock", "skip", "shortcut"),
        "write `residual relu { conv 64 3x3 same bn relu; conv 64 3x3 same bn }`",
    ),
    "prelu": "PyTorch's has one slope in all; `prelu shared` has one for each channel",
    "pixelshuffle": "there is none; `tconv` and `upsample` enlarge a map in other ways",
    **dict.fromkeys(
        ("embedding", "lstm", "gru"), "cnnspec has only layers for pictures, signals and volumes"
    ),
    **dict.fromkeys(
        ("gradclip", "clipgrad", "clip"), "give the `optimizer` a `clipvalue=` or a `global_clipnorm=`"
    ),
    "normalization": "`train { scaling standard }` does this to the input, and stores it in the model",
    "reflectionpad": "there is none; `pad` gives the same shapes, but differs: it fills with zeros",
    **{name.replace("_", ""): f"write `backbone {name}`" for name in BACKBONES},
    "view": "write `flatten`, or `reshape` with the channels last",
}


def unknown_statement_error(walk: Walk, statement: Statement, head: Name, scope: Scope) -> Mistake:
    keyword = statement.keyword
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
    if hint := _NO_LAYER.get(re.sub(r".*\.|_|[123]d$", "", keyword)):
        return Mistake("unknown-statement", message, head.span, help=hint)
    return unknown_word("unknown-statement", message, head.span, known, otherwise)


def assignment_error(statement: Statement, head: Name) -> Mistake:
    """The error for `name = …` where that is meant as a constant."""
    if statement.keyword in layer_words() or statement.keyword in STRUCTURE_WORDS:
        return Mistake("syntax", f"`{statement.keyword}` takes no `=`", help="remove the `=`")
    setting = statement.keyword in TRAIN_FORMS
    start = head.span._replace(end=head.span.start)
    fix = Fix(f"write `let {head.text} = …`", (Edit(start, "let "),), certain=False)
    help = f"put it in `train {{ }}`, or {fix.title}" if setting else fix.title
    return Mistake("syntax", "a constant starts with `let`", head.span, help=help, fixes=[fix])
