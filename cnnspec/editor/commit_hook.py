"""The pre-commit hook `cnnspec-check`: what an editor would mark in each file, without `check`'s tables."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cnnspec.compiler.check import check
from cnnspec.drawing.terminal import print_diagnostics, write
from cnnspec.editor.findings import findings
from cnnspec.errors import CnnspecError


def main(names: Sequence[str]) -> int:
    failed = False
    for name in names:
        try:
            found = findings(check(Path(name)))
        except CnnspecError as error:
            write(f"error: {error}", sys.stdout)
            failed = True
        else:
            print_diagnostics(found, sys.stdout)
            failed |= any(diagnostic.severity == "error" for diagnostic in found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
