"""`cnnspec backbones`."""

import argparse
import json

from cnnspec.backbones.catalog import BACKBONES
from cnnspec.backbones.hub import on_disk
from cnnspec.compiler.check import check
from cnnspec.text import byte_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON list")


def run(arguments: argparse.Namespace) -> int:
    found, rows = [], [("Name", "Params", "Mult-adds", "Download", "Licence", "On disk")]
    for name, backbone in BACKBONES.items():
        layers = [node for node in check(f"backbone {name}; dense 1").require().layers if node.pretrained]
        params, macs = sum(node.trainable_params for node in layers), sum(node.macs for node in layers)
        is_here = on_disk(backbone.repository) is not None
        found.append({"name": name, "params": params, "macs": macs, **backbone._asdict(), "on_disk": is_here})
        costs = f"{params / 1e6:.1f}M", f"{macs / 1e6:,.0f}M", byte_size(backbone.download_bytes)
        rows.append((name, *costs, backbone.licence, "yes" if is_here else "no"))
    if arguments.json:
        print(json.dumps(found))
    else:
        for row in rows:
            print("{:<17}  {:>6}  {:>9}  {:>8}  {:<10}  {}".format(*row))
        print("\nMultiply-adds are for one picture of 224x224.")
    return 0
