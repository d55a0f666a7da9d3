"""Labels JPEGs with tuned PyTorch: `NET FOLDER`, for `small` or a torchvision net. Weights are fresh."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import nn
from torchvision import io, models
from torchvision.transforms.v2.functional import resize

if sys.argv[1] == "small":
    side, stack = 64, []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        stack += [nn.Conv2d(before, after, 3), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*stack, nn.Flatten(), nn.Linear(2304, 64), nn.ReLU(), nn.Linear(64, 4))
else:
    side, model = 224, models.get_model(sys.argv[1], num_classes=4)


def read(paths):
    return torch.stack([resize(io.decode_jpeg(io.read_file(path), "RGB"), [side, side]) for path in paths])


paths, size = sorted(map(str, Path(sys.argv[2]).rglob("*.jpg"))), 8 if side > 100 else 64
loader = torch.utils.data.DataLoader(paths, size, num_workers=os.cpu_count(), collate_fn=read)
example = torch.zeros(size, 3, side, side).to(memory_format=torch.channels_last)
with torch.inference_mode():
    # Freezing folds batch norm into the convolutions.
    model = torch.jit.freeze(torch.jit.trace(model.eval().to(memory_format=torch.channels_last), example))
    labels = [model(x.to(torch.float32, memory_format=torch.channels_last) / 255).argmax(1) for x in loader]
print(json.dumps(torch.cat(labels).tolist()))
