"""One agent's problem: its policy gradients and its scores, on a finite model or through `env.step`.

g = mean over rollouts of sum_t gamma^t (G_t - b(s_t, t)) grad log pi(a_t | s_t)
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.baseline import Baseline, rewards_to_go
from fedrl.algorithms.federated.exact import exact_gradient, with_exploring_starts
from fedrl.algorithms.federated.objective import MeanValue
from fedrl.algorithms.federated.policies import NetworkClass, PolicyClass
from fedrl.algorithms.federated.sampled import sampled_gradient, sampled_rollouts
from fedrl.core.distributions import Categorical
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import agent_env, env_spec
from fedrl.core.episodes import chooser, score
from fedrl.core.evaluator import Episodes
from fedrl.core.rollouts import RolloutBatch, roll_out
from fedrl.core.scaling import input_sums
from fedrl.core.sections import AgentSpec
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError, NotFiniteError
from fedrl.tabular.penalties import penalty_step
from fedrl.tabular.sampling import END, Sampler, read_only, sampler
from fedrl.transport.messages import Arrays
from fedrl_envs.mdp import MDP

_DWARFING = 1000  # times every better reward
_SUMMED_NUMBERS, _SUMMED_ROWS = 2**14, 256  # of a call's observations: whichever is more


class Task(ABC):
    """`history` belongs to the caller, and holds what the baseline has learnt from earlier batches."""

    def __init__(self, policies: PolicyClass, number: int) -> None:
        self.policies, self.settings, self.stream = policies, policies.settings, (policies.setup.seed, number)

    @abstractmethod
    def collect(self, parameters: Array, round_: int, step: int, history: list[Any]) -> RolloutBatch: ...

    @abstractmethod
    def distribution(self, parameters: Array, batch: RolloutBatch) -> Categorical: ...

    @abstractmethod
    def backward(self, batch: RolloutBatch, gradient: Array) -> Array: ...

    @abstractmethod
    def score(self, parameters: Array, deterministic: bool, episodes: Episodes) -> Metrics: ...

    @abstractmethod
    def warm_up(self) -> None:
        """Load the compiled code that gradients need. It steps no env."""

    def gradient(self, parameters: Array, round_: int, step: int, history: list[Any]) -> tuple[Array, int]:
        """With the env steps that it took."""
        batch = self.collect(parameters, round_, step, history)
        return self.differentiate(parameters, batch), len(batch.actions)

    def differentiate(self, parameters: Array, batch: RolloutBatch, weights: Array | None = None) -> Array:
        advantages = batch.advantages if weights is None else batch.advantages * weights[batch.rollouts]
        by_outputs = self.distribution(parameters, batch).log_probability_gradient(batch.actions, advantages)
        return self.backward(batch, by_outputs)

    def begin(self, scaling: Arrays, observe: bool) -> None:  # noqa: B027
        """Scale the inputs like this from now on. With `observe`, keep the `observations`."""

    def observations(self) -> Array:
        """A sample of those since `begin`."""
        raise InputError("A finite model has no inputs to scale.")

    def input_sums(self, observations: Array) -> Array:
        assert isinstance(self.policies, NetworkClass)
        return input_sums(observations, self.policies.model.features)

    def close(self) -> None:  # noqa: B027
        """Release the envs."""


class ModelTask(Task):
    """The policy fills in a table of logits, and the table's gradient goes back through it."""

    def __init__(
        self, policies: PolicyClass, number: int, model: MDP, samplers: dict[object, Sampler]
    ) -> None:
        """Agents that share their dynamics share an entry of `samplers`."""
        super().__init__(policies, number)
        settings = self.settings
        self._objective = MeanValue([model], np.ones(1), settings.gamma, settings.entropy)
        self._model = with_exploring_starts(model) if settings.exploring_starts else model
        if settings.gradient == "sampled":
            key = None if policies.problem.shared_dynamics else number
            self._sampler = samplers[key] = samplers.get(key) or sampler(self._model)
            self._rollouts: Any = (
                settings.gamma,
                settings.entropy,
                settings.horizon,
                settings.batch_size,
                settings.baseline,
            )
            # A huge penalty outweighs all else even where no rollout meets it, so its part is taken exactly.
            self._rewards, self._penalties = read_only(model.rewards), None
            if settings.baseline and (jump := penalty_step(model, _DWARFING)):
                self._penalties = replace(self._model, rewards=model.rewards * (model.rewards <= -jump[1]))
                self._rewards = read_only(model.rewards - self._penalties.rewards)

    def gradient(self, parameters: Array, round_: int, step: int, history: list[Any]) -> tuple[Array, int]:
        logits, settings = read_only(self.policies.logits(parameters)), self.settings
        if settings.gradient == "exact":
            gradient, env_steps = exact_gradient(self._model, logits, settings.gamma, settings.entropy), 0
        else:
            gradient, env_steps = sampled_gradient(*self._arguments(logits, self._rewards, round_, step))
            if self._penalties:
                gradient += exact_gradient(self._penalties, logits, settings.gamma).reshape(-1)
        return self.policies.backward(gradient), env_steps

    def collect(self, parameters: Array, round_: int, step: int, history: list[Any]) -> RolloutBatch:
        if self.settings.gradient == "exact":
            raise InputError("This strategy collects rollouts, so it takes no `gradient: exact`.")
        logits, rewards = read_only(self.policies.logits(parameters)), read_only(self._model.rewards)
        *_, states, actions, advantages = sampled_rollouts(*self._arguments(logits, rewards, round_, step))
        times, rollouts = taken = np.nonzero(states != END)
        visited, chosen = states[taken], actions[taken].astype(np.int64)
        steps = visited, self._model.mask[visited], chosen, rewards[visited, chosen], advantages[taken]
        return RolloutBatch(states.shape[1], rollouts, times, *steps)

    def distribution(self, parameters: Array, batch: RolloutBatch) -> Categorical:
        return Categorical(
            self.policies.logits(parameters).reshape(self._model.mask.shape)[batch.inputs], batch.valid
        )

    def backward(self, batch: RolloutBatch, gradient: Array) -> Array:
        table = np.zeros(self._model.mask.shape)
        np.add.at(table, batch.inputs, gradient)
        return self.policies.backward(table)

    def score(self, parameters: Array, deterministic: bool, episodes: Episodes) -> Metrics:
        return self._objective.rows(self.policies.logits(parameters), deterministic, episodes, [0])[0]

    def warm_up(self) -> None:
        self.gradient(self.policies.first_parameters(), 0, 0, [])

    def _arguments(self, logits: Array, rewards: Array, round_: int, step: int) -> Any:
        return logits, rewards, *self._sampler, *self._rollouts, (*self.stream, round_, step)


class EnvTask(Task):
    """Its envs are made where it first runs."""

    policies: NetworkClass

    def __init__(self, policies: NetworkClass, number: int, spec: AgentSpec) -> None:
        super().__init__(policies, number)
        self._spec, self._env_spec = spec, env_spec(policies.setup)
        self._seen: list[Array] | None = None

    def begin(self, scaling: Arrays, observe: bool) -> None:
        self.policies.model.set_features(self.policies.features(scaling))
        self._seen = [np.empty((0, self.policies.model.layout.size))] if observe else None

    def observations(self) -> Array:
        seen, self._seen = np.concatenate(self._seen or []), None
        return seen[:: len(seen) // max(_SUMMED_NUMBERS // seen.shape[1], _SUMMED_ROWS) + 1]

    def collect(self, parameters: Array, round_: int, step: int, history: list[Any]) -> RolloutBatch:
        settings, model = self.settings, self.policies.model
        model.network.set_parameters(parameters)
        with self._runners[0].generators:
            batch = roll_out(
                model, self._runners, settings.horizon or 1, (*self.stream, round_, step), self._seen
            )
        paid = batch.rewards
        if settings.entropy:
            paid = paid - settings.entropy * self.distribution(parameters, batch).log_probability(
                batch.actions
            )
        returns = rewards_to_go(paid, batch.rollouts, batch.size, settings.gamma)
        if settings.baseline:
            inputs = batch.inputs[:, :0] if model.encode.listed else batch.inputs
            returns -= self._baseline(inputs, batch.times, batch.rollouts, returns, history)
        return batch._replace(advantages=settings.gamma**batch.times * returns / batch.size)

    def distribution(self, parameters: Array, batch: RolloutBatch) -> Categorical:
        network = self.policies.model.network
        network.set_parameters(parameters)
        logits = network.forward(batch.inputs).copy()
        if self.settings.module and not np.allclose(
            logits, network.predict(batch.inputs), rtol=1e-3, atol=1e-5, equal_nan=True
        ):
            raise InputError(
                f"{self.settings.module} differs between training and acting, which biases the gradient. "
                "Remove its dropout and batch normalisation."
            )
        return Categorical(logits, batch.valid)

    def backward(self, batch: RolloutBatch, gradient: Array) -> Array:
        return self.policies.backward(gradient)

    def score(self, parameters: Array, deterministic: bool, episodes: Episodes) -> Metrics:
        model, runner = self.policies.model, self._runners[0]
        model.network.set_parameters(parameters)
        runner.stream = (*self.stream, episodes.stream)
        try:
            scores = score(
                runner, chooser(model.predict_one, deterministic, *runner.stream), range(episodes.number)
            )
        except NotFiniteError:
            return {"eval_return": np.nan}
        return {**scores, "masked": runner.masked}

    def warm_up(self) -> None:
        self.policies.first_parameters()

    def close(self) -> None:
        for runner in vars(self).pop("_runners", []):
            runner.env.close()

    @cached_property
    def _runners(self) -> list[EnvRunner]:
        make = partial(agent_env, self.policies.setup, self._spec, self._env_spec)
        first, copies = EnvRunner(make()), [make() for _ in range(1, self.settings.batch_size or 1)]
        with first.generators:
            return [first, *(EnvRunner(copy, copy_of=first) for copy in copies)]

    @cached_property
    def _baseline(self) -> Baseline:
        spec, horizon = self._runners[0].env.spec, self.settings.horizon or 1
        return Baseline(self.settings.gamma, min(horizon, (spec and spec.max_episode_steps) or horizon))
