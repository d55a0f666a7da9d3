"""The specs and data of the folders here. Each is a case that later releases treat differently."""

import numpy as np

generator = np.random.RandomState(0)  # Unlike `default_rng`, its numbers are the same in every NumPy.
labels = np.arange(90) % 3
pictures = generator.randint(200, size=(90, 24, 24, 1)).astype("uint8")
pictures[np.arange(90), 4 + 6 * labels] += 55
pictures[60:66] = pictures[:6] + 1
signals = generator.randn(90, 20, 1) * 30 + labels[:, None, None] * 40

CASES = {
    # Near-copies, `val` with no `test`, a shift that harms, and a late `rescale`.
    "awkward": (
        "conv 2 3 stride=3 bn relu; rescale 0.5; dropout 0.1; dense classes softmax; train { epochs 8 }",
        {"x_train": pictures[:75], "y_train": labels[:75], "x_val": pictures[75:], "y_val": labels[75:]},
    ),
    "signals": (
        "conv 2 3 relu; dense classes; augment { noise 0.5 }; train { epochs 4; optimizer nadam }",
        (signals, labels),
    ),
    "sweep": ("let n = 2; conv n 3 stride=3 relu; dense classes; train { epochs 9 }", (pictures, labels)),
}
