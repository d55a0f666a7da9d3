"""The pre-commit hook `cnnspec-check`: what an editor would mark in each file, without `check`'s tables."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cnnspec.compiler.check import CheckResult, check
from cnnspec.drawing.terminal import print_diagnostics, write
from cnnspec.errors import CnnspecError
from cnnspec.language.diagnostics import Diagnostic


def file_diagnostics(result: CheckResult) -> list[Diagnostic]:
    """The diagnostics of one file. Having no layers is no error, since it may hold blocks for others."""
    return [diagnostic for diagnostic in result.diagnostics if diagnostic.code != "no-layers"]


def main(names: Sequence[str]) -> int:
    failed = False
    for name in names:
        try:
            found = file_diagnostics(check(Path(name)))
        except CnnspecError as error:
            write(f"error: {error}", sys.stdout)
            failed = True
        else:
            print_diagnostics(found, sys.stdout)
            failed |= any(diagnostic.severity == "error" for diagnostic in found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
