"""A learned factor for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass

from cnnspec.layers.base import Calls, Fields, Layer, Weight, spatial_rank
from cnnspec.layers.call import Call
from cnnspec.layers.convolution import DepthwiseConv
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument
from cnnspec.layers.values import NUMBER
from cnnspec.shapes import Shape


@dataclass(frozen=True)
class LayerScale(Layer):
    """Multiplies each channel by a learned factor, as ConvNeXt does. Keras has it as a 1x1 `dwconv`."""

    word = "layerscale"
    keras_classes = ("LayerScale",)
    keras_name = "layer_scale"
    examples = ("input 8x8x4; residual { conv 4 3 same; layerscale 1e-6 }", "input 4x4x4x2; layerscale")

    init: float = argument(NUMBER, "each factor's first value", 1e-6)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        """Reads the class of `keras.applications.convnext`."""
        config.require("projection_dim", shape[-1])
        return {"init": config.get("init_values")}

    @property
    def _convolution(self) -> DepthwiseConv:
        return DepthwiseConv(
            kernel=(1,), bias=False, init=Call("initializers.Constant", {"value": self.init})
        )

    def output_shape(self, shape: Shape) -> Shape:
        spatial_rank(self.word, shape)
        return shape

    def weights(self, shape: Shape) -> Sequence[Weight]:
        return self._convolution.weights(shape)

    def lower(self, shape: Shape) -> Calls:
        return self._convolution.lower(shape)
