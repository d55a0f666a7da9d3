"""Runs an ONNX model on ONNX Runtime. It does not import `onnx`, which takes longer than a prediction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from math import prod
from typing import Any

import numpy as np
import onnxruntime

from cnnspec.data.parallel import in_parallel, usable_cores
from cnnspec.data.samples import Array, in_batches

_BATCH_VALUES = 100_000
"""Of input: enough to hide the cost of a call, and few enough for a layer's maps to stay in the cache."""
_WORTH_A_THREAD = 4
"""Batches for each core, from which sharing out batches beats sharing out each layer."""


def open_session(content: bytes, threads: int, apart: Mapping[str, Array] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Idle threads would otherwise keep their cores busy between calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in (apart or {}).values()]
    if apart:
        options.add_external_initializers(list(apart), values)
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class Session:
    """Any number of threads may use it at once."""

    def __init__(self, content: bytes, apart: Mapping[str, Array] | None = None) -> None:
        """`apart` has the constants that `content` only names."""
        self.content, self._apart = content, apart

    @cached_property
    def on_all_cores(self) -> Any:
        return open_session(self.content, usable_cores(), self._apart)

    @cached_property
    def _on_one_core(self) -> Any:
        return open_session(self.content, 1, self._apart)

    def outputs(self, chunks: Iterable[Array]) -> Iterator[Array]:
        """In batches, for chunks of any length."""
        chunks = iter(chunks)
        if (first := next(chunks, None)) is None:
            return
        batches = in_batches(chain([first], chunks), max(1, _BATCH_VALUES // prod(first.shape[1:])))
        some = list(islice(batches, enough := _WORTH_A_THREAD * usable_cores()))
        if len(some) < enough:
            yield from map(_runner(self.on_all_cores), some)
        else:
            yield from in_parallel(_runner(self._on_one_core), chain(some, batches))


def _runner(session: Any) -> Callable[[Array], Array]:
    (takes,) = session.get_inputs()
    name, shape = takes.name, (-1, *takes.shape[1:])
    return lambda batch: session.run(None, {name: batch.reshape(shape).astype(np.float32, copy=False)})[0]
