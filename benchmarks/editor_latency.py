"""How soon `cnnspec lsp` answers an edit to ResNet-50, beside running `cnnspec check` for each edit.

Run: python benchmarks/editor_latency.py
Exits with 1 if the target is missed.
"""

import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tests.editor.client import WHOLE, Editor  # noqa: E402

SPEC = ROOT / "specs" / "resnet50.cnn"
TARGET_MS = 50
EDITS = 100


def milliseconds(action: Callable[[int], object], times: int) -> list[float]:
    spent = []
    for turn in range(times):
        start = time.perf_counter()
        action(turn)
        spent.append(1000 * (time.perf_counter() - start))
    return spent


def main() -> int:
    text, start = SPEC.read_text(encoding="utf-8"), time.perf_counter()
    editor = Editor()
    buffer = editor.open(text.replace("stride=2", "‸stride=2", 1), SPEC.as_uri())
    print(f"start to first diagnostics: {1000 * (time.perf_counter() - start):.0f} ms")
    gc.freeze()  # So that the client's own pauses are not counted.

    def edit(old: str, new: str, errors: int) -> Callable[[int], None]:
        """From sending the text until its diagnostics, hints and colours have all arrived."""

        def action(turn: int) -> None:
            found = buffer.type(text.replace(old, new.format(100 + turn)))
            assert len(found) == errors, found
            assert buffer.ask("inlayHint", range=WHOLE)
            assert buffer.ask("semanticTokens/full").data

        return action

    actions = {
        "edit, valid": edit("stage 128", "stage {}", 0),
        "edit, misspelt word": edit("softmax", "sofmax  # {}", 1),
        "edit, window too large": edit("pool global avg", "pool avg 9  # {}", 1),
        "completion": lambda turn: buffer.at_cursor("completion"),
        "hover": lambda turn: buffer.at_cursor("hover"),
    }
    print(f"{'ms':<24}{'median':>8}{'95%':>8}{'slowest':>9}")
    medians, missed = [], False
    for name, action in actions.items():
        spent = milliseconds(action, EDITS)
        medians.append(statistics.median(spent))
        most = statistics.quantiles(spent, n=20)[-1]
        missed |= most > TARGET_MS
        print(f"{name:<24}{medians[-1]:>8.1f}{most:>8.1f}{max(spent):>9.1f}")
    editor.quit()

    command = [sys.executable, "-m", "cnnspec", "check", "--json", str(SPEC)]
    process = statistics.median(milliseconds(lambda turn: subprocess.check_output(command), 7))
    print(f"`cnnspec check` for each edit: {process:.0f} ms, {process / medians[0]:.1f}x a valid edit's time")
    print(f"target, 95% of answers within {TARGET_MS} ms: {'MISSED' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
