"""A tuned hand-written PyTorch loop: channels last, fused Adam, and the data held as bytes.

Usage: torch_script.py NET DATA.npz [--cuda] [--mixed]. With `--cuda` the step is a CUDA graph, and with
`--mixed` it computes in bfloat16. Prints one line of JSON.
"""

import json
import sys
import time

import numpy as np
import torch
from nets import NETS
from torch import nn

CUDA, MIXED = "--cuda" in sys.argv, "--mixed" in sys.argv


class Residual(nn.Sequential):
    def forward(self, x):
        return torch.relu_(super().forward(x) + x)


class Skip(nn.Sequential):
    def forward(self, x):
        inner = super().forward(nn.functional.max_pool2d(x, 2))
        return torch.cat([nn.functional.interpolate(inner, scale_factor=2), x], 1)


def stack(descriptions, x):
    """The modules, and their output for the sample batch `x`."""
    modules = []
    for kind, *options in descriptions:
        rank, channels = x.dim() - 2, x.shape[1]
        if kind in ("conv", "depthwise"):
            described = options if kind == "conv" else (channels, 3, "same", options[0], True, True)
            filters, size, padding, stride, bn, relu = described
            groups, padding = channels if kind == "depthwise" else 1, size // 2 * (padding == "same")
            convolution = getattr(nn, f"Conv{rank}d")
            new = [convolution(channels, filters, size, stride, padding, groups=groups, bias=not bn)]
            new += [getattr(nn, f"BatchNorm{rank}d")(filters)] * bn + [nn.ReLU(inplace=True)] * relu
        elif kind == "residual":
            new = [Residual(*stack(options[0], x)[0])]
        elif kind == "skip":
            new = [Skip(*stack(options[0], x)[0])]
        elif kind == "pool":
            new = [getattr(nn, f"MaxPool{rank}d")(2)]
        elif kind == "average":
            new = [getattr(nn, f"AdaptiveAvgPool{rank}d")(1), nn.Flatten()]
        elif kind == "dense":
            new = [nn.Linear(channels, options[0]), nn.ReLU(inplace=True)]
        else:
            new = [{"flatten": nn.Flatten, "dropout": nn.Dropout}[kind](*options)]
        modules += new
        x = nn.Sequential(*new)(x)
    return modules, x


def as_cuda_graph(step, batch):
    indices, graph, stream = torch.arange(batch, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(indices)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step(indices)

    def replay(chosen):
        indices[: len(chosen)].copy_(chosen)
        graph.replay()

    return replay


def main():
    torch.set_flush_denormal(True)
    net, data = NETS[sys.argv[1]], np.load(sys.argv[2])
    images, labels = torch.from_numpy(data["x_train"]), torch.from_numpy(data["y_train"]).long()

    def pixels(indices):
        return images[indices].float().div_(255).movedim(-1, 1)

    modules, features = stack(net.layers, pixels([0, 1]))
    head = nn.Conv2d(features.shape[1], 10, 1) if net.draws_masks else nn.Linear(features.shape[1], 10)
    model = nn.Sequential(*modules, head)
    if net.timm:
        import timm

        model = timm.create_model(net.timm, num_classes=10)
    if len(net.shape) == 3:
        model = model.to(memory_format=torch.channels_last)
    if CUDA:
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        model, images, labels = model.cuda(), images.cuda(), labels.cuda()
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True, capturable=CUDA)

    def step(indices):
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(images.device.type, torch.bfloat16, MIXED, cache_enabled=False):
            loss = nn.functional.cross_entropy(model(pixels(indices)), labels[indices])
        loss.backward()
        optimizer.step()

    if CUDA:
        step = as_cuda_graph(step, net.batch)

    def epoch(samples):
        started = time.perf_counter()
        for indices in torch.randperm(samples, device=images.device).split(net.batch):
            step(indices)
        if CUDA:
            torch.cuda.synchronize()
        return time.perf_counter() - started

    epoch(len(images) if CUDA else min(len(images), 5 * net.batch))
    seconds = epoch(len(images))
    statistics = sum(buffer.numel() for buffer in model.buffers() if buffer.is_floating_point())
    print(json.dumps({"seconds": seconds, "params": sum(p.numel() for p in model.parameters()) + statistics}))


main()
