"""The size of a network's ONNX file, worked out from its layers alone."""

from math import ceil, prod

from cnnspec.ir.network_graph import NetworkGraph

_SAMPLE_BYTES = 54
"""One training sample's hashes, in Base64."""
_FEWEST_LISTED, _LISTED_SHARE = 100, 0.02
_CARD_BYTES, _CLASS_BYTES = 1500, 20
_KERNEL_BYTES = {False: 120, True: 900}
"""A layer's attributes, and in int8 the nodes around it."""
_MENTION_BYTES = 16
"""What a tensor's name takes besides its layer's path."""
_INT8_CHANNEL_BYTES = 13
"""A bias, its step, and the kernel's step and zero."""


def listed_samples(model_bytes: int) -> int:
    """How many training samples the file lists, for `evaluate` to recognise."""
    return max(_FEWEST_LISTED, int(_LISTED_SHARE * model_bytes / _SAMPLE_BYTES))


def onnx_size(network: NetworkGraph, spec_bytes: int, int8: bool = False) -> int:
    """In bytes, and a little too many rather than too few. With `int8`, every layer is taken to be in it."""
    size = 0
    for node in network.layers:
        kernels = [weight.shape for weight in node.weights if weight.name.endswith("kernel")]
        others = sum(prod(weight.shape) for weight in node.weights if not weight.name.endswith("kernel"))
        if kernels:
            # A bias and a batch norm fold into one number a channel.
            channels = len(kernels) * node.output_shape[-1]
            slopes = sum(prod(weight.shape) for weight in node.weights if weight.name == "alpha")
            size += sum(map(prod, kernels)) * (1 if int8 else 4) + 4 * slopes
            size += channels * (_INT8_CHANNEL_BYTES if int8 else 4)
        else:
            size += 4 * others
        activation = node.layer.applied_activation
        mentions = (7 * len(kernels) or 10) + (0 if not activation else 3 if activation == "relu" else 20)
        size += len(kernels) * _KERNEL_BYTES[int8] + mentions * (
            _MENTION_BYTES + len(network.paths[node.name])
        )
    card = _CARD_BYTES + ceil(1.1 * spec_bytes) + _CLASS_BYTES * network.output_shape[-1]
    return size + card + _SAMPLE_BYTES * listed_samples(size)
