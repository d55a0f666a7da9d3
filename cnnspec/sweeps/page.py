"""A sweep's `report.html`: the ranking, and the variants' curves side by side."""

from collections.abc import Sequence

from cnnspec.drawing.charts import Curve, line_chart
from cnnspec.drawing.html import render
from cnnspec.sweeps.result import Sweep
from cnnspec.sweeps.variants import ranking_rows
from cnnspec.tasks.metric import LOSS
from cnnspec.text import counted, shortened

_MOST_CURVES = 12
_LONGEST_LABEL = 60


def sweep_page(name: str, sweep: Sweep, names: Sequence[str]) -> str:
    winner, metric = sweep.winner, sweep.winner.metric
    trained = [variant for variant in sweep.variants if variant.status != "dropped"]
    drawn = [variant for variant in trained if variant.history][:_MOST_CURVES]
    figures = {
        f"test {metric.name}": sweep.run.metrics[metric.test_name],
        f"validation {metric.name}": winner.score,
    }
    charts = [
        line_chart(
            f"{split} {each.name} by epoch",
            [
                Curve.of(shortened(v.label(names), _LONGEST_LABEL), v.history, prefix + each.name)
                for v in drawn
            ],
            each.is_share,
        )
        for split, prefix in (("Validation", "val_"), ("Training", ""))
        for each in (metric, LOSS)
    ]
    return render(
        "sweeps/page.html",
        title=f"{counted(len(sweep.variants), 'variant')} of {name}",
        names=names,
        trained=trained,
        figures={what: metric.format(value) for what, value in figures.items() if value is not None}
        | {"parameters": f"{winner.params:,}"},
        rows=ranking_rows(trained, names),
        remarks=sweep.remarks,
        charts=charts,
        drawn=len(drawn),
        unfit=[variant for variant in sweep.variants if variant.status in ("dropped", "failed")],
    )
