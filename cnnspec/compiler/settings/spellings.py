"""Settings as Keras and PyTorch have them, inside `train { }` and `augment { }` or loose in a spec."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cnnspec.compiler.binding import without_commas
from cnnspec.compiler.expressions.scope import Scope
from cnnspec.compiler.settings.forms import AUGMENT_FORMS, TRAIN_FORMS
from cnnspec.compiler.settings.values import Choice
from cnnspec.compiler.spellings.options import respelt_arguments
from cnnspec.compiler.spellings.words import keyed, literal, made, written
from cnnspec.language.source import Span
from cnnspec.language.syntax import Argument, Constant, Group, Name, Option, Statement, Stray
from cnnspec.layers.parameters import Signature

OTHER_FLAGS = {
    "batch_size": "batch",
    "num_epochs": "epochs",
    "dataset": "data",
    "validation_split": "validation",
    "early_stopping": "early_stop",
    "learning_rate": "lr",
}
# In lower case, and without module or underscores.
_OTHER_NAMES = {
    "batch": "batchsize bs",
    "epochs": "numepochs nepochs maxepochs",
    "data": "dataset",
    "validation": "validationsplit valsplit",
    "early_stop": "earlystopping",
    "schedule": "scheduler lrscheduler lrschedule",
    "optimizer": "optimiser optim",
    "lr": "learningrate",
    "loss": "criterion lossfn",
    "metrics": "metric",
    "weight_decay": "wd",
    "momentum": "",
    "seed": "",
    "label_smoothing": "",
    "class_weight": "",
}
_TRAIN = {each.replace("_", ""): own for own, names in _OTHER_NAMES.items() for each in (own, *names.split())}
_AUGMENT = {
    **dict.fromkeys(("hflip", "horizontalflip", "randomhorizontalflip"), "flip"),
    **dict.fromkeys(("vflip", "verticalflip", "randomverticalflip"), "flip vertical"),
    "randomflip": "flip both",
    "randomrotation": "rotate",
    "rotationrange": "rotate",
    "randomzoom": "zoom",
    "zoomrange": "zoom",
    "randomcontrast": "contrast",
    "randombrightness": "brightness",
}
_SCHEDULES = {
    "steplr": "step",
    "exponentiallr": "exponential",
    "cosineannealinglr": "cosine",
    "cosineannealing": "cosine",
    "cosinedecay": "cosine",
    "reducelronplateau": "plateau",
}
_OF_OPTIMIZER = ("lr", "momentum", "weight_decay")
_USUAL = re.compile(r"(?i)\W*(\w+\.)*(\w*cross_?entropy\w*|(nll|bce|ce)\w*|acc|accuracy)(\(.*\))?\W*")


class Settings(NamedTuple):
    statements: list[Statement]
    texts: dict[Span, str]
    """By its header, the canonical form of each statement that has another."""
    ignored: list[tuple[Statement, bool]]
    """A loss or metrics, and whether they are those that classes get anyway."""


def _bare(word: str) -> str:
    return re.sub(r".*\.|_|:$", "", word.lower())


def loose_settings(statement: Statement) -> tuple[str, list[Statement]] | None:
    """The block that a statement at the top level belongs in, and the settings that it gives."""
    word = _bare(statement.keyword)
    if statement.body is not None:
        return None
    if word in ("callback", "callbacks", *_SCHEDULES):
        calls = (
            [Group(statement.head, statement.arguments, statement.header)]
            if word in _SCHEDULES
            else statement.arguments
        )
        return ("train", own) if (own := _callbacks(calls)) else None
    if word in _TRAIN or word in _AUGMENT:
        return ("train" if word in _TRAIN else "augment"), [statement]
    if word not in ("train", "fit", "compile", "augment"):
        return None
    block, settings = "augment" if word == "augment" else "train", list[Statement]()
    known = {*_AUGMENT, *AUGMENT_FORMS} if block == "augment" else {*_TRAIN, *map(_bare, TRAIN_FORMS)}
    for argument in without_commas(statement.arguments):
        name = argument.key if isinstance(argument, Option) else argument
        if isinstance(name, Stray) and name.text.startswith("--"):  # As on the command line.
            name = argument = Name(name.text[2:].replace("-", "_"), name.span)
        if (
            isinstance(argument, Option)
            and argument.key.text == "callbacks"
            and (own := _callbacks([argument.value]))
        ):
            settings += own
            continue
        takes_options = settings and _TRAIN.get(_bare(settings[-1].keyword)) in (
            "optimizer",
            "schedule",
            "early_stop",
        )
        if isinstance(name, Name) and (
            _bare(name.text) in known or (name is not argument and not takes_options)
        ):
            values = (argument.value,) if isinstance(argument, Option) else ()
            settings.append(Statement(name, values, argument.span, argument.span, form="call"))
        elif settings:
            last, span = settings.pop(), argument.span
            settings.append(last._replace(arguments=(*last.arguments, argument), header=last.header.to(span)))
        else:
            return None
    return (block, settings) if settings or statement.keyword.endswith(":") else None


def _callbacks(calls: Sequence[Argument]) -> list[Statement]:
    """Empty unless each is an early stop or a schedule."""
    found = []
    for call in without_commas(calls):
        if not isinstance(call, Group):
            return []
        word = _bare(call.callee.text) if call.callee else ""
        if word in _SCHEDULES or word == "earlystopping":
            head, arguments = ("schedule", (call,)) if word in _SCHEDULES else ("early_stop", call.items)
            found.append(Statement(Name(head, call.span), arguments, call.span, call.span, form="call"))
        elif word or not (own := _callbacks(call.items)):
            return []
        else:
            found += own
    return found


def respelt_settings(block: str, statements: Sequence[Statement], scope: Scope) -> Settings:
    found = Settings([], {}, [])
    for statement in statements:
        if not statement.head:
            continue
        word, arguments = _bare(statement.keyword), without_commas(statement.arguments)
        name = statement.keyword.removesuffix(":")
        if block == "train":
            name = _TRAIN.get(word, name)
        elif word in _AUGMENT:
            name, arguments = _augmentation(word, arguments, statement.header)
        if block == "train" and name in ("loss", "metrics"):
            text = arguments[0].span.to(arguments[-1].span).text if arguments else ""
            found.ignored.append((statement, is_usual := bool(_USUAL.fullmatch(text))))
            found.texts[statement.header] = "" if is_usual else f"{name} {text}"
            continue
        arguments = _arguments(name, arguments, scope) if block == "train" else arguments
        if (name, arguments) != (
            statement.keyword,
            without_commas(statement.arguments),
        ) or statement.form != "plain":
            statement = statement._replace(
                head=statement.head._replace(text=name), arguments=tuple(arguments)
            )
            found.texts[statement.header] = written(name, arguments, Signature(), scope)
        found.statements.append(statement)
    if block == "train":
        _fold_into_optimizer(found, scope)
    return found


def _augmentation(word: str, arguments: list[Argument], span: Span) -> tuple[str, list[Argument]]:
    name, *default = _AUGMENT[word].split()
    values = [each.value if isinstance(each, Option) else each for each in arguments]
    given = literal(values[0]) if len(values) == 1 else None
    if name == "flip" and (not values or given in ("true", 0.5, "horizontal_and_vertical")):
        return name, made(" ".join(default), span)
    if word == "randomrotation" and isinstance(given, float) and given < 1:  # Keras's factor is in turns.
        return name, [Constant(round(360 * given, 9), values[0].span)]
    return name, values


def _arguments(name: str, arguments: list[Argument], scope: Scope) -> list[Argument]:
    form = TRAIN_FORMS.get(name)
    if name == "early_stop":
        idle = ("restore_best_weights", "true")
        return [
            a for a in arguments if not (isinstance(a, Option) and (a.key.text, literal(a.value)) == idle)
        ]
    if not (form and form.choices and arguments):
        return arguments
    chosen, *given = arguments
    if isinstance(chosen, Group) and chosen.callee:
        given, chosen = [*chosen.items, *given], chosen.callee
    word = _bare(str(literal(chosen)))
    if word in ("onecycle", "onecyclelr") and not scope.find(chosen.span.text):
        has_own = any(isinstance(each, Option) and each.key.text in ("warmup", "pct_start") for each in given)
        word, given = "cosine", [*given, *made("" if has_own else "warmup=0.3", chosen.span)]
    if (word := _SCHEDULES.get(word, word)) not in form.choices or scope.find(chosen.span.text):
        return arguments
    chosen = chosen if literal(chosen) == word else Constant(word, chosen.span)
    options = [option for each in given for option in _options(name, each)]
    respelt = respelt_arguments(options, form.choices[word], scope)
    options = options if respelt is None else respelt
    if name == "optimizer" and options and type(literal(options[0])) is float:  # `Adam(0.001)`
        options[0] = keyed("lr", options[0])
    return [chosen, *options]


def _options(name: str, argument: Argument) -> Iterator[Argument]:
    match argument:
        case Option(Name("betas"), Group(None, (first, second))):
            yield from (keyed("beta_1", first), keyed("beta_2", second))
        case Group(Name(callee), ()) if callee.endswith(".parameters"):
            pass
        case Name("optimizer") if name == "schedule":
            pass
        case _:
            yield argument


def _fold_into_optimizer(found: Settings, scope: Scope) -> None:
    """A rate by itself is Adam's, as in every tutorial; the recipe's optimizer has rates of another size."""
    own = [each for each in found.statements if each.keyword in _OF_OPTIMIZER and len(each.arguments) == 1]
    optimizer = next((each for each in found.statements if each.keyword == "optimizer"), None)
    if not optimizer and [each.keyword for each in own] == ["lr"]:
        assert own[0].head
        adam = tuple(made("adam", own[0].header))
        optimizer = own[0]._replace(head=own[0].head._replace(text="optimizer"), arguments=adam)
    if not (own and optimizer and optimizer.arguments):
        return
    arguments = (*optimizer.arguments, *(keyed(each.keyword, each.arguments[0]) for each in own))
    found.statements[:] = [each for each in found.statements if each not in own and each is not optimizer]
    found.statements.append(optimizer._replace(arguments=arguments))
    found.texts.update({each.header: "" for each in own})
    found.texts[optimizer.header] = written("optimizer", arguments, Signature(), scope)


def takes_rate(optimizer: Choice) -> bool:
    return optimizer.name != "ridge"


def with_rate(optimizer: Choice | None, rate: float) -> Choice:
    """For the flag `--lr`, as for the line."""
    optimizer = optimizer or Choice("adam", {})
    return Choice(optimizer.name, {**optimizer.options, "lr": rate})
