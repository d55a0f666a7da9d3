"""A compiler for convolutional networks. Importing it loads no framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cnnspec.api.check import check, compile, load, parse
from cnnspec.compiler.network import Network
from cnnspec.errors import CnnspecError, DataError, Interrupted, RunError, UsageError
from cnnspec.language.diagnostics import Diagnostic, Mistake, SpecError
from cnnspec.layers.base import Layer, Weight
from cnnspec.layers.call import Call
from cnnspec.layers.registry import register_layer

if TYPE_CHECKING:
    from cnnspec.api.train import train
    from cnnspec.exporting.export import export
    from cnnspec.importing.convert import from_keras
    from cnnspec.importing.weights import copy_weights
    from cnnspec.inference.evaluate import evaluate
    from cnnspec.inference.predict import predict
    from cnnspec.sweeps.api import sweep
    from cnnspec.training.run import Run, open_run

# These need NumPy, which checking does without, so they are imported on first use.
_DEFERRED = {
    "Run": "training.run",
    "copy_weights": "importing.weights",
    "evaluate": "inference.evaluate",
    "export": "exporting.export",
    "from_keras": "importing.convert",
    "open_run": "training.run",
    "predict": "inference.predict",
    "sweep": "sweeps.api",
    "train": "api.train",
}

__all__ = [
    "Call",
    "CnnspecError",
    "DataError",
    "Diagnostic",
    "Interrupted",
    "Layer",
    "Mistake",
    "Network",
    "Run",
    "RunError",
    "SpecError",
    "UsageError",
    "Weight",
    "check",
    "compile",
    "copy_weights",
    "evaluate",
    "export",
    "from_keras",
    "load",
    "open_run",
    "parse",
    "predict",
    "register_layer",
    "sweep",
    "train",
]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext cnnspec` adds the `%%cnnspec` cell."""
    from cnnspec.notebook.magic import register

    register(shell)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _DEFERRED:
            raise AttributeError(f"module 'cnnspec' has no attribute {name!r}")
        from cnnspec.runtime.import_draws import private_draws

        with private_draws():
            return getattr(import_module(f"cnnspec.{_DEFERRED[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
