"""Commands while the framework loads. Stand-in packages on the path play a broken or slow one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scale.processes import free_address
from tests.training.running import command, run_command

RUN = Path(__file__).parents[1] / "training/format1/finished"
TRAIN = ("train", "net.cnn", "--data", "digits")


def with_packages(folder, **sources):
    (folder / "net.cnn").write_text("dense classes")
    for name, source in sources.items():
        package = folder / "site" / name.replace("__", "/")
        package.mkdir(parents=True)
        (package / "__init__.py").write_text(source)
    path = os.pathsep.join([str(folder / "site"), str(Path(__file__).parents[2])])
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}}


@pytest.mark.parametrize(
    ("words", "package", "source", "expected"),
    [
        (TRAIN, "tensorflow", "import os; os.row_stack", "TensorFlow cannot be loaded (AttributeError"),
        ((*TRAIN, "--backend", "jax"), "jax", "import no_scipy", "JAX cannot be loaded (ModuleNotFoundError"),
        (("export", RUN, "-o", "a.tflite"), "keras", "1 / 0", "Keras cannot be loaded (ZeroDivision"),
        (("export", "net.cnn", "-o", "a.keras"), "tensorflow", "raise OSError('libx.so')", "libx.so"),
        (("sweep", *TRAIN[1:], "--set", "epochs=1,2"), "keras", "raise ImportError('libx.so')", "libx.so"),
        ((*TRAIN, "--hosts", 2, "--host-index", 0), "jax", "import no_scipy", "'no_scipy'"),
    ],
)
def test_a_framework_that_fails_to_import_gets_a_message(tmp_path, words, package, source, expected):
    address = ("--coordinator", free_address()) if "--hosts" in words else ()
    done = run_command(*words, *address, **with_packages(tmp_path, **{package: source}))
    assert done.returncode == 1 and expected in done.stderr and "pip install" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_reason_for_leaving_the_gpu_is_kept(tmp_path):
    plugin = "def initialize(): raise RuntimeError('cuDNN is too old')"
    script = """from cnnspec.runtime.startup import gpu_fallback_note, quiet_start
with quiet_start(): pass
print(gpu_fallback_note())"""
    options = with_packages(tmp_path, jax_plugins__broken=plugin)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert done.stdout == "JAX could not use the GPU: RuntimeError: cuDNN is too old\n"


@pytest.mark.parametrize("is_command", [True, False])
def test_only_a_command_keeps_the_framework_from_loading_what_it_does_not_use(tmp_path, is_command):
    script = f"""from cnnspec.runtime import process, startup
if {is_command}: process.take_process()
with startup.quiet_start(): import keras
print("loaded")
import pandas"""
    keras = "try: import pandas\nexcept ImportError: pass"
    options = with_packages(tmp_path, keras=keras, pandas="print('pandas')")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert done.stdout.split() == (["loaded", "pandas"] if is_command else ["pandas", "loaded"])


WAIT = "print('waiting', flush=True); time.sleep(30)"
SLOW_IMPORTS = {
    "plain": f"import time; {WAIT}",
    "disguised": f"import time\ntry: {WAIT}\nexcept BaseException: raise ImportError('init failed')",
    "in a finalizer": f"import time\nclass A:\n  def __del__(self): {WAIT}\nA()\ntime.sleep(30)",
}


def stopped(process):
    """Signals the whole group, as `timeout` and schedulers do."""
    while process.stdout.readline() not in ("waiting\n", ""):
        pass
    os.killpg(process.pid, signal.SIGTERM)
    return process.communicate(timeout=20)[1], process.returncode


PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}


@pytest.mark.parametrize("source", SLOW_IMPORTS.values(), ids=SLOW_IMPORTS)
def test_sigterm_while_the_framework_loads(tmp_path, source):
    process = subprocess.Popen(command(*TRAIN), **PIPED, **with_packages(tmp_path, keras=source))
    assert stopped(process) == ("", 143)


def test_sigterm_while_workers_decode():
    script = """import time
from cnnspec.data.parallel import in_parallel
from cnnspec.runtime.process import stop_status, take_process
take_process()
try:
    for number, _ in enumerate(in_parallel(bytes, [1 << 20] * 10**6, forking=True)):
        if number == 5: print("waiting", flush=True)
except KeyboardInterrupt:
    raise SystemExit(stop_status())"""
    assert stopped(subprocess.Popen([sys.executable, "-c", script], **PIPED)) == ("", 143)
