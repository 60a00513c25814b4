"""FedSVRPG-M (Wang, He, Zhang, Miao and Anderson, ICML 2024): local steps with momentum and less variance.

Each agent steps y += lr u, where

    u = beta g(y) + (1 - beta) (m + g(y) - w g(x_prev))

Both gradients are taken on the same rollouts, which y has played, and w is a rollout's importance weight.
x_prev is the last round's parameters, and m is the last round's mean update divided by lr H.
"""

import numpy as np
from pydantic import Field

import fedrl


class FedSVRPGMSettings(fedrl.StrategySettings):
    # Population-based training may change these in mid-run.
    mutable_keys = (*fedrl.StrategySettings.mutable_keys, "lr", "beta")

    lr: float = Field(default=0.1, gt=0)
    """The local step size."""
    beta: float = Field(default=0.2, gt=0, le=1)
    """The share of the plain gradient in a step. At 1, this is FedAvg."""


class FedSVRPGM(fedrl.Strategy):
    Settings = FedSVRPGMSettings

    def start(self, parameters):
        return {"parameters": parameters, "x_prev": parameters, "m": np.zeros_like(parameters)}

    def round(self, state, agents):
        x = state["parameters"]
        update = agents.aggregate(self.update, x=x, x_prev=state["x_prev"], m=state["m"])["update"]
        m = update / (self.settings.lr * self.settings.local_steps)
        return {"parameters": x + update, "x_prev": x, "m": m}, {"momentum_norm": np.linalg.norm(m)}

    @fedrl.at_agent
    def update(self, agent, x, x_prev, m):
        y, beta = x.copy(), self.settings.beta
        for step in range(agent.local_steps):
            batch = agent.collect(y, step)
            w = np.exp(agent.log_likelihood(x_prev, batch) - agent.log_likelihood(y, batch))
            g, g_prev = agent.differentiate(y, batch), agent.differentiate(x_prev, batch, weights=w)
            u = beta * g + (1 - beta) * (m + g - g_prev)
            y += self.settings.lr * agent.lr_scale * u
        return {"update": y - x}
