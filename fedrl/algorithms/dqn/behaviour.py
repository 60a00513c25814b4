"""Epsilon-greedy acting on a Q-network, for the agent and for remote runners."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.core.env_runner import EnvRunner
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.core.scaling import initial_features
from fedrl.tabular.q_learning import choose


def q_model(settings: DQNSettings, runner: EnvRunner, seed: int) -> Model:
    layout = runner.layout
    features = initial_features(layout) if settings.scale_inputs else Features.unscaled(layout)
    return Model(settings, layout, features, runner.actions, seed, settings.dueling)


def epsilon_schedule(settings: DQNSettings) -> Callable[[int, int, int], float]:
    """From the steps, episodes and updates so far to the chance of a random action."""
    starts, unit, curve = settings.learning_starts or 0, settings.epsilon.unit, settings.epsilon.curve()

    def epsilon(steps: int, episodes: int, updates: int) -> float:
        if steps < starts:
            return 1.0
        return curve(steps if unit == "step" else episodes if unit == "episode" else updates)

    return epsilon


def explore(model: Model, runner: EnvRunner, epsilon: float, key: np.uint64, step: int) -> int:
    """The action for the runner's observation. `key` and `step` fix the random numbers."""
    values = model.predict_one(runner.observation) if epsilon < 1 else model.blank(runner.observation)
    action: int = choose(values, 0, runner.mask, epsilon, key, step)
    return action


def greedy(values: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first of the best valid actions, along the last axis."""
    return np.asarray(np.where(mask, values, -np.inf).argmax(axis=-1))
