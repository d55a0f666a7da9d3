"""How near `train --time` ends to its time, as a whole process from empty caches: `DATA=SECONDS…`."""

import os
import re
import sys
import tempfile
from pathlib import Path

from processes import CNNSPEC, measure, print_heading, print_row

print_heading("data", "asked, s", "took, s", "ratio", "chosen", "test accuracy")
for data, seconds in (argument.rsplit("=", 1) for argument in sys.argv[1:]):
    with tempfile.TemporaryDirectory() as work:
        os.environ["CNNSPEC_CACHE"] = f"{work}/cache"
        place = Path(data).resolve() if Path(data).exists() else data
        run = measure(
            *CNNSPEC, "train", "--data", place, "--time", f"{seconds}s", "--out", "run", "--json", folder=work
        )
        spec = Path(work, "run/spec.cnn").read_text()
        words = (
            r"^input \w+|^backbone \w+|^augment { flip" if "\nbackbone" in spec else r"^conv \d+|epochs \d+"
        )
        chosen = ", ".join(re.findall(words, spec, re.MULTILINE)).replace("augment { ", "")
        times = seconds, f"{run.seconds:.0f}", f"{run.seconds / float(seconds):.2f}"
        print_row(Path(data).name, *times, chosen, f"{run.result['test_accuracy']:.1%}")
