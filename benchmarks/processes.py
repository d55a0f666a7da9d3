"""Runs a contender as its own process, and measures it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SPECS = HERE.parent / "specs"
CNNSPEC = (sys.executable, "-m", "cnnspec")


class Measured(NamedTuple):
    result: dict
    """The JSON on the last line of its output."""
    started_at: float
    seconds: float
    peak_bytes: int


def measure(*command, folder):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.time()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - started
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Measured(json.loads(output.readlines()[-1]), started, seconds, usage.ru_maxrss * 1024)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def alternating(contenders, rounds):
    """Each contender's run of median length. They take turns, so that a slow spell hits them all."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {
        name: sorted((each[name] for each in runs), key=lambda run: run.seconds)[rounds // 2]
        for name in contenders
    }
