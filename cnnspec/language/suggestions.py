"""Errors for unknown words, with the word that was probably meant."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, takewhile

from cnnspec.language.diagnostics import Fix, Mistake
from cnnspec.language.source import Span
from cnnspec.text import quoted_list

_LONGEST = 40
_MOST_CANDIDATES = 500
# Other functions and optimizers that are one letter from a word of ours.
_NOT_TYPOS = ("tan", "geglu", "reglu", "serlu", "adan", "adamp", "adams", "sgdr")


def _ranked(word: str, known: Iterable[str]) -> list[str]:
    """The known words that are most like `word`, best first: one if it stands out, else up to three."""
    from difflib import SequenceMatcher  # Only specs with errors pay for the import.

    typed = word[:_LONGEST].lower()
    matcher = SequenceMatcher(b=typed)
    scores = []
    for name in set(known):
        matcher.set_seq1(name[:_LONGEST].lower())
        if matcher.real_quick_ratio() >= 0.6 and (likeness := matcher.quick_ratio()) >= 0.6:
            # Swapped letters are the commonest typo, and `ratio` alone rates them low in short words.
            scores.append((max(matcher.ratio(), 0.95) if likeness == 1 else matcher.ratio(), name))
    scores.sort(key=lambda score: (-score[0], score[1]))
    return [name for score, name in scores[:3] if score >= max(0.6, scores[0][0] - 0.12)]


def _shared_start(first: str, second: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))


def _typo(typed: str, meant: str) -> str | None:
    """The kind of single typo that turns the meant word into the typed one; None if it takes more."""
    start = _shared_start(typed, meant)
    end = _shared_start(typed[start:][::-1], meant[start:][::-1])
    extra, lost = typed[start : len(typed) - end], meant[start : len(meant) - end]
    if len(extra) == 2 and extra == lost[::-1]:
        return "swapped"
    if len(extra) > 1 or len(lost) > 1:
        return None
    if extra and lost:
        return "replaced" if start else "affixed"
    if lost:
        return "dropped" if start and end else "clipped"
    if start and extra == typed[start - 1]:
        return "doubled"
    return "added" if start and (end or extra == "s") else "affixed"


def _is_certain(span: Span, meant: str, known: Iterable[str]) -> bool:
    """Whether the word at `span` can only be a misspelling of `meant`."""
    written = span.text.strip("\"'")
    typed, wanted = (word.lower().replace("_", "") for word in (written, meant))
    # `skip3` is as likely a name that is missing as a typo for `skip1`.
    if re.findall(r"\d", typed) != re.findall(r"\d", wanted) or typed in _NOT_TYPOS:
        return False
    own = _own_names(span.source.text)
    if written in own:
        return False
    typo = _typo(typed, wanted) if typed != wanted else "respelt"
    if meant in own:
        # People's own names come in families, such as `skip_a` and `skip_b`, or `k` and `K`.
        is_typo = len(wanted) > 3 and typo in ("respelt", "swapped", "doubled", "dropped")
    else:
        # A letter before or after a word makes another word: `tconv`, `vflip`, `atanh`.
        is_typo = typo not in (None, "affixed")
    rivals = (word.lower().replace("_", "") for word in known if word != meant)
    return is_typo and (typo == "respelt" or not any(_typo(typed, rival) for rival in rivals))


@lru_cache(maxsize=4)
def _own_names(text: str) -> frozenset[str]:
    """The names that a file seems to define, in any scope."""
    names = re.findall(r"\b(?:let|block|as|for)[ \t]+(\w+)", text, re.IGNORECASE)
    for parameters in re.findall(r"\bblock[ \t]+\w+ ?\(([^{\n]{0,500})", text, re.IGNORECASE):
        names += re.findall(r"(?:^|,)\s*(\w+)", parameters)
    return frozenset(names)


def unknown_word(code: str, message: str, span: Span, known: Iterable[str], otherwise: str) -> Mistake:
    """The error for the word at `span`. Its help suggests like `known` words, or else is `otherwise`."""
    known = list(islice(known, _MOST_CANDIDATES))
    names = _ranked(span.text.strip("\"'"), known)
    if not names:
        return Mistake(code, message, span, help=otherwise)
    certain = len(names) == 1 and _is_certain(span, names[0], known)
    fixes = [Fix.replace(span, name, certain=certain) for name in names]
    return Mistake(code, message, span, help=f"did you mean {quoted_list(names)}?", fixes=fixes)
