"""What is worth saying of a file that may be only a part of a spec."""

from cnnspec.compiler.check import CheckResult
from cnnspec.language.diagnostics import Diagnostic


def findings(result: CheckResult) -> list[Diagnostic]:
    """A file that is still empty, or only defines blocks for others to `use`, is no mistake."""
    return [found for found in result.diagnostics if found.code != "no-layers"]
