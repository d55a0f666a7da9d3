"""The backbones by name, and the arguments of the `backbone` statement."""

from dataclasses import dataclass
from typing import NamedTuple

from cnnspec.layers.elementwise import BY_CHANNEL
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, NATURAL, TEXT, ValueType, choice

TINY_SIDE = 48
"""Pictures no larger than this are too coarse to be worth a backbone's full size."""
TRAINED_SHAPE = (224, 224, 3)
ALL = "all"


class Backbone(NamedTuple):
    repository: str
    """On the Hugging Face hub."""
    download_bytes: int
    licence: str = "Apache-2.0"


BACKBONES = {
    "resnet18": Backbone("timm/resnet18.a1_in1k", 46_807_446),
    "resnet50": Backbone("timm/resnet50.a1_in1k", 102_469_840),
    "mobilenetv3_large": Backbone("timm/mobilenetv3_large_100.ra_in1k", 22_058_321),
    "mobilenetv4_small": Backbone("timm/mobilenetv4_conv_small.e2400_r224_in1k", 15_223_016),
    "efficientnet_b0": Backbone("timm/efficientnet_b0.ra_in1k", 21_355_344),
    "convnext_tiny": Backbone("timm/convnext_tiny.in12k_ft_in1k", 114_374_272),
}

_STAGES = ValueType(
    "a number of stages, or `all`",
    lambda value: ALL if str(value).lower() == ALL else NATURAL.convert(value),
    (ALL,),
)


@dataclass(frozen=True)
class BackboneOptions:
    name: str = argument(choice(*BACKBONES, description="a name from `cnnspec backbones`"), "which network")
    frozen: bool = argument(BOOLEAN, "none of it trains", False)
    tune: int | str | None = option(_STAGES, "how many of its last stages train")
    weights: str | None = option(TEXT, "a safetensors file, another hub repository, or `none`")
    mean: float | tuple[float, ...] = option(BY_CHANNEL, "that its weights expect", (0.485, 0.456, 0.406))
    std: float | tuple[float, ...] = option(BY_CHANNEL, "that its weights expect", (0.229, 0.224, 0.225))

    @property
    def has_weights(self) -> bool:
        return (self.weights or "").lower() != "none"

    @property
    def normalization(self) -> tuple[tuple[float, ...], ...]:
        """The mean and the deviation of each channel, as shares of white."""
        return tuple(each if isinstance(each, tuple) else (each,) * 3 for each in (self.mean, self.std))
