"""One agent's gradient and score for a network, on any env."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.federated.baseline import Baseline
from fedrl.algorithms.federated.messages import ScoreRequest
from fedrl.algorithms.federated.policy_gradient import logit_gradient, rewards_to_go, sample_actions
from fedrl.algorithms.federated.rules import Vector
from fedrl.algorithms.federated.settings import FederatedSettings
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.episodes import chooser, score
from fedrl.core.model import Model
from fedrl.core.streams import GlobalGenerators, seed_of
from fedrl.errors import InputError, NotFiniteError


class Steps(NamedTuple):
    """All steps of a batch of rollouts, by time."""

    inputs: NDArray[np.float32]
    valid: NDArray[np.bool_]
    policy: NDArray[np.float64]
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    times: NDArray[np.int64]
    rollouts: NDArray[np.int64]


class Rollouts:
    """Its envs are made where it first runs."""

    def __init__(
        self,
        make_env: Callable[[], Env],
        model: Callable[[], Model],
        settings: FederatedSettings,
        *stream: int,
    ) -> None:
        self._make_env, self._model, self._settings, self._stream = make_env, model, settings, stream

    def __call__(self, parameters: Vector, round_: int, step: int) -> tuple[Vector, int]:
        settings, network, count = self._settings, self._model().network, len(self._runners)
        network.set_parameters(parameters)
        try:
            with self._runners[0].generators:
                steps = self._roll(round_, step)
        except NotFiniteError:  # the server leaves this agent out of the round, and names it
            return np.full_like(parameters, np.nan), 0

        rewards = steps.rewards
        if settings.entropy:
            rewards = rewards - settings.entropy * np.log(
                steps.policy[np.arange(len(rewards)), steps.actions]
            )
        advantages = returns = rewards_to_go(rewards, steps.rollouts, count, settings.gamma)
        if settings.baseline:
            inputs = steps.inputs[:, :0] if self._model().encode.listed else steps.inputs
            advantages = returns - self._baseline(inputs, steps.times, steps.rollouts, returns, step)
        logits = network.forward(steps.inputs)
        if settings.module and not np.allclose(
            logits, network.predict(steps.inputs), rtol=1e-3, atol=1e-5, equal_nan=True
        ):
            raise InputError(
                f"{settings.module} differs between training and acting, which biases the gradient. "
                "Remove its dropout and batch normalisation."
            )
        network.backward(
            logit_gradient(steps.policy, steps.actions, settings.gamma**steps.times * advantages / count)
        )
        return network.gradient().copy(), len(rewards)

    def score(self, request: ScoreRequest) -> Vector:
        model, runner = self._model(), self._runners[0]
        model.network.set_parameters(request.parameters)
        runner.stream = (*self._stream, "evaluate")
        try:
            scores = score(
                runner,
                chooser(model.predict_one, True),
                range(request.first_episode, request.first_episode + request.episodes),
            )
        except NotFiniteError:
            scores = {}
        return np.array([scores.get("eval_return", np.nan), scores.get("success_rate", np.nan)])

    def close(self) -> None:
        for runner in vars(self).pop("_steppers", []):
            runner.env.close()

    @cached_property
    def _runners(self) -> list[EnvRunner]:
        shared = GlobalGenerators()
        return [EnvRunner(self._make_env(), generators=shared) for _ in range(self._settings.batch_size or 1)]

    @cached_property
    def _baseline(self) -> Baseline:
        spec, horizon = self._runners[0].env.spec, self._settings.horizon or 1
        return Baseline(self._settings.gamma, min(horizon, (spec and spec.max_episode_steps) or horizon))

    def _roll(self, round_: int, step: int) -> Steps:
        """The envs step together, so that one pass of the network serves them all."""
        model, horizon, live = self._model(), self._settings.horizon or 1, list(enumerate(self._runners))
        for rollout, runner in live:
            runner.stream = (*self._stream, round_, step)
            runner.reset(rollout)
        key, room = seed_of(*self._stream, round_, step, bits=63), horizon * len(live)
        raw = np.empty((len(live), model.layout.size), np.float32)
        inputs, valid = (
            np.empty((room, model.encode.size), np.float32),
            np.ones((room, model.outputs), np.bool_),
        )
        policy, actions = np.empty((room, model.outputs)), np.empty(room, np.int64)
        rewards: list[float] = []
        rollouts: list[int] = []
        counts: list[int] = []
        while live and len(counts) < horizon:
            first, count = len(rewards), len(live)
            for row, (_, runner) in enumerate(live):
                raw[row] = runner.observation
                if runner.masked:
                    valid[first + row] = runner.mask
            logits = model.network.predict(model.encode(raw[:count], inputs[first : first + count]))
            sample_actions(logits, valid, key, first, policy, actions)
            going = []
            for entry, action in zip(live, actions[first : first + count].tolist(), strict=False):
                reward, terminated, truncated = entry[1].step(action)
                rewards.append(reward)
                rollouts.append(entry[0])
                if not (terminated or truncated):
                    going.append(entry)
            live = going
            counts.append(count)
        kept = (array[: len(rewards)] for array in (inputs, valid, policy, actions))
        times = np.repeat(np.arange(len(counts)), counts)
        return Steps(*kept, np.array(rewards), times, np.array(rollouts))  # type: ignore[call-arg, arg-type]
