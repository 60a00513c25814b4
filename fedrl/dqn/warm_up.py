"""Compile the kernels that an agent will call, or load them from Numba's cache, before it is timed."""

import numpy as np

from fedrl.dqn.agent import Agent
from fedrl.dqn.behaviour import explore, q_model
from fedrl.dqn.goals import Goals
from fedrl.dqn.learner import Learner


def warm_up(agent: Agent) -> None:
    """One update of a tiny learner with arrays of the same types. No env is stepped."""
    tiny = {"hidden": [1], "module": None, "device": "cpu", "buffer_size": 8, "batch_size": 2}
    settings, stepper = agent.settings.model_copy(update=tiny), agent.stepper
    model = q_model(settings, stepper, 0)
    learner = Learner(settings, model, 0, Goals(stepper.env) if settings.her else None)
    action = explore(model, stepper, 0.0, np.uint64(2**63), 0)
    learner.begin(stepper.observation, None)
    learner.remember(action, 0.0, False, stepper.observation, None)
    learner.begin(stepper.observation, None)
    learner.update(0.0)
