"""Weights under timm's names and in PyTorch's layout, as ours."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cnnspec.ir.graph import Node
from cnnspec.shapes import format_shape

# A file's names are sorted, so this puts the modules of each level back in the order in which they run.
_ORDER = (
    *("conv_stem", "stem", "conv", "bn", "dw_start", "pw_exp", "dw_mid", "pw_proj", "conv_pw", "conv_dw"),
    *("norm", "mlp", "se", "conv_reduce", "conv_expand", "conv_pwl", "downsample", "layer", "blocks"),
    *("stages", "conv_head", "norm_head", "head", "fc", "classifier"),
)
_RUN_LATER = {"bn2": "norm_head", "blocks.0.0.conv_pw": "blocks.0.0.conv_pwl"}
_OF_NORMS = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def _place(module: str) -> list[tuple[int, int]]:
    parts = (re.split(r"(\d*)$", part, maxsplit=1) for part in _RUN_LATER.get(module, module).split("."))
    return [(_ORDER.index(word) if word in _ORDER else -1, int(number or 0)) for word, number, *_ in parts]


def from_timm(saved: Mapping[str, Any], layers: Sequence[Node], paths: Mapping[str, str]) -> dict[str, Any]:
    """By path, for a backbone's layers in their order. Raises ValueError if it is of another network."""

    def modules(ending: str, is_vector: bool) -> Iterator[str]:
        names = (
            key for key, values in saved.items() if key.endswith(ending) and (values.ndim == 1) == is_vector
        )
        return iter(sorted((name.removesuffix(ending) for name in names), key=_place))

    kernels, norms, scales = modules(".weight", False), modules(".weight", True), modules(".gamma", True)
    weights, module = {}, ""
    for node in layers:
        for name, shape, _ in node.weights:
            if name in ("kernel", "gamma"):
                module = next(
                    scales if node.kind == "layerscale" else norms if name == "gamma" else kernels, ""
                )
            own = (
                "gamma"
                if node.kind == "layerscale"
                else "weight"
                if name == "kernel"
                else _OF_NORMS.get(name, name)
            )
            if (values := saved.get(f"{module}.{own}")) is None:
                raise ValueError(f"it has no {name} for `{paths[node.name]}`")
            if values.ndim > 1:  # From (out, in, height, width).
                values = np.moveaxis(values, (0, 1), (-1, -2))
            if [side for side in values.shape if side > 1] != [side for side in shape if side > 1]:
                sides = f"{format_shape(values.shape)}, where `{paths[node.name]}` has {format_shape(shape)}"
                raise ValueError(f"its `{module}.{own}` is {sides}")
            part = "/bn" if name in _OF_NORMS and getattr(node.layer, "bn", False) else ""
            weights[f"{paths[node.name]}{part}/{name}"] = np.ascontiguousarray(values, np.float32).reshape(
                shape
            )
    return weights
