"""The end of a run: test the model that was written, and save it with its figures and report."""

from dataclasses import replace
from typing import Any

import numpy as np

from cnnspec.artifacts import record
from cnnspec.artifacts.folder import METRICS, ONNX_MODEL, REPORT, RunFolder
from cnnspec.artifacts.migrations import FORMAT
from cnnspec.artifacts.trained_model import TrainedModel
from cnnspec.artifacts.weights import Weights
from cnnspec.report.run_page import FirstLayer, run_page
from cnnspec.runtime.models import first_layer
from cnnspec.tasks.base import RunSummary
from cnnspec.tasks.metric import LOSS
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.run import Run

_CALIBRATED_OUTPUTS = 20_000_000


def trained_model(loop: TrainingLoop, weights: Weights) -> TrainedModel:
    trained = TrainedModel(loop.plan.card, in_memory=loop.model_with(weights))
    trained.network, trained.program = loop.plan.network, loop.plan.program
    return trained


def _calibrated(loop: TrainingLoop, weights: Weights) -> Weights:
    plan, validation = loop.plan, loop.plan.dataset.validation
    if plan.settings.calibration != "temperature" or validation is None:
        return weights
    # The samples' hashes are in no order, so the lowest are a fair sample.
    some = validation.subset(
        np.sort(np.argsort(validation.keys)[: _CALIBRATED_OUTPUTS // len(plan.task.classes)])
    )
    outputs = loop.outputs(weights, some)
    factors = plan.task.calibration(plan.program, outputs, some.targets)
    return {path: values * factors[path] if path in factors else values for path, values in weights.items()}


def finish(
    loop: TrainingLoop, folder: RunFolder | None, reporter: Reporter, folds: dict[str, Any] | None = None
) -> Run:
    plan, test = loop.plan, loop.plan.dataset.test
    trained = trained_model(loop, weights := _calibrated(loop, loop.final_weights()))
    if folder and (obstacle := trained.save(folder)):
        reporter.note(f"The run has no {ONNX_MODEL}, so it predicts on Keras: {obstacle}.")
    elif folder and (size := (folder.path / ONNX_MODEL).stat().st_size) > plan.network.size_limit:
        reporter.note(
            f"With the data's names in its card, {ONNX_MODEL} has {size:,} bytes: over `assert size`."
        )
    if loop.final_epoch < len(loop.history):
        reporter.note(f"Keeping the weights of epoch {loop.final_epoch}, the best on the validation data.")
    scores = plan.task.score(loop.outputs(weights, test), test) if test else None
    figures = scores.to_json() if scores else None
    metrics = {
        "format": FORMAT,
        "classes": list(plan.task.classes),
        **{metric.test_name: figures and figures[metric.name] for metric in (*plan.task.metrics, LOSS)},
        "samples": plan.dataset.counts,
        "history": loop.history,
        "kept_epoch": loop.final_epoch,
        "test": figures,
        "folds": folds,
        "data_fingerprint": plan.dataset.fingerprint,
        "pretrained": list(trained.card.pretrained),
        "versions": record.versions(),
        "notes": list(plan.notes),
    }
    run = Run(metrics, trained, plan.spec_text, scores, folder.path if folder else None)
    if folder:
        folder.write_json(METRICS, metrics)
        try:
            first = first_layer(run.model, plan.dataset.train.take([0])[0])
            page = run_page(plan.task, summary_of(plan, run), trained.card.spec, first and FirstLayer(*first))
            folder.write_text(REPORT, page)
        except Exception as error:  # The model is saved; no error in a page may cost the run.
            reporter.note(f"The report could not be written: {error.__cause__ or error}")
        folder.drop_checkpoint()
    return run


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
        folds=run.metrics["folds"],
    )
