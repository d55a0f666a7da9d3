"""The end of a run: test the model that was written, and save it with its figures and report."""

from typing import Any

import numpy as np

from cnnspec.artifacts import record
from cnnspec.artifacts.card import ModelCard, add_card
from cnnspec.artifacts.folder import FORMAT, METRICS, RunFolder
from cnnspec.runtime.build import all_layers
from cnnspec.runtime.models import class_probabilities, split_answers
from cnnspec.tasks.classification.calibration import scale_scores, score_factor
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.run import Run

_CALIBRATED_SCORES = 20_000_000


def card_of(plan: Plan) -> ModelCard:
    return ModelCard.of(plan.dataset, spec=plan.spec_text, head=plan.head, scaling=plan.scaling)


def save_model(folder: RunFolder, model: Any, card: ModelCard) -> None:
    with folder.writing("model.keras") as path:
        model.save(path)
        add_card(path, card)


def _calibrate(model: Any, plan: Plan, card: ModelCard) -> None:
    validation = plan.dataset.validation
    assert validation is not None
    # The samples' hashes are in no order, so the lowest are a fair sample.
    most = _CALIBRATED_SCORES // len(card.classes)
    some = validation.subset(np.sort(np.argsort(validation.keys)[:most]))
    factor = score_factor(class_probabilities(model, card, some.chunks(), len(some)), some.labels)
    scale_scores(all_layers(model), plan.program, factor)


def finish(fitting: TrainingLoop, folder: RunFolder | None, reporter: Reporter) -> Run:
    plan, model, test = fitting.plan, fitting.final_model(), fitting.plan.dataset.test
    card = card_of(plan)
    if plan.settings.calibration == "temperature":
        _calibrate(model, plan, card)
    if folder:
        save_model(folder, model, card)
    if fitting.final_epoch < len(fitting.history):
        reporter.note(f"Keeping the weights of epoch {fitting.final_epoch}, the best on the validation data.")
    answers = split_answers(model, card, test) if test else None
    scores = answers.scores(card.classes, test.groups) if answers and test else None
    metrics = {
        "format": FORMAT,
        "classes": list(card.classes),
        "test_accuracy": scores and scores.accuracy,
        "test_loss": scores and scores.loss,
        "samples": plan.samples,
        "history": fitting.history,
        "kept_epoch": fitting.final_epoch,
        "test": scores and scores.to_json(),
        "data_fingerprint": plan.dataset.fingerprint,
        "versions": record.versions(),
        "notes": list(plan.notes),
    }
    run = Run(metrics, card, plan.spec_text, scores, folder.path if folder else None, lambda: model)
    if folder:
        folder.write_json(METRICS, metrics)
        try:
            from cnnspec.training.reporting import write_report

            with folder.writing("report.html") as path:
                write_report(path, plan, run, answers)
        except Exception as error:  # The model is saved; no fault in a page may cost the run.
            reporter.note(f"The report could not be written: {error}")
        folder.drop_checkpoint()
    return run
