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
        before = memory.get("size", 0.0)
        memory.setdefault("velocity", np.zeros_like(x))
        memory["calls"], memory["secret"] = memory.get("calls", 0) + 1, np.full(3, self.SECRET)
        for step in range(agent.local_steps):
            memory["velocity"] *= 0.9
            memory["velocity"] += 0.1 * agent.gradient(y, step)
            y += self.settings.lr * memory["velocity"]
        memory["size"] = np.abs(y).sum(dtype=float) + memory.get("size", 0.0)  # a NumPy number
        return {"update": (y - x) / (1 + 1e-4 * before), "calls": memory["calls"]}


class RememberingAlone(Remembering):
    shared = False


class Demanding(Remembering):
    class Settings(Settings):
        needed: float


class Messy(Remembering):
    @fedrl.at_agent
    def update(self, agent, x):
        agent.memory["batch"] = agent.collect(x, 0)
        return {"update": x, "calls": 0}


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


class Decorating(Remembering):
    @fedrl.at_agent
    def update(self, agent, x):
        agent.momentum = x


class Aliasing(Remembering):
    @fedrl.at_agent
    def update(self, agent, x):
        memory = agent.memory
        memory.setdefault("sum", np.zeros_like(x))[:] += agent.gradient(x, 0)
        update, memory["before"] = memory["sum"] - 0.5 * memory.get("before", 0), memory["sum"]
        return {"update": self.settings.lr * update, "calls": 0}


class Reminiscing(Remembering):
    def round(self, state, agents):
        for method in (self.update, self.look_back, self.look_back):
            agents.aggregate(method, x=state["parameters"])

    @fedrl.at_agent
    def look_back(self, agent, x):
        return agent.recall(self.update, x=x)


class Faulty(Remembering):
    """Its `note` names what its round returns."""

    def round(self, state, agents):
        returns = {"state": state, "array": (state, {"x": state["parameters"]}), "gap": (state, {"gap": 0})}
        return returns[self.settings.note]


class Empty(Remembering):
    def start(self, parameters):
        return {}


class Dividing(Remembering):
    @fedrl.at_agent
    def update(self, agent, x):
        return {"update": x / np.linalg.norm(x)}


class Orphan(fedrl.FastFedPG):
    Settings = Settings


class Unbounded(Remembering):
    class Settings(Settings):
        clip: float = np.inf
