"""The end of a run: test the model that was written, and save it with its figures and report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cnnspec.artifacts import record
from cnnspec.artifacts.folder import METRICS, ONNX_MODEL, REPORT, RunFolder
from cnnspec.artifacts.migrations import FORMAT
from cnnspec.artifacts.sample_results import results_of, write_results
from cnnspec.artifacts.trained_model import TrainedModel
from cnnspec.artifacts.weights import Weights
from cnnspec.data.feature_cache import with_features
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.errors import UsageError
from cnnspec.inference.grad_cam import GradCam, logit_shares
from cnnspec.report.run_page import FirstLayer, run_page
from cnnspec.runtime.models import first_layer
from cnnspec.tasks.metric import LOSS
from cnnspec.tasks.run_summary import LabelCheck, RunSummary
from cnnspec.training.label_check import check_labels
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.run import Run

_CALIBRATED_OUTPUTS = 20_000_000


def trained_model(loop: TrainingLoop, weights: Weights) -> TrainedModel:
    task, validation = loop.plan.task, loop.plan.dataset.validation

    def outputs(split: Split) -> Iterator[Array]:
        yield from loop.outputs(weights, split)

    task = task.validated(outputs(validation), validation) if validation else task
    trained = TrainedModel(replace(loop.plan.card, decided=task.decided), in_memory=loop.model_with(weights))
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
    scores = trained.card.task.score(loop.outputs(weights, test), test) if test else None
    figures = scores.to_json() if scores else None
    try:
        labels = check_labels(loop, weights) if plan.task.has_classes else LabelCheck()
    except Exception as error:  # No more than the report may this cost the run.
        reporter.note(f"The labels could not be checked: {error}")
        labels = LabelCheck()
    metrics = {
        "format": FORMAT,
        "task": plan.task.name,
        "classes": list(plan.task.classes),
        **{metric.test_name: figures and figures[metric.name] for metric in (*plan.task.test_metrics, LOSS)},
        "samples": plan.dataset.counts,
        "history": loop.history,
        "kept_epoch": loop.final_epoch,
        "test": figures,
        "folds": folds,
        "labels_checked": labels.checked,
        "wrong_labels": [suspect.to_json() for suspect in labels.suspects],
        "data_fingerprint": plan.dataset.fingerprint,
        "pretrained": list(trained.card.pretrained),
        "versions": record.versions(),
        "notes": list(plan.notes),
    }
    results = results_of(test, scores) if test and scores else None
    run = Run(metrics, trained, plan.spec_text, scores, folder.path if folder else None, results)
    if folder:
        if results is not None:
            write_results(folder, results)
        folder.write_json(METRICS, metrics)
        try:
            first = first_layer(run.model, plan.dataset.train.take([0])[0])
            summary, heat = replace(summary_of(plan, run), labels=labels), partial(_heat, loop, run)
            page = run_page(plan.task, summary, trained.card.spec, first and FirstLayer(*first), heat)
            folder.write_text(REPORT, page)
        except Exception as error:  # The model is saved; no error in a page may cost the run.
            reporter.note(f"The report could not be written: {error.__cause__ or error}")
        folder.drop_checkpoint()
    return run


def _heat(loop: TrainingLoop, run: Run, indices: Sequence[int]) -> list[Array]:
    """Grad-CAM on these test samples; none if the network has no map that lies on them."""
    dataset = loop.plan.dataset
    sides = dataset.encoding.picture_shape[:-1]
    try:
        cam = GradCam(loop.plan.program, run.weights)
    except UsageError:
        return []
    if cam.rank != len(sides) or not dataset.test:
        return []
    some, front = dataset.test.subset(np.array(indices)), loop.inference(cam.front, run.weights)
    if loop.plan.is_solved:
        # Runs on the same frozen layers make much the same mistakes, and opening those layers is slow.
        fronts = with_features(some, front.name, cam.head.input_shape[1:], front).take(range(len(some)))
    else:
        fronts = np.concatenate(list(front(some.chunks())))
    logits = np.asarray(cam.head(fronts, training=False))
    guesses = logits.argmax(axis=1) if logits.shape[1] > 1 else logits[:, 0] > 0
    return [heat.over(sides) for heat in cam(fronts, logit_shares(guesses, logits.shape[1]), sides)]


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
