"""fastai's usual lines on MobileNetV3: `FOLDER SEED`, for a folder with `train` and `test`."""

import json
import sys
from pathlib import Path

from fastai.vision.all import (
    ImageDataLoaders,
    Resize,
    accuracy,
    aug_transforms,
    get_image_files,
    set_seed,
    vision_learner,
)

folder, seed = Path(sys.argv[1]), int(sys.argv[2])
set_seed(seed)
loaders = ImageDataLoaders.from_folder(
    folder / "train", valid_pct=0.1, seed=seed, item_tfms=Resize(224), batch_tfms=aug_transforms(), bs=32
)
learner = vision_learner(loaders, "mobilenetv3_large_100.ra_in1k", metrics=accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    _, score = learner.validate(dl=loaders.test_dl(get_image_files(folder / "test"), with_labels=True))
print(json.dumps({"test_accuracy": score}))
