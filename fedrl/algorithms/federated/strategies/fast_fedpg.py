"""Fast-FedPG (Zhu, Heath and Mitra, CDC 2024).

From the server's parameters x:

1. Agent i computes its gradient at x, the anchor a_i. The server returns their mean a.
2. Each agent starts at x, and takes H steps y += lr (g_i(y) + a - a_i).
3. The server steps along the mean of y_i - x.
"""

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.agents import Agents
from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.steps import (
    StepSettings,
    first_state,
    local_lr,
    local_step,
    norm,
    server_step,
    track_scale,
)
from fedrl.algorithms.federated.strategy import Strategy, at_agent
from fedrl.transport.messages import Arrays


class FastFedPG(Strategy):
    Settings = StepSettings

    def start(self, parameters: Array) -> Arrays:
        return first_state(self.settings, parameters)

    def round(self, state: Arrays, agents: Agents) -> tuple[Arrays, dict[str, float]]:
        settings, x = self.settings, state["parameters"]
        anchors = agents.aggregate(self.anchor, x=x, rms=settings.lr is None)
        if settings.lr is None:
            state = track_scale(state, anchors["gradient_rms"])
        lr, a = local_lr(settings, state, agents.round), anchors["gradient"]
        updates = agents.sample(settings.fraction).aggregate(self.update, x=x, lr=lr, mean_anchor=a)
        return server_step(settings, state, updates["update"]), {"gradient_norm": norm(a)}

    @at_agent
    def anchor(self, agent: Agent, x: Array) -> Arrays:
        return {"gradient": agent.gradient(x, step=0)}

    @at_agent
    def update(self, agent: Agent, x: Array, lr: Array | float, mean_anchor: Array) -> Arrays:
        anchor = agent.recall(self.anchor, x=x)["gradient"]
        correction, lr = mean_anchor - anchor, lr * agent.lr_scale
        y = local_step(self.settings, x, lr * (anchor + correction))  # the anchor serves as g_i(x)
        for step in range(1, agent.local_steps):
            y = local_step(self.settings, y, lr * (agent.gradient(y, step) + correction))
        return {"update": y - x}
