"""Compile the kernels that an agent will call, or load them from Numba's cache, before it is timed."""

import numpy as np

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.behaviour import explore, q_model
from fedrl.algorithms.dqn.goals import Goals
from fedrl.algorithms.dqn.learner import Learner
from fedrl.algorithms.dqn.scales import reward_units
from fedrl.core.scaling import input_sums


def warm_up(agent: DQNAgent) -> None:
    """One update of a tiny learner with arrays of the same types. No env is stepped."""
    tiny = {"hidden": [1], "module": None, "device": "cpu", "buffer_size": 8, "batch_size": 2}
    settings, runner = agent.settings.model_copy(update=tiny), agent.runner
    model = q_model(settings, runner, 0)
    learner = Learner(settings, model, 0, Goals(runner.env) if settings.her else None)
    action = explore(model, runner, 0.0, np.uint64(2**63), 0)
    learner.begin(runner.observation, None)
    learner.remember(action, 1.0, False, runner.observation, None)
    learner.begin(runner.observation, None)
    reward_units(learner.replay, settings.gamma)
    if settings.scale_inputs:
        input_sums(learner.replay.observations[:1], model.features)
    learner.update(0.0)
