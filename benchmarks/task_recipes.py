"""The default recipe against plain Adam at its best rate, with the same net and epochs, on validation data.

The targets are made from CIFAR-10's and MNIST's training pictures.
"""

import argparse

import numpy as np
from processes import print_heading, print_row

import cnnspec
from cnnspec.data.readers.named import data_folder

RATES = (3e-4, 1e-3, 3e-3, 1e-2)
COUNT, EPOCHS = 1500, 6
PLAIN = "for n in 16, 32, 32 { conv n 3 same relu; pool max 2 }"
NORMED = PLAIN.replace("relu", "bn relu")
U_NET = """conv 8 3 same BN relu as full; pool max 2; conv 16 3 same BN relu as half; pool max 2
repeat 2 { conv 32 3 same BN relu }; upsample 2; concat half; conv 16 3 same BN relu
tconv 8 2 stride=2; concat full; conv 8 3 same BN relu"""


def cases():
    generator = np.random.default_rng(0)
    photos = np.load(data_folder() / "cifar10.npz")["x_train"][:COUNT]
    with np.load(data_folder() / "mnist.npz") as mnist:
        digits, labels = mnist["x_train"][: 2 * COUNT, ::2, ::2], mnist["y_train"][: 2 * COUNT].ravel()
    # Two digits on each photo.
    masks, places = np.zeros((COUNT, 32, 32), np.uint8), generator.integers(19, size=(COUNT, 2, 2))
    for index, (digit, label, (top, left)) in enumerate(
        zip(digits, labels, places.reshape(-1, 2), strict=True)
    ):
        masks[index // 2, top : top + 14, left : left + 14][digit > 99] = label + 1
    drawn = np.where(masks[..., None], 255, photos // 2).astype(np.uint8)
    tags = np.eye(10, dtype=bool)[labels].reshape(COUNT, 2, 10).any(axis=1)
    numbers = np.stack([places[..., 0].mean(axis=1), (masks > 0).sum(axis=(1, 2))], axis=1)
    numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    noisy = (photos + generator.normal(0, 25, photos.shape)).clip(0, 255).astype(np.uint8)
    plain_u, normed_u = U_NET.replace("BN", ""), U_NET.replace("BN", "bn")
    coder = "conv 16 3 same relu stride=2; conv 8 3 same relu stride=2; tconv 16 3 same relu stride=2"
    return {
        "regression, plain": (f"{PLAIN}; dense 32 relu; dense 2", (drawn, numbers), "r2"),
        "regression, batch norm": (f"{NORMED}; dense 2", (drawn, numbers), "r2"),
        "regression, wide": ("conv 32 3 relu; pool max 2; dense 2", (drawn, numbers), "r2"),
        "tags, plain": (f"{PLAIN}; pool global max; dense classes sigmoid", (drawn, tags), "f1"),
        "tags, batch norm": (f"{NORMED}; pool global avg; dense classes sigmoid", (drawn, tags), "f1"),
        "masks, plain": (f"{plain_u}; conv classes 1 softmax", (drawn, masks), "miou"),
        "masks, batch norm": (f"{normed_u}; conv classes 1 softmax", (drawn, masks), "miou"),
        "denoising": ("repeat 3 { conv 16 3 same relu }; conv 3 3 same; add input", (noisy, photos), "psnr"),
        "autoencoder": (f"{coder}; tconv 3 3 same sigmoid stride=2", (photos, photos), "psnr"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the cases' names")
    only = tuple(parser.parse_args().only)
    print_heading("case", "measure", "Adam's best rate", "Adam", "recipe")
    for name, (spec, data, key) in cases().items():
        if not name.startswith(only):
            continue

        def score(spec=spec, data=data, key=key, **settings):
            run = cnnspec.train(spec, data, epochs=EPOCHS, validation=0.3, group="none", **settings)
            return run.history[-1][f"val_{key}"]

        adam, rate = max((score(optimizer=f"adam lr={rate}", bn_momentum=0.9), rate) for rate in RATES)
        print_row(name, key, f"{rate:g}", f"{adam:.3f}", f"{score():.3f}")


if __name__ == "__main__":
    main()
