"""Every use of a private name of Keras, TensorFlow or JAX: the first place to look after an upgrade.

Each function imports what it needs, so that this file can be imported before any framework.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

JAX_PLUGIN_LOGGER = "jax._src.xla_bridge"
TENSORFLOW_NO_INLINE = {"_noinline": True}


def keras_thread_state() -> Any:
    """Holds each thread's `dtype_policy` and `global_random_seed`."""
    from keras.src.backend.common import global_state

    return global_state


def override_keras_setting(getter: Any, override: Callable[[], str | None]) -> None:
    """Keras's modules each import a getter such as `floatx` by name, so it is changed in place."""
    shared = FunctionType(getter.__code__, getter.__globals__)

    def by_thread(read: Callable[[], str]) -> str:
        return read()

    getter.__defaults__ = (lambda: override() or shared(),)
    getter.__code__ = by_thread.__code__


def redirect_keras(seed_source: Any, is_quiet: Callable[[], bool]) -> None:
    """New layers take their seeds from `seed_source`, not from `random`, and messages can be dropped."""
    from keras.src.random import seed_generator
    from keras.src.utils import io_utils

    shared = io_utils.print_msg
    io_utils.print_msg = lambda *parts, **options: None if is_quiet() else shared(*parts, **options)
    seed_generator.python_random = seed_source


def keras_safe_mode() -> Any:
    """A context in which no `Lambda` loads, whatever the host program has allowed."""
    from keras.src.saving.serialization_lib import SafeModeScope

    return SafeModeScope(True)


def stateless_optimizer_methods() -> dict[str, Any]:
    """Keras's TensorFlow optimizers write straight to variables; their base class's methods return values."""
    from keras.src.optimizers.base_optimizer import BaseOptimizer

    names = "assign assign_add assign_sub stateless_apply _var_key _apply_weight_decay _backend_update_step"
    return {name: getattr(BaseOptimizer, name) for name in names.split()}


def moving_averages(optimizer: Any) -> list[Any]:
    return list(optimizer._model_variables_moving_average)


def variable_index(optimizer: Any, variable: Any) -> int:
    return int(optimizer._get_variable_index(variable))


def bind_jax_collectives(address: str) -> None:
    """By itself Gloo listens wherever the machine's name points: often another network, or 127.0.1.1."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    def cpu_client() -> Any:
        gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=address)
        return xla_bridge.make_cpu_client(gloo)

    xla_bridge.register_backend_factory("cpu", cpu_client, fail_quietly=False)
