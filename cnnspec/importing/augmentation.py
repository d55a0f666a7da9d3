"""Keras's random preprocessing layers as the statements of `augment { }`."""

from cnnspec.layers.keras_config import KerasConfig
from cnnspec.shapes import Shape

AUGMENTATIONS = (
    *("RandomFlip", "RandomRotation", "RandomZoom"),
    *("RandomTranslation", "RandomContrast", "RandomBrightness"),
)
_FLIPS = {"horizontal": "flip", "vertical": "flip vertical", "horizontal_and_vertical": "flip both"}


def augment_statement(config: KerasConfig, shape: Shape) -> str:
    """The statement for a random layer, in a model whose input has this shape."""
    if config.kind == "RandomFlip":
        return _FLIPS[config.get("mode")]
    config.get("value_range")  # `augment` takes the range from the data.
    if config.kind == "RandomBrightness":
        return f"brightness {_reach(config, 'factor'):g}"
    if config.kind == "RandomContrast":
        factor = config.get("factor")
        # Keras 3 saves a single factor as (0, factor).
        one_sided = isinstance(factor, tuple) and (factor[0] == 0 or factor[0] == factor[1])
        return f"contrast {factor[1] if one_sided else _reach(config, 'factor'):g}"
    config.require("fill_mode", "reflect")
    config.require("interpolation", "bilinear")
    if config.kind == "RandomRotation":
        return f"rotate {360 * _reach(config, 'factor'):g}"
    height = _reach(config, "height_factor")
    if config.kind == "RandomZoom":
        config.require("width_factor", None)
        return f"zoom {height:g}"
    pixels = round(height * shape[0])
    if pixels != round(_reach(config, "width_factor") * shape[1]):
        raise config.error("width_factor", "`shift` moves as far along both axes")
    return f"shift {pixels}"


def _reach(config: KerasConfig, key: str) -> float:
    """The limit of a range that is symmetric about 0."""
    factor = config.get(key)
    if isinstance(factor, tuple) and factor[0] != -factor[1]:
        raise config.error(key, "`augment { }` goes as far in both directions")
    return abs(float(factor[1] if isinstance(factor, tuple) else factor))
