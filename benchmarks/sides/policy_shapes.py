"""The policies that `sweep_results.py policies` times, and how. For both fedrl's Python and its peer's."""

import time
from collections.abc import Callable
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

ACTIONS = 4
MODULE = "torch module, 64-64"
_GOALS = Dict({key: MultiBinary(20) for key in ("observation", "achieved_goal", "desired_goal")})

SHAPES: dict[str, tuple[Space[Any], list[int] | None]] = {
    "table, 100 states": (Discrete(100), None),
    "table, 100,000 states": (Discrete(100_000), None),
    "MLP 64-64": (Box(-1, 1, (8,)), [64, 64]),
    "MLP 640-640": (Box(-1, 1, (8,)), [640, 640]),
    "Dict of 3 x 20 bits, 64-64": (_GOALS, [64, 64]),
    "one-hot of 500, 64-64": (Discrete(500), [64, 64]),
    "one-hot of 5,000, 64-64": (Discrete(5000), [64, 64]),
    MODULE: (Box(-1, 1, (8,)), [64, 64]),
}
"""The observations, and the hidden layers or None for a table."""


def calls_a_second(call: Callable[[Any], object], space: Space[Any], seconds: float = 0.1) -> float:
    space.seed(0)
    observations = [space.sample() for _ in range(100)]
    call(observations[0])
    calls, began = 0, time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        for observation in observations:
            call(observation)
        calls += len(observations)
    return calls / spent


def module(input_shape: tuple[int, ...], outputs: int) -> Any:
    from torch.nn import Linear, ReLU, Sequential

    return Sequential(Linear(input_shape[0], 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, outputs))
