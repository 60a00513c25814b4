"""Strategies as a user would write them. Name one in a job as `support.strategies:Name`."""

from typing import Literal

import numpy as np

import fedrl


class Settings(fedrl.StrategySettings):
    lr: float = 0.05
    variant: Literal["plain", "other"] = "plain"
    note: str = ""


class Remembering(fedrl.Strategy):
    """Each agent has a momentum of its own, and marks its memory with a number that must stay with it."""

    Settings, stateful = Settings, True
    SECRET = 0.123456789

    def round(self, state, agents):
        replies = agents.aggregate(self.update, x=state["parameters"])
        return {"parameters": state["parameters"] + replies["update"]}, {"calls": replies["calls"]}

    @fedrl.at_agent
    def update(self, agent, x):
        memory, y = agent.memory, x.copy()
        memory.setdefault("velocity", np.zeros_like(x))
        memory["calls"], memory["secret"] = memory.get("calls", 0) + 1, np.full(3, self.SECRET)
        for step in range(agent.local_steps):
            memory["velocity"] *= 0.9
            memory["velocity"] += 0.1 * agent.gradient(y, step)
            y += self.settings.lr * memory["velocity"]
        return {"update": y - x, "calls": memory["calls"]}


class RememberingAlone(Remembering):
    shared = False


class Forgetful(Remembering):
    stateful = False


class Hoarding(Remembering):
    def round(self, state, agents):
        self.last = state


class Unmarked(Remembering):
    def update(self, agent, x):
        return {"update": x}


class Meddling(Remembering):
    @fedrl.at_agent
    def update(self, agent, x):
        x += 1
