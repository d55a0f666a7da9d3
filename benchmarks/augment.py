"""What `augment { }` adds to an epoch of three-conv on CIFAR-10. Target: under 10%."""

import statistics

from loading import load_classes
from processes import SPECS, print_heading, print_row

from cnnspec.data.info import survey
from cnnspec.runtime.backends.device import find_device
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import make_plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request

BLOCKS = ("", "flip; shift 4", "flip; shift 4; rotate 15; zoom 0.1; cutout 8")
SAMPLES, ROUNDS = 4800, 9


def fitting(block):
    train = load_classes(survey("cifar10"), (32, 32, 3)).train
    x, y = train.take(range(SAMPLES)), train.targets[:SAMPLES]
    settings = {"augment": block, "validation": 0, "epochs": ROUNDS + 1}
    request = Request.of(SPECS / "cifar10-three-conv.cnn", ((x, y), (x[:10], y[:10])), settings)
    return TrainingLoop(make_plan(request), find_device())


def main():
    fittings = [fitting(block) for block in BLOCKS]
    # Epochs take turns, so that a slow spell of the machine falls on all alike. The first ones compile.
    _, *rounds = ([each.run_epoch(Reporter())[0]["seconds"] for each in fittings] for _ in range(ROUNDS + 1))
    print_heading("augment", "added to an epoch")
    for index, block in enumerate(BLOCKS[1:], 1):
        print_row(f"`{block}`", f"{statistics.median(times[index] / times[0] for times in rounds) - 1:.1%}")


if __name__ == "__main__":
    main()
