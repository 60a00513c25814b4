"""What a federation can learn: a table or a network on finite models, or a network on any env."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fedrl.algorithms.federated.agent import Agent, Estimator
from fedrl.algorithms.federated.estimators import Exact, Sampled, with_exploring_starts
from fedrl.algorithms.federated.members import Member, Terms
from fedrl.algorithms.federated.rules import Vector
from fedrl.algorithms.federated.settings import FederatedSettings
from fedrl.algorithms.federated.step_size import NETWORK_REACH, TABLE_REACH, entropy_limit
from fedrl.core.environments import agent_env, env_spec, import_user_modules
from fedrl.core.features import Features
from fedrl.core.policy import Policy, Table
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl.tabular.sampling import Sampler, read_only, sampler
from fedrl_envs.mdp import MDP

MAX_STEPS_A_GRADIENT = 10**8
_MOST_INPUTS_OF_ALL_STATES = 2 * 10**7
_FIRST_LOGITS = 0.01  # the scale of a new network's last layer, so that its policy is nearly uniform


def family_for(job: Job, terms: Terms, agents: int) -> "Family":
    settings, on_model = job.algorithm, terms.mask is not None
    assert isinstance(settings, FederatedSettings)
    if on_model and settings.asks_for_network:
        inputs = (terms.layout.states or 0) * Features.unscaled(terms.layout).size
        on_model = inputs <= _MOST_INPUTS_OF_ALL_STATES
    if settings.gradient == "exact" and not on_model:
        raise InputError(
            "gradient: exact needs a finite model for every agent, small enough to go through whole."
        )
    settings = settings.resolved(on_model, agents)
    steps = (settings.horizon or 0) * (settings.batch_size or 0)
    if settings.gradient == "sampled" and steps > MAX_STEPS_A_GRADIENT:
        raise InputError(
            f"algorithm.horizon x algorithm.batch_size is {settings.horizon:,} x {settings.batch_size:,}, "
            f"and one gradient may take at most {MAX_STEPS_A_GRADIENT:,} steps."
        )
    kind = NetworkOnEnvs if not on_model else NetworkOnModels if settings.asks_for_network else TableOnModels
    return kind(job.model_copy(update={"algorithm": settings}), settings, terms)


class Family(ABC):
    """It needs only the terms, so a server that knows no agent's env has one too."""

    on_model = True
    reach, lr_limit = NETWORK_REACH, np.inf
    start: Vector

    def __init__(self, job: Job, settings: FederatedSettings, terms: Terms) -> None:
        self.job, self.settings, self.terms = job, settings, terms
        self._shared_sampler: Sampler | None = None

    def agent(self, member: Member, number: int) -> Agent:
        usual = self.settings.local_steps or 1
        steps, estimate = member.entry.local_steps or usual, self.estimator(member, number)
        score = getattr(estimate, "score", None)
        return Agent(estimate, steps, usual / steps, score, member.name, self._warm_up(estimate))

    @abstractmethod
    def estimator(self, member: Member, number: int) -> Estimator: ...

    @abstractmethod
    def policy(self, parameters: Vector) -> Policy: ...

    def logits(self, parameters: Vector) -> Vector:
        """Of every state and action of the models."""
        return parameters

    def _warm_up(self, estimate: Estimator) -> Callable[[], object]:
        return partial(estimate, self.start, 0, 0)

    def _table_estimator(self, model: MDP, number: int) -> Estimator:
        settings = self.settings
        if settings.gradient == "exact":
            return Exact(model, settings.gamma, settings.entropy)
        assert settings.horizon and settings.batch_size
        tables = self._shared_sampler or sampler(model)
        if self.terms.shared_dynamics:
            self._shared_sampler = tables
        rollouts = settings.gamma, settings.entropy, settings.horizon, settings.batch_size
        return Sampled(tables, read_only(model.rewards), *rollouts, self.job.seed, number, settings.baseline)


class TableOnModels(Family):
    def __init__(self, job: Job, settings: FederatedSettings, terms: Terms) -> None:
        super().__init__(job, settings, terms)
        self.reach, self.lr_limit = TABLE_REACH, entropy_limit(settings.gamma, settings.entropy)
        self.start = np.zeros((terms.layout.states or 0) * terms.actions)

    def estimator(self, member: Member, number: int) -> Estimator:
        assert member.model is not None
        one_optimum = self.terms.shared_dynamics or self.settings.name == "local-pg"
        exploring = self.settings.lr is None and one_optimum
        return self._table_estimator(
            with_exploring_starts(member.model) if exploring else member.model, number
        )

    def policy(self, parameters: Vector) -> Policy:
        terms = self.terms
        return Policy(
            terms.layout, Table(parameters.reshape(-1, terms.actions)), terms.first_action, True, terms.mask
        )


@dataclass
class _Workbench:
    """One network for all the agents in a process, built there. Each use begins by setting its parameters."""

    job: Job
    terms: Terms
    _built: dict[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def __call__(self) -> Any:
        if not self._built:
            from fedrl.core.model import Model

            assert isinstance(self.job.algorithm, FederatedSettings)
            import_user_modules(self.job)
            shape = self.terms.layout, Features.scaled(self.terms.layout), self.terms.actions
            self._built["model"] = Model(self.job.algorithm, *shape, self.job.seed, last_scale=_FIRST_LOGITS)
        return self._built["model"]

    def every_logit(self, parameters: Vector) -> Vector:
        model = self()
        if "inputs" not in self._built:
            self._built["inputs"] = model.inputs(self.terms.layout.every_observation())
        model.network.set_parameters(parameters)
        return np.asarray(model.network.forward(self._built["inputs"]), np.float64).reshape(-1)


class _Network(Family):
    def __init__(self, job: Job, settings: FederatedSettings, terms: Terms) -> None:
        super().__init__(job, settings, terms)
        self._without_agents = job.model_copy(update={"agents": None})  # a host needs only its own
        self.bench = _Workbench(self._without_agents, terms)
        self.start = self.bench().network.get_parameters()

    def policy(self, parameters: Vector) -> Policy:
        model, terms = self.bench(), self.terms
        model.network.set_parameters(parameters)
        return Policy(terms.layout, model.saved(self.job.code), terms.first_action, True, terms.mask)


class NetworkOnModels(_Network):
    """The network fills in a table, and the table's gradient goes back through it."""

    def estimator(self, member: Member, number: int) -> Estimator:
        assert member.model is not None
        return partial(_through_network, self.bench, self._table_estimator(member.model, number))

    def logits(self, parameters: Vector) -> Vector:
        return self.bench.every_logit(parameters)


def _through_network(
    bench: _Workbench, table: Estimator, parameters: Vector, round_: int, step: int
) -> tuple[Vector, int]:
    gradient, env_steps = table(bench.every_logit(parameters), round_, step)
    model = bench()
    model.network.backward(gradient.reshape(-1, model.outputs).astype(np.float32))
    return model.network.gradient().copy(), env_steps


class NetworkOnEnvs(_Network):
    on_model = False

    def estimator(self, member: Member, number: int) -> Estimator:
        from fedrl.algorithms.federated.rollouts import Rollouts

        make_env = partial(agent_env, self._without_agents, member.entry, env_spec(self.job))
        return Rollouts(make_env, self.bench, self.settings, self.job.seed, number)

    def _warm_up(self, estimate: Estimator) -> Callable[[], object]:
        return self.bench
