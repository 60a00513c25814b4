"""Agents in this process."""

from collections.abc import Mapping

from fedrl.stopping import waiting_for
from fedrl.transport.messages import Call, Callee, Reply, Transport


class Host(Transport):
    def __init__(self, agents: Mapping[int, Callee]) -> None:
        self.agents = agents

    def ask(self, calls: Mapping[int, Call]) -> dict[int, Reply]:
        replies = {}
        for number, call in calls.items():
            with waiting_for((agent := self.agents[number]).name):
                replies[number] = agent.answer(call)
        return replies

    def warm_up(self) -> None:
        """So that the first round takes no longer than the others. All agents run the same code."""
        next(iter(self.agents.values())).warm_up()

    def close(self) -> None:
        for agent in self.agents.values():
            agent.close()
