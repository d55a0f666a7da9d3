"""A sweep's `report.html`: the ranking, and the variants' curves side by side."""

from collections.abc import Sequence

from cnnspec.drawing.charts import Curve, line_chart
from cnnspec.drawing.html import page, remark, section, side_by_side, table, text, with_bar
from cnnspec.sweeps.variants import Variant, cells, headings
from cnnspec.tasks.classification.scores import Scores
from cnnspec.text import counted, shortened

_MOST_CURVES = 12
_LONGEST_LABEL = 60


def sweep_page(
    name: str, ranking: Sequence[Variant], names: Sequence[str], scores: Scores | None, remarks: Sequence[str]
) -> str:
    """`ranking` starts with the winner, and `scores` are its own on the test data."""
    trained = [variant for variant in ranking if variant.status != "dropped"]
    unfit = [variant for variant in ranking if variant.status in ("dropped", "failed")]
    sections = [
        _winner(ranking[0], names, scores),
        section("Ranking", _ranking(trained, names), *map(remark, remarks)),
        _curves([variant for variant in trained if variant.history], names),
        _unfit(unfit, names) if unfit else "",
    ]
    title = f"{counted(len(ranking), 'variant')} of {name}"
    return page(title, f"<h1>{text(title)}</h1>{''.join(sections)}")


def _winner(winner: Variant, names: Sequence[str], scores: Scores | None) -> str:
    figures = {"test accuracy": f"{scores.accuracy:.1%}"} if scores else {}
    figures |= {"validation accuracy": f"{winner.val_accuracy:.1%}", "parameters": f"{winner.params:,}"}
    shown = "".join(f"<div><b>{value}</b>{what}</div>" for what, value in figures.items())
    return section(
        "Winner",
        f"<p><code>{text(winner.label(names))}</code></p>",
        f'<div class="figures">{shown}</div>',
        "<p>It was chosen on the validation data, and no other was tested. "
        '<a href="best/report.html">Its own report</a> has the details.</p>',
    )


def _ranking(trained: Sequence[Variant], names: Sequence[str]) -> str:
    columns = headings(names)
    rows = [list(map(text, cells(rank, variant, names))) for rank, variant in enumerate(trained, 1)]
    for cost, amounts in enumerate(([v.params or 0 for v in trained], [v.macs or 0 for v in trained])):
        column = len(names) + 2 + cost
        for row, amount in zip(rows, amounts, strict=True):
            row[column] = with_bar(row[column], amount / (max(amounts) or 1))
    links = (f'<a href="variants/{each.number}/spec.cnn">{each.number}</a>' for each in trained)
    rows = [[*row, link] for row, link in zip(rows, links, strict=True)]
    return table([*columns, "spec"], rows, marked=0, names=len(names) + 1)


def _curves(trained: Sequence[Variant], names: Sequence[str]) -> str:
    shown = trained[:_MOST_CURVES]

    def chart(title: str, key: str) -> str:
        curves = [
            Curve(
                shortened(variant.label(names), _LONGEST_LABEL),
                [(row["epoch"], row[key]) for row in variant.history],
            )
            for variant in shown
        ]
        return line_chart(f"{title} by epoch", curves, percent=key.endswith("accuracy"))

    return section(
        "Curves",
        side_by_side(chart("Validation accuracy", "val_accuracy"), chart("Validation loss", "val_loss")),
        side_by_side(chart("Training accuracy", "accuracy"), chart("Training loss", "loss")),
        remark(f"These are the best {len(shown)}; curves.csv has them all.") if shown != trained else "",
    )


def _unfit(variants: Sequence[Variant], names: Sequence[str]) -> str:
    lines = (f"<li><code>{text(each.label(names))}</code> {text(each.reason)}</li>" for each in variants)
    return section("Dropped or failed", f"<ul>{''.join(lines)}</ul>")
