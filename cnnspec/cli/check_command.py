"""`cnnspec check`."""

import argparse
import shutil
import sys
from contextlib import closing
from typing import Any

from cnnspec.cli.spec_arguments import (
    SPEC_HELP,
    STANDARD_INPUT,
    add_spec_options,
    add_value_range,
    open_spec,
    save_spec,
    spec_options,
)
from cnnspec.compiler.check import CheckResult, check_spec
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
    parser.add_argument("specs", nargs="+", metavar="SPEC", help=SPEC_HELP)
    add_spec_options(parser)
    parser.add_argument("--data", metavar="D", help="try the spec against a named data set or a path")
    parser.add_argument(
        "--group", metavar="COLUMN", help="with --data: the column that groups samples, or none"
    )
    add_value_range(parser)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON document; a list for several specs"
    )
    parser.add_argument("--fix", action="store_true", help="apply the fixes that have one right answer")
    parser.add_argument("--no-fold", action="store_true", help="show every layer of a long network")


def run(arguments: argparse.Namespace) -> int:
    options = read_options(**spec_options(arguments))
    if arguments.fix and STANDARD_INPUT in arguments.specs:
        raise UsageError("--fix rewrites a file, so it cannot read standard input")
    reports = []
    for name in arguments.specs:
        try:
            reports.append(_check(name, options, arguments))
        except UsageError:
            raise
        except (CnnspecError, OSError) as error:
            code = "bad-data" if isinstance(error, DataError) else "unreadable"
            fault = Diagnostic(code, str(error), Span(Source("", name), 0, 0))
            reports.append({"ok": False, "file": name, "layers": [], "diagnostics": [fault.to_json()]})
            write(f"error: {error}", sys.stderr)
    if arguments.json:
        import json

        print(json.dumps(reports if len(reports) > 1 else reports[0]))
    return int(not all(report["ok"] for report in reports))


def _check(name: str, options: Options, arguments: argparse.Namespace) -> Report:
    spec, survey, data = open_spec(name), None, None
    if arguments.data is not None:
        from cnnspec.data.info import survey as survey_data

        survey = survey_data(arguments.data)
        if options.classes not in (None, len(survey.classes)):
            raise UsageError(
                f"--classes is {options.classes}, but the data has {len(survey.classes)} classes"
            )
        options = options._replace(input=options.input or survey.shape, classes=len(survey.classes))
    result = _fix(name, spec, options) if arguments.fix else check_spec(spec, options)
    if arguments.input and result.input_shape and result.input_shape != options.input:
        write(
            f"note: the spec's own `input {format_shape(result.input_shape)}` wins over --input", sys.stderr
        )
    if options.classes and result.network and (survey or result.network.classes is None):
        from cnnspec.tasks.classification.head import with_head_check

        # Without data, the network may be meant as no classifier at all.
        result = with_head_check(result, options.classes, "error" if survey else "warning")
    if survey:
        from cnnspec.report.data_summary import data_summary
        from cnnspec.training.progress import reporter_for

        own = result.network.train if result.network else TrainSettings()
        group, value_range = arguments.group or own.group, arguments.value_range or own.value_range
        shape = result.input_shape if result.ok else None
        with closing(reporter_for(sys.stderr)) as aside:
            data = data_summary(survey, shape, own.fit or "stretch", aside.reading, group, value_range)
    if arguments.json:
        return result.to_json() | ({"data": data} if data else {})
    _show(result, data, options, arguments)
    return {"ok": result.ok}


def _fix(name: str, spec: Spec, options: Options) -> CheckResult:
    from cnnspec.compiler.editing import fix

    result, mended = fix(spec, options)
    if mended:
        save_spec(name, result.spec.main.source)
    for diagnostic in mended:
        write(f"fixed {name}:{diagnostic.line}: {diagnostic.fixes[0].title}", sys.stderr)
    return result


def _show(result: CheckResult, data: Report | None, options: Options, arguments: argparse.Namespace) -> None:
    name, paint = result.spec.main.source.name, paint_for(sys.stdout)
    if result.network:
        width = shutil.get_terminal_size().columns
        table = summary_text(result.network, width=width, fold=not arguments.no_fold, paint=paint)
        write(f"{paint('strong', name)}\n{table}", sys.stdout)
    if data:
        from rich.console import Console

        from cnnspec.report.data_summary import data_table

        Console().print("", data_table(data))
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
