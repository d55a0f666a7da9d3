"""`cnnspec check`."""

import argparse
import shutil
import sys
from contextlib import closing
from typing import Any

from cnnspec.api.check import check_with_data
from cnnspec.cli.spec_arguments import (
    READING_SETTINGS,
    SPEC_HELP,
    STANDARD_INPUT,
    add_setting,
    add_spec_options,
    open_spec,
    save_spec,
    spec_options,
)
from cnnspec.compiler.check import CheckResult, check_spec
from cnnspec.compiler.settings.reading import parse_settings
from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.compiler.spec import Options, Spec, read_options
from cnnspec.drawing.summary import summary_text
from cnnspec.drawing.terminal import paint_for, print_diagnostics, write
from cnnspec.errors import CnnspecError, DataError, UsageError
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.language.source import Source, Span
from cnnspec.shapes import format_shape

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "specs", nargs="*", metavar="SPEC", help=f"{SPEC_HELP}; with none, --data is described"
    )
    add_spec_options(parser)
    parser.add_argument("--data", metavar="D", help="try the spec against a named data set or a path")
    reading = parser.add_argument_group("with --data", "as in `train { }`")
    for name in READING_SETTINGS:
        add_setting(reading, name)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON document; a list for several specs"
    )
    parser.add_argument("--fix", action="store_true", help="apply the fixes that have one right answer")
    parser.add_argument("--no-fold", action="store_true", help="show every layer of a long network")


def run(arguments: argparse.Namespace) -> int:
    options = read_options(**spec_options(arguments))
    if arguments.fix and STANDARD_INPUT in arguments.specs:
        raise UsageError("--fix rewrites a file, so it cannot read standard input")
    if not arguments.specs:
        return _describe_data(options, arguments)
    reports = []
    for name in arguments.specs:
        try:
            reports.append(_check(name, options, arguments))
        except UsageError:
            raise
        except (CnnspecError, OSError) as error:
            code = "bad-data" if isinstance(error, DataError) else "unreadable"
            diagnostic = Diagnostic(code, str(error), Span(Source("", name), 0, 0))
            reports.append({"ok": False, "file": name, "layers": [], "diagnostics": [diagnostic.to_json()]})
            write(f"error: {error}", sys.stderr)
    if arguments.json:
        import json

        print(json.dumps(reports if len(reports) > 1 else reports[0]))
    return int(not all(report["ok"] for report in reports))


def _stated(arguments: argparse.Namespace) -> dict[str, Any]:
    return parse_settings({name: getattr(arguments, name) for name in READING_SETTINGS})


def _describe_data(options: Options, arguments: argparse.Namespace) -> int:
    if arguments.data is None:
        raise UsageError("give a spec to check, or `--data` to describe")
    import json

    from rich.console import Console

    from cnnspec.data.info import survey
    from cnnspec.data.stated import Stated
    from cnnspec.report.data_summary import data_summary, data_table
    from cnnspec.tasks.binding import Binding
    from cnnspec.training.progress import reporter_for

    stated = TrainSettings(**_stated(arguments))
    found = survey(arguments.data, Stated.of(stated))
    with closing(reporter_for(sys.stderr)) as aside:
        summary = data_summary(found, Binding.of(found).task, options.input, stated, aside.reading)
    if arguments.json:
        print(json.dumps({"ok": True, "diagnostics": [], "data": summary}))
    else:
        Console().print(data_table(summary))
    return 0


def _check(name: str, options: Options, arguments: argparse.Namespace) -> Report:
    spec = open_spec(name)

    def mend(spec: Spec, options: Options) -> Spec:
        return _fix(name, spec, options) if arguments.fix else spec

    if arguments.data is not None:
        from cnnspec.training.progress import reporter_for

        with closing(reporter_for(sys.stderr)) as aside:
            result = check_with_data(spec, options, arguments.data, mend, aside.reading, **_stated(arguments))
    else:
        result = check_spec(mend(spec, options), options)
        if (
            options.classes
            and result.network
            and result.network.classes is None
            and result.network.train.task in (None, "classification")
        ):
            from cnnspec.tasks.classification.head import head_errors

            # Without data, the network may be meant as no classifier at all.
            doubts = [d._replace(severity="warning") for d in head_errors(result.network, options.classes)]
            result = result._replace(diagnostics=(*result.diagnostics, *doubts))
    if arguments.input and result.input_shape and result.input_shape != options.input:
        write(
            f"note: the spec's own `input {format_shape(result.input_shape)}` wins over --input", sys.stderr
        )
    if arguments.json:
        return result.to_json()
    _show(result, options, arguments)
    return {"ok": result.ok}


def _fix(name: str, spec: Spec, options: Options) -> Spec:
    from cnnspec.compiler.editing import fix

    result, mended = fix(spec, options)
    if mended:
        save_spec(name, result.spec.main.source)
    for diagnostic in mended:
        write(f"fixed {name}:{diagnostic.line}: {diagnostic.fixes[0].title}", sys.stderr)
    return result.spec


def _show(result: CheckResult, options: Options, arguments: argparse.Namespace) -> None:
    name, paint = result.spec.main.source.name, paint_for(sys.stdout)
    if result.network:
        width = shutil.get_terminal_size().columns
        table = summary_text(result.network, width=width, fold=not arguments.no_fold, paint=paint)
        write(f"{paint('strong', name)}\n{table}", sys.stdout)
    if result.data:
        from rich.console import Console

        from cnnspec.report.data_summary import data_table

        Console().print("", data_table(result.data))
    if result.network and (result.diagnostics or len(arguments.specs) > 1):
        print()
    sys.stdout.flush()
    print_diagnostics(result.diagnostics, sys.stderr)
    if errors := [found for found in result.diagnostics if found.severity == "error"]:
        from cnnspec.compiler.editing import fix

        fixable = len(fix(result.spec, options)[1]) if any(f.certain for e in errors for f in e.fixes) else 0
        offer = (
            f"; `cnnspec check --fix` mends {min(fixable, len(errors))}"
            if fixable and not arguments.fix
            else ""
        )
        write(f"{name}: {len(errors)} error{'s' * (len(errors) > 1)}{offer}", sys.stderr)
