"""The RLlib callbacks that FastDQN calls: those of the algorithm, and none that needs an episode object."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.utils import force_list

from fedrl.errors import InputError

EVENTS = (
    "on_algorithm_init",
    "on_train_result",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_checkpoint_loaded",
)


def make_callbacks(config: AlgorithmConfig) -> list[RLlibCallback]:
    return [make() for make in force_list(config.callbacks_class)]


def check_callbacks(config: AlgorithmConfig) -> None:
    never_called = [name for name in vars(RLlibCallback) if name.startswith("on_") and name not in EVENTS]
    for kind in map(type, make_callbacks(config)):
        for name in never_called:
            if getattr(kind, name) is not getattr(RLlibCallback, name):
                raise InputError(
                    f"FastDQN cannot honour {kind.__name__}.{name}. It calls {', '.join(EVENTS)}."
                )


def announce(event: str, algorithm: Any, **details: Any) -> None:
    functions = algorithm.config[f"callbacks_{event}"]
    arguments = {"algorithm": algorithm, **details}
    if event != "on_checkpoint_loaded":  # RLlib passes no logger to this one
        arguments["metrics_logger"] = algorithm.metrics
    make_callback(event, algorithm.callbacks, functions, kwargs=arguments)
