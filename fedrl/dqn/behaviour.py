"""Epsilon-greedy acting on a Q-network, for the agent and for remote runners."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.episodes import Stepper
from fedrl.job.dqn import DQNSettings
from fedrl.networks.features import Features
from fedrl.networks.model import Model
from fedrl.tabular.q_learning import choose


def q_model(settings: DQNSettings, stepper: Stepper, seed: int) -> Model:
    layout = stepper.layout
    features = Features.scaled(layout) if settings.scale_inputs else Features.unscaled(layout)
    return Model(settings, layout, features, stepper.actions, seed, settings.dueling)


def explore(model: Model, stepper: Stepper, epsilon: float, key: np.uint64, step: int) -> int:
    """The action for the stepper's observation. `key` and `step` fix the random numbers."""
    action: int = choose(model.predict_one(stepper.observation), 0, stepper.mask, epsilon, key, step)
    return action


def greedy(values: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first of the best valid actions, along the last axis."""
    return np.asarray(np.where(mask, values, -np.inf).argmax(axis=-1))
