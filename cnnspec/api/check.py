"""`cnnspec.check`, `parse`, `load` and `compile`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnnspec.compiler.check import CheckResult, SpecLike, as_spec, check_spec, own_settings
from cnnspec.compiler.network import Network
from cnnspec.compiler.settings.reading import parse_settings
from cnnspec.compiler.spec import Options, ShapeLike, Spec, StrPath, names_a_file, read_options
from cnnspec.errors import UsageError


def check(
    source: SpecLike,
    *,
    data: Any = None,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
    folder: StrPath | None = None,
    name: str = "<spec>",
    **settings: Any,
) -> CheckResult:
    """Checks a spec, and gives its diagnostics without raising for them. No framework is loaded.

    Args:
        source: Spec text, or the `Path` of a spec file.
        data: A named set, a path or arrays. It gives the input and the classes, the network must suit it,
            and the result's `data` describes it.
        input: The shape, such as `"28x28x1"`, for a spec with no `input` line.
        classes: What `classes` stands for.
        set: New values for `let` constants.
        folder: For text, the one folder that `use` may read.
        name: What diagnostics call the text.
        **settings: How the data is read, such as `task`, `target`, `ignore` and `group`.

    >>> cnnspec.check("conv 32 3x3 rleu").diagnostics[0].help
    'did you mean `relu`?'
    >>> cnnspec.check("dense 3", data="digits").diagnostics[0].message
    'the network has 3 outputs, but the data has 10 classes'
    """
    if isinstance(source, str) and names_a_file(source) and name == "<spec>":
        # Text never opens a file, since a host program may pass its users' text.
        raise UsageError(
            f"{source!r} is a file's name, not a spec; pass `Path({source!r})`, or use `cnnspec.load`"
        )
    spec, options = as_spec(source, folder, name), read_options(input, classes, set)
    if isinstance(source, Network):
        options = Options(
            options.input or source.options.input,
            options.classes or source.options.classes,
            {**source.options.set, **options.set},
        )
    stated = parse_settings(settings)
    return check_spec(spec, options) if data is None else check_with_data(spec, options, data, **stated)


def check_with_data(
    spec: Spec,
    options: Options,
    data: Any,
    mend: Callable[[Spec, Options], Spec] = lambda spec, _: spec,
    progress: Callable[[str, int, int], None] | None = None,
    **overrides: Any,
) -> CheckResult:
    """`mend` may rewrite the spec once the data's shape is known. `overrides` are settings that win."""
    from cnnspec.data.stated import Stated
    from cnnspec.report.data_summary import data_summary
    from cnnspec.tasks.binding import Binding, survey_for_spec

    settings = replace(own_settings(spec, options), **overrides)
    found = survey_for_spec(data, Stated.of(settings), spec, options)
    binding = Binding.of(found, spec, options)
    result = binding.check(mend(spec, binding.options(options, spec)), options)
    task = binding.task.for_network(result.network) if result.network else binding.task
    shape = result.input_shape if result.ok else None
    return result._replace(data=data_summary(found, task, shape, settings, progress))


def parse(
    text: str,
    *,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
    folder: StrPath | None = None,
    name: str = "<spec>",
) -> Network:
    """Checks spec text, and raises SpecError if it has any error.

    Args:
        text: The spec.
        input: The shape, such as `"28x28x1"`, for a spec with no `input` line.
        classes: What `classes` stands for.
        set: New values for `let` constants.
        folder: The one folder that `use` may read.
        name: What diagnostics call the text.

    >>> cnnspec.parse("conv 32 3x3 relu; pool max 2; dense 10 softmax").total_params
    72906
    """
    return check(text, input=input, classes=classes, set=set, folder=folder, name=name).require()


def load(
    path: StrPath,
    *,
    input: ShapeLike | None = None,
    classes: int | None = None,
    set: Mapping[str, object] | None = None,
) -> Network:
    """Checks a spec file, and raises SpecError if it has any error.

    Args:
        path: The file.
        input: The shape, such as `"28x28x1"`, for a spec with no `input` line.
        classes: What `classes` stands for.
        set: New values for `let` constants.

    >>> from pathlib import Path
    >>> _ = Path("net.cnn").write_text("let width = 8; conv width 3x3")
    >>> cnnspec.load("net.cnn", input="8x8x1", set={"width": 16}).output_shape
    (6, 6, 16)
    """
    return check(Path(path), input=input, classes=classes, set=set).require()


def compile(spec: Network | str) -> Any:
    """The bare network as a `keras.Model`, with no input scaling. Only a backbone has trained weights.

    Args:
        spec: A checked network, or spec text.

    >>> cnnspec.compile("input 8x8x1; conv 4 3x3; dense 10").output_shape
    (None, 10)
    """
    from cnnspec.artifacts.pretrained import pretrained_weights
    from cnnspec.compiler.lower import lower

    program = lower(network := spec if isinstance(spec, Network) else parse(spec))
    weights, _ = pretrained_weights(network)
    from cnnspec.runtime.build import assign, build_model
    from cnnspec.runtime.framework import freshly_seeded

    with freshly_seeded():
        assign(model := build_model(program), program, weights)
    return model
