"""Errors for words that mean nothing, with the word that was probably meant."""

import re
from collections.abc import Iterable
from itertools import islice

from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.source import Span

_LONGEST = 40
_MOST_CANDIDATES = 500


def quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= _LONGEST else f"`{text[:_LONGEST]}…`"


def listed(words: Iterable[str], last: str = "or") -> str:
    *others, final = [f"`{word}`" for word in words]
    return f"{', '.join(others)} {last} {final}" if others else final


def _ranked(word: str, known: Iterable[str]) -> list[tuple[float, str]]:
    """One word when it is clearly the one meant; otherwise up to three, best first."""
    from difflib import SequenceMatcher  # Only specs with mistakes pay for the import.

    typed = word[:_LONGEST].lower()
    matcher = SequenceMatcher(b=typed)
    scores = []
    for name in set(islice(known, _MOST_CANDIDATES)):
        matcher.set_seq1(name[:_LONGEST].lower())
        if matcher.real_quick_ratio() >= 0.6 and (likeness := matcher.quick_ratio()) >= 0.6:
            # Swapped letters are the commonest slip, and `ratio` alone rates them low in short words.
            scores.append((max(matcher.ratio(), 0.95) if likeness == 1 else matcher.ratio(), name))
    scores.sort(key=lambda score: (-score[0], score[1]))
    return [score for score in scores[:3] if score[0] >= max(0.6, scores[0][0] - 0.12)]


def unknown_word(code: str, message: str, span: Span, known: Iterable[str], otherwise: str) -> Mistake:
    """For the word at `span`; `otherwise` is the help when nothing that is known is like it."""
    ranked = _ranked(span.text.strip("\"'"), known)
    if not ranked:
        return Mistake(code, message, span, help=otherwise)
    names = [name for _, name in ranked]
    # `skip3` is as likely a name that is missing as a slip for `skip1`.
    same_digits = re.findall(r"\d", span.text) == re.findall(r"\d", names[0])
    certain = len(ranked) == 1 and ranked[0][0] >= 0.75 and same_digits
    fixes = [Fix.replace(span, name, certain=certain) for name in names]
    return Mistake(code, message, span, help=f"did you mean {listed(names)}?", fixes=fixes)
