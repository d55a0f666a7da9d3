"""`report.html`: one offline page about a finished run."""

import re
from html import escape
from pathlib import PurePath

import numpy as np

from cnnspec.data.samples import ImageFiles
from cnnspec.data.splits.split import Split
from cnnspec.drawing.charts import Curve, line_chart
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.drawing.html import page, remark, section, side_by_side, table, text, with_bar
from cnnspec.drawing.summary import summary_rows
from cnnspec.report.pictures import FirstLayer, filter_picture, gallery, map_picture, sample_picture
from cnnspec.shapes import format_shape
from cnnspec.tasks.classification.advice import advice
from cnnspec.tasks.classification.confusion import class_scores_table, confusion_matrix, confusion_table
from cnnspec.tasks.classification.scores import Answers, Scores
from cnnspec.tasks.classification.verdict import findings
from cnnspec.tasks.run_summary import RunSummary
from cnnspec.text import counted

_PICTURES = 22
_MOST_SAMPLES = 110
_FILTERS = 32
_MOST_CLASS_ROWS = 1000


def run_page(run: RunSummary, spec: str, answers: Answers | None, first: FirstLayer | None) -> str:
    """`answers` are the test split's, and `first` is the first layer on training sample 0."""
    dataset, scores = run.dataset, run.scores
    sections = [_verdict(run), _training(run)]
    if scores and dataset.test and answers:
        sections += [_classes(scores), _predictions(run, dataset.test, answers)]
    sections += [_network(run), _first_layer(run, first) if first else "", _data(run)]
    body = "".join([*sections, section("Spec", remark("It repeats this run."), f"<pre>{escape(spec)}</pre>")])
    links = (
        f'<a href="#{a}">{name}</a>' for a, name in re.findall(r'<section id="(.*?)"><h2>(.*?)</h2>', body)
    )
    name = PurePath(run.network.name).stem
    title = (
        f"{'A network' if name.startswith('<') else name} on {PurePath(dataset.name).name or dataset.name}"
    )
    return page(title, f"<h1>{text(title)}</h1><nav>{''.join(links)}</nav>{body}")


def _verdict(run: RunSummary) -> str:
    seconds = sum(row["seconds"] for row in run.history)
    figures = [
        (f"{run.network.total_params:,}", "parameters"),
        (
            f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min",
            f"for {counted(len(run.history), 'epoch')}",
        ),
    ]
    if scores := run.scores:
        figures[:0] = [
            (f"{scores.accuracy:.1%}", "test accuracy"),
            *([] if scores.confidence is None else [(f"{scores.confidence:.1%}", "mean confidence")]),
            (f"{scores.baseline:.1%}", "majority baseline"),
        ]
    return section(
        "Verdict",
        f'<div class="figures">{"".join(f"<div><b>{v}</b>{name}</div>" for v, name in figures)}</div>',
        side_by_side(
            "".join(f"<p>{sentence}</p>" for sentence in findings(run)),
            f"<b>What to change</b><ul>{''.join(f'<li>{each.text}</li>' for each in advice(run))}</ul>",
        ),
    )


def _training(run: RunSummary) -> str:
    history = run.history
    prefixes = {"training": "", "validation": "val_"} if "val_loss" in history[0] else {"training": ""}
    kept = run.kept_epoch if run.kept_epoch < len(history) else None
    charts = (
        line_chart(
            f"{key.capitalize()} by epoch",
            [
                Curve(name, [(row["epoch"], row[prefix + key]) for row in history])
                for name, prefix in prefixes.items()
            ],
            percent=key == "accuracy",
            marked=kept,
        )
        for key in ("loss", "accuracy")
    )
    forms = {
        "epoch": "g",
        "loss": ".4f",
        "accuracy": ".2%",
        "val_loss": ".4f",
        "val_accuracy": ".2%",
        "seconds": ".1f",
    }
    keys = [key for key in forms if key in history[0]]
    rows = ([format(row[key], forms[key]) for key in keys] for row in history)
    return section(
        "Training",
        side_by_side(*charts),
        remark(
            "Training figures are averages over each epoch, with any dropout and augmentation on. "
            f"The saved model is that of epoch {run.kept_epoch}."
            + " Losses are from before its confidence was calibrated."
            * run.is_calibrated
        ),
        table([key.replace("_", ". ").capitalize() for key in keys], rows, marked=run.kept_epoch - 1),
    )


def _classes(scores: Scores) -> str:
    by_class = "<h3>By class, weakest first</h3>" + class_scores_table(scores, _MOST_CLASS_ROWS)
    matrix = (
        "<h3>Confusion matrix</h3>"
        + remark("A row is a true class and a column a predicted one. Blue is right, and red wrong.")
        + confusion_matrix(scores)
    )
    confusions = "<h3>Commonest confusions</h3>" + confusion_table(
        scores, 5 if len(scores.per_class) <= 12 else 15
    )
    if len(scores.per_class) <= 12:
        return section("Classes", side_by_side(matrix, by_class + confusions))
    return section("Classes", matrix, side_by_side(by_class, confusions))


def _picture(run: RunSummary, split: Split, index: int) -> str:
    encoding = run.dataset.encoding
    return sample_picture(
        split.take([index])[0].reshape(encoding.picture_shape), encoding.peak, split.name(index)
    )


def _predictions(run: RunSummary, test: Split, answers: Answers) -> str:
    classes, guesses, confidence = run.dataset.classes, answers.guesses, answers.confidences

    def figure(index: int) -> tuple[str, str]:
        true, guess = text(classes[test.labels[index]]), text(classes[guesses[index]])
        style, sign = ("right", "✓") if guesses[index] == test.labels[index] else ("wrong", "✗")
        caption = (
            f'<span title="{true}">{true}</span><span class="{style}" title="{guess}">{sign} {guess}</span>'
            f'<span class="file">{confidence[index]:.0%} sure</span>'
        )
        if isinstance(test.samples, ImageFiles):
            path = PurePath(test.name(index))
            caption += f'<span class="file" title="{text(path)}">{text(path.name)}</span>'
        return _picture(run, test, index), caption

    wrong = np.flatnonzero(guesses != test.labels)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:_PICTURES]].tolist()
    return section(
        "Predictions",
        "<h3>Most confident mistakes</h3>",
        remark(
            "The true label, then the predicted one. Wrong labels in the data show up here."
            if worst
            else "None."
        ),
        gallery(map(figure, worst)),
        "<h3>True against predicted, on random test samples</h3>",
        gallery(map(figure, np.random.default_rng(0).permutation(len(test))[:_PICTURES].tolist())),
    )


def _network(run: RunSummary) -> str:
    network = run.network
    rows = [["input", format_shape(network.input_shape), "", ""]]
    for label, nodes in summary_rows(network.layers):
        costs = (
            (sum(n.params for n in nodes), network.total_params),
            (sum(n.macs for n in nodes), network.macs),
        )
        counts = (with_bar(f"{cost:,}", cost / total) if cost else "" for cost, total in costs)
        rows.append([text(label), format_shape(nodes[-1].output_shape), *counts])
    totals = remark(
        f"{network.total_params:,} parameters ({network.trainable_params:,} trainable), and {network.macs:,} "
        "multiply-adds a sample. A box gives a layer's output and parameters; a dashed one was inserted."
    )
    summary = table(("Layer", "Output", "Parameters", "Multiply-adds"), rows)
    diagram = f'<div class="scroll">{diagram_svg(network)}</div>'
    return section("Network", totals, f'<div class="beside">{diagram}<div>{summary}</div></div>')


def _first_layer(run: RunSummary, first: FirstLayer) -> str:
    filters, picture_shape = first.filters[:_FILTERS], run.dataset.encoding.picture_shape
    if filters.shape[1:] == (np.prod(picture_shape),):
        filters = filters.reshape(-1, *picture_shape)
    tiles = "".join(filter_picture(each, f"filter {number}") for number, each in enumerate(filters))
    maps = [map_picture(each, f"map {number}") for number, each in enumerate(first.maps[:_FILTERS])]
    if first.maps.ndim == 2:
        maps = [map_picture(first.maps, "every unit's output")]
    sample = _picture(run, run.dataset.train, 0)
    share = "The" if len(filters) == len(first.filters) else f"{len(filters)} of the"
    slices = " A volume is shown by its middle slice." * (len(picture_shape) == 4)
    return section(
        "First layer",
        remark(f"{share} {len(first.filters):,} filters of {first.name}, each on its own scale.{slices}"),
        side_by_side(
            f'<h3>Filters</h3><div class="tiles">{tiles}</div>',
            f'<h3>A sample and its feature maps</h3><div class="tiles">{sample}{"".join(maps)}</div>',
        ),
    )


def _data(run: RunSummary) -> str:
    dataset = run.dataset
    splits = {"training": dataset.train, "validation": dataset.validation, "test": dataset.test}
    counts = ", ".join(f"{len(split):,} {name}" for name, split in splits.items() if split)
    order = np.random.default_rng(0).permutation(len(dataset.train))
    each = max(1, 3 * _PICTURES // 2 // len(dataset.classes))
    chosen = [
        (name, index)
        for number, name in enumerate(dataset.classes[:_MOST_SAMPLES])
        for index in order[dataset.train.labels[order] == number][:each].tolist()
    ]
    return section(
        "Data",
        remark(
            f"{len(dataset.classes):,} classes; {counts} samples. Here are some as the network gets them."
        ),
        *map(remark, dataset.notes),
        gallery(
            (_picture(run, dataset.train, i), f'<span title="{text(n)}">{text(n)}</span>') for n, i in chosen
        ),
    )
