"""The shell of an offline HTML page, and the pieces that pages share. Pages hold no script."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from cnnspec.text import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def text(words: object) -> str:
    """Anyone's words as HTML that shows just them, in an element or an attribute."""
    return escape(printable(str(words)))


def page(title: str, body: str) -> str:
    """A whole document, from a plain title and an HTML body."""
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">'
        f"<title>{text(title)}</title><style>{style}</style></head>\n<body><main>{body}</main></body></html>\n"
    )


def section(title: str, *parts: str) -> str:
    """A card with a plain title and HTML parts. Its id is the title in lower case, with hyphens."""
    anchor = text("-".join(title.lower().split()))
    return f'\n<section id="{anchor}"><h2>{text(title)}</h2>{"".join(parts)}</section>'


def remark(words: str) -> str:
    return f'<p class="remark">{text(words)}</p>'


def side_by_side(*parts: str) -> str:
    """Columns where there is room, and a stack on a phone."""
    return f'<div class="columns">{"".join(f"<div>{part}</div>" for part in parts if part)}</div>'


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], marked: int | None = None, names: int = 1
) -> str:
    """Cells are HTML. The first `names` columns are words and the rest numbers; row `marked` stands out."""

    def cells(tag: str, row: Iterable[str]) -> str:
        return "".join(f"<{tag}{' class=name' * (i < names)}>{cell}</{tag}>" for i, cell in enumerate(row))

    body = "".join(
        f"<tr{' class=marked' * (i == marked)}>{cells('td', row)}</tr>" for i, row in enumerate(rows)
    )
    head = cells("th", map(text, headings))
    return (
        f'<div class="scroll rows"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def with_bar(words: str, share: float) -> str:
    return f'{words}<span class="bar"><i style="width:{share:.1%}"></i></span>'
