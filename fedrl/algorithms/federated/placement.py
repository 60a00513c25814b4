"""Making a federation's agents, and giving them a place to run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.participant import Participant
from fedrl.algorithms.federated.policies import NetworkClass, PolicyClass
from fedrl.algorithms.federated.server import Server
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.specs import agent_specs, inspect_envs
from fedrl.algorithms.federated.tasks import EnvTask, ModelTask, Task
from fedrl.core.sections import AgentSpec, Setup
from fedrl.core.trainer import warn_unused
from fedrl.errors import InputError
from fedrl.tabular.sampling import Sampler
from fedrl.transport.local import Host
from fedrl.transport.messages import Transport
from fedrl.transport.quorum import Quorum
from fedrl.user_code import user_modules
from fedrl_envs.mdp import MDP


def make_agent(
    policies: PolicyClass, number: int, spec: AgentSpec, model: MDP | None, samplers: dict[object, Sampler]
) -> Agent:
    task: Task
    if policies.on_model and model:
        task = ModelTask(policies, number, model, samplers)
    else:
        assert isinstance(policies, NetworkClass)
        task = EnvTask(policies, number, spec)
    usual = policies.settings.local_steps or 1
    return Agent(str(spec.name), task, spec.local_steps or usual, usual / (spec.local_steps or usual))


class Placement:
    """The job's own agents, in this process or on Ray. Sites have a placement of the same form."""

    hands_back_memory = True

    def __init__(self, settings: StrategySettings, setup: Setup) -> None:
        if settings.timeout and setup.resources.actors == 0:
            raise InputError(
                "algorithm.timeout needs actors: nothing can cut short an agent in this process."
            )
        self._setup, self.specs = setup, agent_specs(setup)
        self.problem, self.models = inspect_envs(setup, self.specs, settings.asks_for_network)

    def participants(self, server: Server, policies: PolicyClass) -> list[Participant]:
        samplers: dict[object, Sampler] = {}
        models: list[MDP | None] = [*self.models] or [None] * len(self.specs)
        return [
            Participant(make_agent(policies, number, spec, model, samplers), server)
            for number, (spec, model) in enumerate(zip(self.specs, models, strict=True))
        ]

    @contextmanager
    def connected(self, server: Server, policies: PolicyClass, address: str | None) -> Iterator[Transport]:
        agents, settings, resources = (
            self.participants(server, policies),
            policies.settings,
            self._setup.resources,
        )
        agents[0].warm_up()  # compiles once, here, and not in every actor
        if resources.actors == 0:
            warn_unused(address)
            with closing(Host(dict(enumerate(agents)))) as host:
                yield host
            return
        from fedrl.runtime.session import session

        with session(address, user_modules(self._setup)):
            from fedrl.transport.actors import OnRay

            quorum = Quorum(len(agents), settings.timeout, settings.quorum)
            with closing(OnRay(agents, quorum, resources, settings.device != "cpu")) as on_ray:
                on_ray.wait_until_ready()
                yield on_ray
