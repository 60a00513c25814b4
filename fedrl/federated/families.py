"""What a federation can learn: a table or a network on finite models, or a network on any env."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fedrl.environments import agent_env, env_spec, import_user_modules
from fedrl.errors import InputError
from fedrl.federated.agent import Estimator
from fedrl.federated.estimators import Exact, Sampled, with_exploring_starts
from fedrl.federated.members import Member
from fedrl.federated.objective import Objective
from fedrl.federated.rules import Vector
from fedrl.federated.step_size import NETWORK_REACH, TABLE_REACH, entropy_limit
from fedrl.job.federated import FederatedSettings
from fedrl.job.schema import Job
from fedrl.layout import Layout
from fedrl.networks.features import Features
from fedrl.runs.policy import Policy
from fedrl.tabular.sampling import read_only, sampler

MAX_STEPS_A_GRADIENT = 10**8
_MOST_INPUTS_OF_ALL_STATES = 2 * 10**7
_FIRST_LOGITS = 0.01  # the scale of a new network's last layer, so that its policy is nearly uniform


class Family(ABC):
    objective: Objective | None = None
    """Exact scores, where there are models."""
    reach, lr_limit = NETWORK_REACH, np.inf

    def __init__(self, job: Job, settings: FederatedSettings, members: list[Member]) -> None:
        self.job, self.settings, self.members = job, settings, members

    @abstractmethod
    def start(self) -> Vector: ...

    @abstractmethod
    def estimators(self) -> list[Estimator]: ...

    @abstractmethod
    def policy(self, parameters: Vector) -> Policy: ...

    def logits(self, parameters: Vector) -> Vector:
        """Of every state and action of the models."""
        return parameters


def family_for(job: Job, members: list[Member]) -> Family:
    settings, first = job.algorithm, members[0]
    assert isinstance(settings, FederatedSettings)
    on_model = all(member.model is not None for member in members)
    if on_model and settings.asks_for_network:
        layout = Layout.of(first.observation_space)
        on_model = (layout.states or 0) * Features.unscaled(layout).size <= _MOST_INPUTS_OF_ALL_STATES
    if settings.gradient == "exact" and not on_model:
        raise InputError(
            "gradient: exact needs a finite model for every agent, small enough to go through whole."
        )
    settings = settings.resolved(on_model, len(members))
    steps = (settings.horizon or 0) * (settings.batch_size or 0)
    if settings.gradient == "sampled" and steps > MAX_STEPS_A_GRADIENT:
        raise InputError(
            f"algorithm.horizon x algorithm.batch_size is {settings.horizon:,} x {settings.batch_size:,}, "
            f"and one gradient may take at most {MAX_STEPS_A_GRADIENT:,} steps."
        )
    kind = NetworkOnEnvs if not on_model else NetworkOnModels if settings.asks_for_network else TableOnModels
    return kind(job.model_copy(update={"algorithm": settings}), settings, members)


class _OnModels(Family):
    objective: Objective

    def __init__(self, job: Job, settings: FederatedSettings, members: list[Member]) -> None:
        super().__init__(job, settings, members)
        models = [member.model for member in members if member.model is not None]
        shares = np.array([member.share for member in members])
        self.objective, self.mask = (
            Objective(models, shares, settings.gamma, settings.entropy),
            models[0].mask,
        )

    def _table_estimators(self, exploring: bool) -> list[Estimator]:
        settings, shared_dynamics = self.settings, self.objective.shared_dynamics
        models = [with_exploring_starts(model) if exploring else model for model in self.objective.models]
        if settings.gradient == "exact":
            return [Exact(model, settings.gamma, settings.entropy) for model in models]
        assert settings.horizon and settings.batch_size
        shared = sampler(models[0]) if shared_dynamics else None
        rollouts = (settings.gamma, settings.entropy, settings.horizon, settings.batch_size, self.job.seed)
        return [
            Sampled(shared or sampler(model), read_only(model.rewards), *rollouts, agent, settings.baseline)
            for agent, model in enumerate(models)
        ]


class TableOnModels(_OnModels):
    def __init__(self, job: Job, settings: FederatedSettings, members: list[Member]) -> None:
        super().__init__(job, settings, members)
        self.reach, self.lr_limit = TABLE_REACH, entropy_limit(settings.gamma, settings.entropy)

    def start(self) -> Vector:
        return np.zeros(self.mask.size)

    def estimators(self) -> list[Estimator]:
        one_optimum = self.objective.shared_dynamics or self.settings.name == "local-pg"
        return self._table_estimators(exploring=self.settings.lr is None and one_optimum)

    def policy(self, parameters: Vector) -> Policy:
        spaces = self.members[0].observation_space, self.members[0].action_space
        return Policy.tabular(*spaces, parameters.reshape(self.mask.shape), self.mask, stochastic=True)


@dataclass
class _Workbench:
    """One network for all the agents in a process, built there. Each use begins by setting its parameters."""

    job: Job
    layout: Layout
    actions: Any
    _built: dict[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def __call__(self) -> Any:
        if not self._built:
            from fedrl.networks.model import Model

            assert isinstance(self.job.algorithm, FederatedSettings)
            import_user_modules(self.job)
            shape = self.layout, Features.scaled(self.layout), int(self.actions.n)
            self._built["model"] = Model(self.job.algorithm, *shape, self.job.seed, last_scale=_FIRST_LOGITS)
        return self._built["model"]

    def every_logit(self, parameters: Vector) -> Vector:
        model = self()
        if "inputs" not in self._built:
            self._built["inputs"] = model.inputs(self.layout.every_observation())
        model.network.set_parameters(parameters)
        return np.asarray(model.network.forward(self._built["inputs"]), np.float64).reshape(-1)


class _Network(Family):
    mask: Any = None

    def __init__(self, job: Job, settings: FederatedSettings, members: list[Member]) -> None:
        super().__init__(job, settings, members)
        self.bench = _Workbench(job, Layout.of(members[0].observation_space), members[0].action_space)
        self._start: Vector = self.bench().network.get_parameters()

    def start(self) -> Vector:
        return self._start

    def policy(self, parameters: Vector) -> Policy:
        model = self.bench()
        model.network.set_parameters(parameters)
        return Policy(
            model.layout, model.saved(self.job.code), int(self.bench.actions.start), True, self.mask
        )


class NetworkOnModels(_Network, _OnModels):
    """The network fills in a table, and the table's gradient goes back through it."""

    def estimators(self) -> list[Estimator]:
        return [
            partial(_through_network, self.bench, table) for table in self._table_estimators(exploring=False)
        ]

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
    def estimators(self) -> list[Estimator]:
        from fedrl.federated.rollouts import Rollouts

        alone, spec = self.job.model_copy(update={"agents": None}), env_spec(self.job)
        return [
            Rollouts(
                partial(agent_env, alone, member.entry, spec), self.bench, self.settings, self.job.seed, agent
            )
            for agent, member in enumerate(self.members)
        ]
