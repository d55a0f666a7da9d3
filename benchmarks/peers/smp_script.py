"""A U-Net on MobileNetV3, by segmentation-models-pytorch: `FOLDER CLASSES`. The next value is ignored."""

import json
import sys
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

EPOCHS, BATCH = 10, 8
folder, classes = Path(sys.argv[1]), int(sys.argv[2])
torch.manual_seed(0)


def read(split):
    paths = sorted((folder / split / "images").iterdir())
    images = np.stack([Image.open(path) for path in paths]) / np.float32(255)
    images = (images - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    masks = np.stack([Image.open(folder / split / "masks" / f"{path.stem}.png") for path in paths])
    return torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(masks).long()


images, masks = read("train")
model = smp.Unet("tu-mobilenetv3_large_100.ra_in1k", classes=classes).to(memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, EPOCHS * -(-len(images) // BATCH))
for _ in range(EPOCHS):
    for chosen in torch.randperm(len(images)).split(BATCH):
        x, y = images[chosen], masks[chosen]
        if torch.rand(()) < 0.5:
            x, y = x.flip(-1), y.flip(-1)
        optimizer.zero_grad()
        outputs = model(x.contiguous(memory_format=torch.channels_last))
        torch.nn.functional.cross_entropy(outputs, y, ignore_index=classes).backward()
        optimizer.step()
        schedule.step()

images, masks = read("test")
with torch.no_grad():
    guesses = torch.cat([model.eval()(x).argmax(1) for x in images.split(BATCH)])
table = torch.bincount((masks * classes + guesses)[masks < classes], minlength=classes**2).reshape(
    classes, -1
)
print(json.dumps({"test_miou": (table.diag() / (table.sum(0) + table.sum(1) - table.diag())).mean().item()}))
