"""A scanner that gives each word its context. Unlike the parser, it accepts a half-typed statement."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cnnspec.language.limits import MAX_CHARACTERS

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
      | (?P<string>"[^"\r\n]*"?|'[^'\r\n]*'?|“[^”\r\n]*”?)
      | (?P<number>\.?\d(?:[eE][-+]\d|/\d|[\w.×])*)
      | (?P<word>\w+)
      | (?P<sign>[\n;{}()=])""",
    re.VERBOSE,
)
# No statement needs more, and a limit keeps the scan linear on any text.
_MOST_WORDS = 32


class Place(NamedTuple):
    """The context of a word: what comes before it in its statement, and the body around it."""

    body: str = ""
    """The keyword whose `{ }` this is in."""
    words: tuple[str, ...] = ()
    """The statement so far, outside parentheses; an option counts as its name."""
    key: str = ""
    """The option whose value this is."""
    callee: str | None = None
    """Between parentheses, the name directly before them; empty if there is none."""

    @property
    def keyword(self) -> str:
        return self.words[0].lower() if self.words else ""

    @property
    def is_new_name(self) -> bool:
        """Whether the word here defines a name, for which nothing can be suggested."""
        if not self.words or self.key:
            return False
        is_first = len(self.words) == 1 and self.keyword in ("let", "for")
        return is_first or self.keyword == "block" or self.words[-1].lower() == "as"


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    place: Place


def scan(text: str) -> Iterator[Token]:
    """Words, numbers, strings, comments and braces, then an empty word at the end of the text."""
    place, previous, previous_end = Place(), "", 0
    bodies: list[str] = []
    groups: list[str | None] = []
    last_keyword = ""
    for found in _TOKEN.finditer(text, 0, MAX_CHARACTERS):
        kind, token = found.lastgroup or "", found[0]
        if kind != "sign" or token in "{}":
            yield Token(kind, token, found.start(), found.end(), place)
        if kind != "sign":
            # `conv(32, 3)` is a statement's own arguments.
            own = place.callee is None or (len(groups) == 1 and place.callee == place.keyword)
            words = (*place.words, token)[:_MOST_WORDS] if own and not place.key else place.words
            place = place if kind == "comment" else place._replace(words=words, key="")
        elif token == "=":
            place = place._replace(key=previous.lower())
        elif token == "(":
            groups.append(place.callee)
            is_call = previous_end == found.start() and previous.isidentifier()
            place = place._replace(callee=previous.lower() if is_call else "", key="")
        elif token == ")":
            place = place._replace(callee=groups.pop() if groups else None, key="")
        else:
            # A brace may stand on the line after its statement.
            last_keyword = place.keyword or last_keyword
            if token == "{":
                bodies.append(last_keyword)
            elif token == "}":
                del bodies[-1:]
            groups.clear()
            place = Place(bodies[-1] if bodies else "")
        previous, previous_end = token, found.end()
    yield Token("word", "", len(text), len(text), place)


def word_at(text: str, offset: int) -> Token | None:
    """The word that the offset touches, or an empty one; None in a comment, a string or a number."""
    if offset > MAX_CHARACTERS:
        return None
    for token in scan(text):
        if token.kind != "sign" and token.start <= offset <= token.end:
            return token if token.kind == "word" else None
        if token.start > offset:
            break
    *_, end = scan(text[:offset])
    return end
