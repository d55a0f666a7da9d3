"""Writes timm's features for the tests. Run it with a Python that has timm: `python make_reference.py`."""

from pathlib import Path

import numpy as np
import timm
import torch

NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv3_large": "mobilenetv3_large_100.ra_in1k",
    "mobilenetv4_small": "mobilenetv4_conv_small.e2400_r224_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "convnext_tiny": "convnext_tiny.in12k_ft_in1k",
}

features = {}
for name, theirs in NAMES.items():
    model = timm.create_model(theirs, pretrained=True, num_classes=0).eval()
    mean, std = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
    for height, width in ((224, 224), (97, 130)):
        pixels = np.random.default_rng(0).integers(0, 256, (1, height, width, 3))
        with torch.no_grad():
            normal = torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2)
            features[f"{name} {height}x{width}"] = model(normal).numpy()[0]
np.savez_compressed(Path(__file__).with_name("timm_features.npz"), **features)
