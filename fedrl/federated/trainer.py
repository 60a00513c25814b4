"""The federated algorithms as Trainers."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fedrl.environments import checksum, user_modules
from fedrl.errors import InputError
from fedrl.federated.agent import Agent, Estimator
from fedrl.federated.estimators import Exact, Sampled, with_exploring_starts
from fedrl.federated.members import gather
from fedrl.federated.objective import Objective
from fedrl.federated.placement import Placement, place
from fedrl.federated.rules import Vector
from fedrl.federated.server import Server, ServerState
from fedrl.federated.step_size import entropy_limit
from fedrl.job.federated import FederatedSettings
from fedrl.job.schema import Job
from fedrl.runs.policy import Policy
from fedrl.runs.trainer import Metrics, State, Trainer
from fedrl.tabular.sampling import read_only, sampler

log = logging.getLogger("fedrl")

MAX_STEPS_A_GRADIENT = 10**8


def build(job: Job) -> Trainer:
    return LocalTrainer(job) if job.algorithm.name == "local-pg" else FederatedTrainer(job)


class _Federation(Trainer):
    """What the algorithms share: the agents, where they run, and how a policy is scored."""

    unit = "round"
    _placement: Placement

    def __init__(self, job: Job) -> None:
        assert isinstance(job.algorithm, FederatedSettings)
        self.settings = settings = _with_horizon(job.algorithm)
        self.job = job.model_copy(update={"algorithm": settings})
        self.members = gather(job)
        models = [member.model for member in self.members if member.model is not None]
        if len(models) < len(self.members):
            raise InputError(f"{settings.name} needs an env with a finite model, and {job.env.id} has none.")
        weights = np.array([member.weight for member in self.members])
        weights /= weights.max()
        self.objective = Objective(models, weights / weights.sum(), settings.gamma, settings.entropy)
        self.reports = frozenset({"gap"} if self.objective.shared_dynamics else ())
        self.server = Server(
            names=[member.name for member in self.members],
            weights=weights,
            corrected=settings.name != "fedavg-pg",
            local_steps=settings.local_steps,
            lr=settings.lr,
            server_lr=settings.server_lr,
            lr_limit=entropy_limit(settings.gamma, settings.entropy),
        )
        self._start = ServerState.start(np.zeros(models[0].mask.size))

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        agents = [Agent(estimate, self.settings.local_steps) for estimate in self._estimators()]
        agents[0].estimate(self._start.parameters, 0, 0)  # compiles once, here, and not in every actor
        with place(
            self.server, agents, self.job.resources, address, user_modules(self.job)
        ) as self._placement:
            yield

    def fingerprint(self) -> int:
        return checksum(self.objective.models)

    def _estimators(self) -> list[Estimator]:
        models, settings = self.objective.models, self.settings
        if settings.lr is None and (self.objective.shared_dynamics or settings.name == "local-pg"):
            models = [with_exploring_starts(model) for model in models]
        if settings.gradient == "exact":
            return [Exact(model, settings.gamma, settings.entropy) for model in models]
        assert settings.horizon is not None
        shared = sampler(models[0]) if self.objective.shared_dynamics else None
        rollouts = (settings.gamma, settings.entropy, settings.horizon, settings.batch_size, self.job.seed)
        return [
            Sampled(shared or sampler(model), read_only(model.rewards), *rollouts, agent)
            for agent, model in enumerate(models)
        ]

    def _policy(self, parameters: Vector) -> Policy:
        member, mask = self.members[0], self.objective.models[0].mask
        spaces = member.observation_space, member.action_space
        return Policy.tabular(*spaces, parameters.reshape(mask.shape), mask, stochastic=True)

    def _summary(self, value: float, /, **columns: list[Any]) -> Metrics:
        summary: Metrics = self.objective.summary(value)
        columns = {"name": self.server.names, "weight": self.objective.shares.tolist(), **columns}
        summary["agents"] = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        return summary


class FederatedTrainer(_Federation):
    """`fast-fedpg` and `fedavg-pg`: one policy for all."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.state = self._start
        self._dropped: Counter[str] = Counter()

    @property
    def position(self) -> int:
        return self.state.round

    def advance(self, until: int) -> list[Metrics]:
        self.state, rows = self._placement.play(self.state, until)
        for row in rows:
            for name in row.get("dropped", ()):
                if name not in self._dropped:
                    log.warning("%s gave no finite reply in round %d, and was left out.", name, row["rounds"])
                self._dropped[name] += 1
        return rows

    def evaluate(self) -> Metrics:
        values = self.objective.values(self.state.parameters)
        return {
            **self.objective.scores(float(self.objective.shares @ values)),
            "agent_values": values.tolist(),
        }

    def summary(self) -> Metrics:
        scores = self.evaluate()
        dropped = [self._dropped[name] for name in self.server.names]
        summary = self._summary(scores["value"], value=scores["agent_values"], dropped_rounds=dropped)
        return {"env_steps": self.state.env_steps, **summary}

    def policy(self) -> Policy:
        return self._policy(self.state.parameters)

    def get_state(self) -> State:
        return {
            "server": self.state._asdict(),
            "dropped": [self._dropped[name] for name in self.server.names],
        }

    def set_state(self, state: State) -> None:
        self.state = ServerState(**state["server"])
        self._dropped = +Counter(dict(zip(self.server.names, state["dropped"], strict=True)))


class LocalTrainer(_Federation):
    """`local-pg`: a policy for each agent. Its value is the mean over those policies of their mean value."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.states = [self._start] * len(self.members)

    @property
    def position(self) -> int:
        return self.states[0].round

    def advance(self, until: int) -> list[Metrics]:
        self.states = self._placement.play_alone(self.states, until)
        return []

    def evaluate(self) -> Metrics:
        values = np.array([self.objective.values(state.parameters) for state in self.states])
        mean_values = values @ self.objective.shares
        return {
            "env_steps": sum(state.env_steps for state in self.states),
            **self.objective.scores(float(self.objective.shares @ mean_values)),
            "agent_values": values.diagonal().tolist(),
            "agent_mean_values": mean_values.tolist(),
        }

    def summary(self) -> Metrics:
        scores = self.evaluate()
        summary = self._summary(
            scores["value"], value=scores["agent_values"], mean_value=scores["agent_mean_values"]
        )
        return {"env_steps": scores["env_steps"], **summary}

    def policy(self) -> None:
        return None

    def agent_policies(self) -> dict[str, Policy]:
        named = zip(self.server.names, self.states, strict=True)
        return {name: self._policy(state.parameters) for name, state in named}

    def get_state(self) -> State:
        return {"agents": [state._asdict() for state in self.states]}

    def set_state(self, state: State) -> None:
        self.states = [ServerState(**agent) for agent in state["agents"]]


def _with_horizon(settings: FederatedSettings) -> FederatedSettings:
    horizon = settings.horizon or (math.ceil(math.log(0.01, settings.gamma)) if settings.gamma else 1)
    if settings.gradient == "sampled" and horizon * settings.batch_size > MAX_STEPS_A_GRADIENT:
        raise InputError(
            f"algorithm.horizon x algorithm.batch_size is {horizon:,} x {settings.batch_size:,}, "
            f"and one gradient may take at most {MAX_STEPS_A_GRADIENT:,} steps."
        )
    return settings.model_copy(update={"horizon": horizon})
