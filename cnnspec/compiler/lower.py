"""A checked network to Keras calls."""

import re

from cnnspec.compiler.network import Network
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.base import Stage
from cnnspec.layers.call import Call

_HOLDS_WEIGHTS = re.compile("Conv|Dense|Norm|PReLU")


def lower(network: Network) -> Program:
    """A node's chief Keras layer takes its name; the others that it needs add a suffix, as in `conv2d_bn`."""
    taken = {INPUT, *(node.name for node in network.layers)}
    last_step = {INPUT: INPUT}
    steps: list[Step] = []
    for node in network.layers:
        calls = node.layer.lower(node.input_shape)
        stages = [call if isinstance(call, Stage) else Stage(call, node.output_shape) for call in calls]
        chief = _chief(stages)
        own: list[tuple[str, ...]] = [tuple(last_step[name] for name in node.inputs)]
        for index, (call, shape, reads) in enumerate(stages):
            name = node.name if index == chief else _unique(f"{node.name}_{_suffix(call)}", taken)
            part = name.removeprefix(node.name).replace("_", "/", 1)
            inputs = tuple(source for back in reads for source in own[-back])
            steps.append(Step(name, call, inputs, shape, network.paths[node.name] + part, node.frozen))
            own.append((name,))
        (last_step[node.name],) = own[-1]
    return Program(network.input_shape, tuple(steps))


def weight_paths(network: Network) -> dict[str, list[str]]:
    """By each layer's name, the paths of the weights that it declares, in their order."""
    steps, paths = iter(lower(network).steps), {}
    for node in network.layers:
        own = [next(steps) for _ in node.layer.lower(node.input_shape)]
        holders, names, found = (
            [step for step in own if _HOLDS_WEIGHTS.search(step.call.target)] or own,
            list[str](),
            [],
        )
        for weight in node.weights:
            # A layer's weights pass on to the next step where a name comes again, or is of another kind.
            while len(holders) > 1 and (weight.name in names or not _holds(holders[0], weight.name)):
                holders, names = holders[1:], []
            names.append(weight.name)
            found.append(f"{holders[0].path}/{weight.name}")
        paths[node.name] = found
    return paths


def _holds(step: Step, weight: str) -> bool:
    kind = "PReLU" if weight == "alpha" else "Conv|Dense" if re.search("kernel|bias", weight) else "Norm"
    return bool(re.search(kind, step.call.target))


def _chief(stages: list[Stage]) -> int:
    matches = (
        i for i, stage in enumerate(stages) if re.search("Conv|Dense|Pooling|Resizing", stage.call.target)
    )
    return next(matches, len(stages) - 1)


def _suffix(call: Call) -> str:
    if call.target == "layers.BatchNormalization":
        return "bn"
    if call.target == "layers.Activation":
        return str(call.options["activation"])
    return call.target.rpartition(".")[2].lower()


def _unique(name: str, taken: set[str]) -> str:
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    taken.add(candidate)
    return candidate
