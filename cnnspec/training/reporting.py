"""Gathers what `report.html` shows, and writes it."""

from dataclasses import replace
from pathlib import Path

from cnnspec.report.run_page import run_page
from cnnspec.runtime.inspection import first_layer
from cnnspec.tasks.classification.scores import Answers
from cnnspec.tasks.run_summary import RunSummary
from cnnspec.training.plan import Plan
from cnnspec.training.run import Run


def summary_of(plan: Plan, run: Run) -> RunSummary:
    return RunSummary(
        network=plan.network,
        dataset=replace(plan.dataset, notes=plan.notes),
        history=run.history,
        kept_epoch=run.metrics["kept_epoch"],
        settings=plan.settings,
        augment=plan.augment,
        scores=run.scores,
        has_recipe=plan.has_recipe,
        safe_augment=plan.safe_augment(),
    )


def write_report(path: Path, plan: Plan, run: Run, test_answers: Answers | None) -> None:
    first = first_layer(run.model, plan.dataset.train.take([0])[0])
    path.write_text(
        run_page(summary_of(plan, run), run.card.spec, test_answers, first), "utf-8", errors="replace"
    )
