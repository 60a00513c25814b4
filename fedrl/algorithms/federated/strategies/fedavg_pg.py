"""FedAvg (McMahan et al., AISTATS 2017) on the policy gradient.

Each agent starts at the server's parameters x, and takes H steps y += lr g_i(y). The server steps along the
mean of y_i - x. Nothing keeps the agents from drifting towards their own optima.
"""

import math

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.agents import Agents
from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.steps import (
    StepSettings,
    first_state,
    local_lr,
    local_step,
    server_step,
    track_scale,
)
from fedrl.algorithms.federated.strategy import Strategy, at_agent
from fedrl.transport.messages import Arrays


class FedAvgPG(Strategy):
    Settings = StepSettings

    def start(self, parameters: Array) -> Arrays:
        return {**first_state(self.settings, parameters), "moving": False}

    def round(self, state: Arrays, agents: Agents) -> tuple[Arrays, dict[str, float]]:
        settings, x, default_step = self.settings, state["parameters"], self.settings.lr is None
        if default_step and not state["moving"]:  # updates show the gradients' scale only once they move
            state = track_scale(state, agents.aggregate(self.anchor, x=x, rms=True)["gradient_rms"])
        lr = local_lr(settings, state, agents.round)
        updates = agents.sample(settings.fraction).aggregate(self.update, x=x, lr=lr, rms=default_step)
        moving = default_step and updates["update_rms"].any()
        if moving:  # an update sums H gradients, whose noise adds up as sqrt(H)
            state = track_scale(state, updates["update_rms"] / (lr * math.sqrt(settings.local_steps)))
        return {**server_step(settings, state, updates["update"]), "moving": moving}, {}

    @at_agent
    def anchor(self, agent: Agent, x: Array) -> Arrays:
        return {"gradient": agent.gradient(x, step=0)}

    @at_agent
    def update(self, agent: Agent, x: Array, lr: Array | float) -> Arrays:
        y, lr = x, lr * agent.lr_scale
        for step in range(agent.local_steps):
            y = local_step(self.settings, y, lr * agent.gradient(y, step))
        return {"update": y - x}
