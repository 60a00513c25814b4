"""A federation's agents as its trainer sees them: here, with their envs at hand, or at sites elsewhere."""

from contextlib import AbstractContextManager
from typing import Protocol

from fedrl.algorithms.federated.agent import Host
from fedrl.algorithms.federated.families import Family
from fedrl.algorithms.federated.members import Terms, agent_entries, gather, terms_of
from fedrl.algorithms.federated.placement import Placement, place
from fedrl.algorithms.federated.server import Server
from fedrl.core.sections import AgentSpec
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl_envs.mdp import MDP


class Roster(Protocol):
    entries: list[AgentSpec]
    terms: Terms
    models: list[MDP]
    """Empty where they are not at hand."""

    def placed(
        self, server: Server, family: Family, address: str | None
    ) -> AbstractContextManager[Placement]: ...


class OwnAgents:
    def __init__(self, job: Job) -> None:
        if dict(job.algorithm)["timeout"] and job.resources.actors == 0:
            raise InputError(
                "algorithm.timeout needs actors: nothing can cut short an agent in this process."
            )
        self.entries = agent_entries(job)
        self._members = gather(job, self.entries)
        self.terms = terms_of(self._members)
        self.models = [member.model for member in self._members if member.model is not None]

    def placed(
        self, server: Server, family: Family, address: str | None
    ) -> AbstractContextManager[Placement]:
        agents = [family.agent(member, number) for number, member in enumerate(self._members)]
        Host({0: agents[0]}).warm_up()  # compiles once, here, and not in every actor
        return place(server, agents, family.job, address)
