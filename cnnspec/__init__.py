"""A compiler for convolutional networks. Importing it loads no framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cnnspec.arguments import explaining_arguments
from cnnspec.errors import CnnspecError, DataError, Interrupted, RunError, UsageError

if TYPE_CHECKING:
    from cnnspec.api.check import check, compile, load, parse
    from cnnspec.api.compare import compare
    from cnnspec.api.explain import explain
    from cnnspec.api.init import init
    from cnnspec.api.train import train
    from cnnspec.artifacts.trained_model import open_model
    from cnnspec.compiler.network import Network
    from cnnspec.exporting.export import export
    from cnnspec.importing.convert import from_keras
    from cnnspec.importing.weights import copy_weights
    from cnnspec.inference.evaluate import evaluate
    from cnnspec.inference.predict import predict
    from cnnspec.language.diagnostics import Diagnostic, Mistake, SpecError
    from cnnspec.layers.base import Layer, Weight
    from cnnspec.layers.call import Call
    from cnnspec.layers.registry import register_layer
    from cnnspec.sweeps.api import sweep
    from cnnspec.training.run import Run, open_run

# Each is imported on first use: checking does without NumPy, and predicting without the parser.
_WITHOUT_NUMPY = {
    **dict.fromkeys(("check", "compile", "load", "parse"), "api.check"),
    **dict.fromkeys(("Diagnostic", "Mistake", "SpecError"), "language.diagnostics"),
    **dict.fromkeys(("Layer", "Weight"), "layers.base"),
    "Call": "layers.call",
    "Network": "compiler.network",
    "register_layer": "layers.registry",
}
_WITH_NUMPY = {
    "Run": "training.run",
    "compare": "api.compare",
    "copy_weights": "importing.weights",
    "evaluate": "inference.evaluate",
    "explain": "api.explain",
    "export": "exporting.export",
    "from_keras": "importing.convert",
    "init": "api.init",
    "open_model": "artifacts.trained_model",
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
    "compare",
    "compile",
    "copy_weights",
    "evaluate",
    "explain",
    "export",
    "from_keras",
    "init",
    "load",
    "open_model",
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
        if name in _WITHOUT_NUMPY:
            module = import_module(f"cnnspec.{_WITHOUT_NUMPY[name]}")
        elif name in _WITH_NUMPY:
            from cnnspec.runtime.import_draws import private_draws

            with private_draws():
                module = import_module(f"cnnspec.{_WITH_NUMPY[name]}")
        else:
            raise AttributeError(f"module 'cnnspec' has no attribute {name!r}")
        found = getattr(module, name)
        return globals().setdefault(name, found if isinstance(found, type) else explaining_arguments(found))

    def __dir__() -> list[str]:
        return __all__
