"""`%%cnnspec`: a cell that holds a spec, and gives its network or, with `--train`, its run."""

import argparse
import keyword
import os
import shlex
from pathlib import Path
from typing import Any, NoReturn

import cnnspec
from cnnspec.cli.spec_arguments import add_spec_options, spec_options
from cnnspec.cli.train_arguments import add_train_options, train_settings
from cnnspec.compiler.spec import Spec, read_spec
from cnnspec.errors import CnnspecError, UsageError
from cnnspec.language.diagnostics import SpecError
from cnnspec.language.source import Source

_FOR_CHECKING = ("name", "input", "classes", "set")


class CellError(CnnspecError):
    """Fails the cell, so that "Run all" stops there, with the error in the place of a traceback."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error))
        self.error = error

    def _render_traceback_(self) -> list[str]:
        if isinstance(self.error, SpecError):
            return ["\n\n".join(map(str, self.error.diagnostics))]
        return [f"error: {self.error}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; `%%cnnspec?` lists the options")


def register(shell: Any) -> None:
    parser = _parser()

    def cell_magic(line: str, cell: str) -> Any:
        try:
            return _run_cell(_read_line(parser, line), cell, shell.user_ns)
        except (CnnspecError, OSError) as error:
            raise CellError(error) from None

    cell_magic.__doc__ = parser.format_help()
    shell.register_magic_function(cell_magic, "cell", "cnnspec")


def _parser() -> _Parser:
    parser = _Parser("%%cnnspec", description="Checks the cell's spec and shows it.", add_help=False)
    parser.add_argument("name", nargs="?", metavar="NAME", help="a variable to hold the network or the run")
    add_spec_options(parser)
    parser.add_argument("--train", action="store_true", help="train it; the options below need this")
    parser.add_argument("--arrays", metavar="VARIABLE", help="train on this variable's arrays: (x, y)")
    parser.add_argument("--out", metavar="DIR", help="write a run folder")
    parser.add_argument("--resume", action="store_true", help="continue the run in --out")
    add_train_options(parser)
    return parser


def _read_line(parser: _Parser, line: str) -> argparse.Namespace:
    try:
        # On Windows a backslash belongs to a path.
        arguments = parser.parse_args(shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line))
    except ValueError:
        raise UsageError("a quote on the `%%cnnspec` line is never closed") from None
    if arguments.name and (not arguments.name.isidentifier() or keyword.iskeyword(arguments.name)):
        raise UsageError(f"{arguments.name!r} cannot name a variable")
    given = [flag for flag, value in vars(arguments).items() if value and flag not in _FOR_CHECKING]
    if given and not arguments.train:
        raise UsageError(f"--{given[0].replace('_', '-')} is for training: add --train")
    return arguments


def _run_cell(arguments: argparse.Namespace, cell: str, variables: dict[str, Any]) -> Any:
    # The empty line stands for the `%%cnnspec` line, so that line numbers are the cell's.
    spec = read_spec(Source(f"\n{cell}", "<cell>"), Path(), confined=False)
    result: Any
    if arguments.train:
        result = _train(spec, arguments, variables)
    else:
        result = cnnspec.check(spec, **spec_options(arguments)).require()
    if arguments.name:
        variables[arguments.name] = result
    return result


def _train(spec: Spec, arguments: argparse.Namespace, variables: dict[str, Any]) -> "cnnspec.Run":
    options = spec_options(arguments)
    if options.pop("classes") is not None:
        raise UsageError("with --train the classes come from the data: remove --classes")
    if arguments.arrays and arguments.data:
        raise UsageError("give --data or --arrays, not both")
    if arguments.arrays and arguments.arrays not in variables:
        raise UsageError(
            f"there is no variable {arguments.arrays!r}; first run `{arguments.arrays} = (x, y)`"
        )
    return cnnspec.train(
        spec,
        variables[arguments.arrays] if arguments.arrays else arguments.data,
        out=arguments.out,
        resume=arguments.resume,
        progress=True,
        optimize=not arguments.no_optimize,
        backend=arguments.backend,
        **options,
        **train_settings(arguments),
    )
