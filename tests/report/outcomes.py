"""Finished runs, made up without training."""

import numpy as np

import cnnspec
from cnnspec.compiler.settings.values import Augment
from cnnspec.report.run_page import FirstLayer, run_page
from cnnspec.tasks.classification.scores import Answers
from cnnspec.tasks.classification.task import Classification
from cnnspec.tasks.run_summary import RunSummary
from tests.data.files import loaded, noise

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "a &amp; b " * 30,
    "\udcff\x1b[31m猫",
]
SOUND = [(0.8, 0.8, 0.5), (0.93, 0.92, 0.3), (0.94, 0.93, 0.3)]


def score(labels, probabilities, classes):
    return Answers.of(labels, [probabilities]).scores(classes)


def summary_of(
    names=("cat", "dog"),
    shape=(8, 8, 3),
    epochs=SOUND,
    spec="conv 4 3 relu; dense classes",
    samples=2000,
    **options,
):
    """An epoch is its accuracy, validation accuracy and validation loss. Every fourth guess is wrong."""
    labels = np.resize(names, max(samples, 20 * len(names)))
    dataset = loaded((noise(0, (len(labels), *shape)), labels), shape, **options)
    history = [
        {"epoch": number, "loss": 1 - accuracy, "accuracy": accuracy, "seconds": 1.0}
        | ({"val_loss": val_loss, "val_accuracy": val_accuracy} if dataset.validation else {})
        for number, (accuracy, val_accuracy, val_loss) in enumerate(epochs, 1)
    ]
    truth, count = dataset.test.targets, len(dataset.classes)
    guesses = (truth + (np.arange(len(truth)) % 4 == 0)) % count
    probabilities = np.eye(count)[guesses] * 0.9 + 0.1 / count
    network = cnnspec.parse(spec, input=shape, classes=count)
    answers = Answers.of(truth, [probabilities])
    settings, augment = network.train, network.augment or Augment()
    scores = answers.scores(dataset.classes)
    return RunSummary(network, dataset, history, len(history), settings, augment, scores), answers


def page_of(**options):
    outcome, _ = summary_of(**options)
    shape = outcome.dataset.shape
    first = FirstLayer("conv", noise(1, (4, *shape)) - 128.0, noise(2, (4, *shape[:-1], 1)) / 1.0)
    return run_page(
        Classification(outcome.dataset.classes), outcome, "# </pre><script>alert(3)</script>", first
    )
