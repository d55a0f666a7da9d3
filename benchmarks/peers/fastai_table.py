"""fastai's usual lines on MobileNetV3, for tags or a number: `FOLDER TASK`.

The folder has `train.csv` and `test.csv`.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from fastai.vision.all import (
    ImageDataLoaders,
    MultiCategoryBlock,
    RegressionBlock,
    Resize,
    aug_transforms,
    set_seed,
    vision_learner,
)
from sklearn.metrics import f1_score, r2_score

folder, are_tags = Path(sys.argv[1]), sys.argv[2] == "multilabel"
set_seed(0)
train, test = (pd.read_csv(folder / f"{split}.csv") for split in ("train", "test"))
column = train.columns[1]
# A move would change what the number measures, so only the light varies.
changes = (
    aug_transforms() if are_tags else aug_transforms(do_flip=False, max_rotate=0, max_zoom=1, max_warp=0)
)
if not are_tags:
    mean, deviation = train[column].mean(), train[column].std()
    for table in (train, test):
        table[column] = (table[column] - mean) / deviation
loaders = ImageDataLoaders.from_df(
    train,
    folder,
    valid_pct=0.1,
    seed=0,
    label_delim=" " if are_tags else None,
    y_block=MultiCategoryBlock if are_tags else RegressionBlock,
    item_tfms=Resize(224, "squish"),
    batch_tfms=changes,
    bs=32,
)
limits = None if are_tags else (train[column].min() * 1.05, train[column].max() * 1.05)
learner = vision_learner(loaders, "mobilenetv3_large_100.ra_in1k", y_range=limits)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    outputs, targets = learner.get_preds(dl=loaders.test_dl(test, with_labels=True))
score = f1_score(targets, outputs > 0.5, average="macro") if are_tags else r2_score(targets, outputs)
print(json.dumps({"test_f1" if are_tags else "test_r2": float(score)}))
