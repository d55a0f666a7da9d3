"""What has to be settled before the framework loads: its backend, its settings, its noise and its faults."""

import gc
import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from cnnspec.errors import FrameworkError, MissingExtraError, UsageError
from cnnspec.runtime.import_draws import private_draws
from cnnspec.runtime.private import JAX_PLUGIN_LOGGER
from cnnspec.runtime.process import owns_process, raise_if_stopped

_SETTINGS = {
    # Off by default on many processors where it is much faster.
    "TF_ENABLE_ONEDNN_OPTS": "1",
    # Lets the training loop have threads of its own, so that a host's TensorFlow keeps its own.
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "true",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
# Keras and TensorFlow import these wherever they are installed, for features that no command uses.
_UNUSED = ("pandas", "sklearn", "matplotlib", "IPython", "cv2", "scipy.signal")
_PACKAGES = {"tensorflow": "TensorFlow", "keras": "Keras", "jax": "JAX", "jaxlib": "JAX"}

_starting = threading.RLock()
_requested_backend: str | None = None
_failure: FrameworkError | None = None
_jax_complaints: list[str] = []


def request_backend(name: str) -> None:
    """Keras has one backend a process, so this can only confirm the choice once it is loaded."""
    global _requested_backend
    if name not in ("tensorflow", "jax"):
        raise UsageError(f"the backend is `tensorflow` or `jax`, not `{name}`")
    if name == "jax" and find_spec(name) is None:
        raise MissingExtraError("the JAX backend", "jax")
    with _starting:
        if "keras" in sys.modules:
            import keras  # This waits if another thread is still importing it.

            if (loaded := keras.backend.backend()) != name:
                raise UsageError(
                    f"Keras is already loaded on {loaded}; set KERAS_BACKEND={name} before it loads"
                )
        _requested_backend = name


def gpu_fallback_note() -> str | None:
    """Once the framework is loaded: why JAX could not use a GPU, if it gave a reason."""
    return f"JAX could not use the GPU: {_jax_complaints[0]}" if _jax_complaints else None


def _in_one_line(error: BaseException) -> str:
    """The first error of a chain says what broke; those after it only say that something did."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


@contextmanager
def noting_gpu_faults() -> Iterator[None]:
    """JAX only logs why a device plug-in failed, and then goes on with the CPU."""

    def note(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or not re.search("plugin|CUDA", record.getMessage()):
            return True
        error = record.exc_info and record.exc_info[1]
        _jax_complaints.append(_in_one_line(error) if error else record.getMessage())
        return False

    logger = logging.getLogger(JAX_PLUGIN_LOGGER)
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)


def _jax_sees_a_gpu() -> bool:
    # Without a device plugin there is no GPU to see, and no need to spend a second importing JAX.
    if find_spec("jax") is None or find_spec("jax_plugins") is None:
        return False
    try:
        import jax

        return bool(jax.default_backend() == "gpu")
    except Exception as error:  # Nobody asked for JAX, and TensorFlow may work.
        _jax_complaints.append(_in_one_line(error))
        return False


def expects_gpu() -> bool:
    """Whether training will be on JAX's GPU, as far as can be told without loading Keras."""
    with silenced_stderr(), private_draws(), noting_gpu_faults():
        return (_requested_backend or os.environ.get("KERAS_BACKEND", "jax")) == "jax" and _jax_sees_a_gpu()


def _explained(error: Exception) -> FrameworkError:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, ImportError):
        modules.append(error.name or "")
    roots = [module.partition(".")[0] for module in modules]
    package = next((_PACKAGES[root] for root in reversed(roots) if root in _PACKAGES), "Keras")
    target = "'.[jax]'" if package == "JAX" else "."
    return FrameworkError(
        f"{package} cannot be loaded ({_in_one_line(error)}). For versions that work together, run "
        f"`pip install {target}` in cnnspec's folder, in a new virtual environment"
    )


@contextmanager
def explaining_failure() -> Iterator[None]:
    """For imports of a framework, which can fail with any kind of error."""
    global _failure
    if _failure:
        # A second import would fail on what the first left half done, and hide the cause.
        raise _failure
    try:
        yield
    except Exception as error:
        # Extension modules turn Ctrl-C into an ImportError, and optional imports swallow that.
        raise_if_stopped()
        _failure = _explained(error)
        raise _failure from error
    raise_if_stopped()


def is_alone() -> bool:
    """Whether the streams can be redirected with no loss to a host program."""
    return owns_process() or threading.active_count() == 1


@contextmanager
def silenced_stderr() -> Iterator[None]:
    """The frameworks' C++ code writes its first lines before it reads any log level.

    Where other threads of a host may be writing, those lines are let through.
    """
    # A notebook's threads print through the kernel, not through the descriptor.
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    if sys.stderr is None or not (is_alone() or in_notebook):
        yield
        return
    with _starting, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        sys.stderr.flush()
        kept = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


@contextmanager
def environment(settings: dict[str, str]) -> Iterator[None]:
    """Sets these variables and puts them back, touching no others."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _hiding_unused() -> Iterator[None]:
    """Saves seconds. Only in a command's own process, since a host program may want those features."""
    hidden = [name for name in _UNUSED if name not in sys.modules and owns_process()]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _backend() -> dict[str, str]:
    if _requested_backend:
        return {"KERAS_BACKEND": _requested_backend}
    is_open = "keras" not in sys.modules and "KERAS_BACKEND" not in os.environ
    return {"KERAS_BACKEND": "jax"} if is_open and _jax_sees_a_gpu() else {}


@contextmanager
def quiet_start() -> Iterator[None]:
    """Apply our settings while the framework loads, then take them back."""
    with _starting, explaining_failure(), silenced_stderr(), private_draws(), noting_gpu_faults():
        settings = {name: value for name, value in _SETTINGS.items() if name not in os.environ}
        collecting = gc.isenabled()
        # The import makes a million objects that all stay; collecting among them only costs time.
        gc.disable()
        try:
            with environment(settings), environment(_backend()), _hiding_unused():
                yield
        finally:
            if collecting:
                gc.enable()
