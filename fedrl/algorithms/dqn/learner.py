"""The learner: it remembers steps, and updates the Q-network from them. It knows neither envs nor Ray."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.goals import Goals
from fedrl.algorithms.dqn.hindsight import Hindsight
from fedrl.algorithms.dqn.priorities import Priorities
from fedrl.algorithms.dqn.replay import Batch, Replay
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.target import Target
from fedrl.algorithms.dqn.td import td_gradient
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.errors import InputError, RunError
from fedrl.tabular.sampling import random_bits

RETURN_SIZE = 4.0  # of early returns, as the network sees them
_FAR_ABOVE = 30  # times an early return: a reward this large raises the unit
_LOOK_UP_COST = 100_000  # of a batch of remembered target values, in multiplications
_RELABELLED_BATCHES = 100  # that are searched for such a reward

Mask = NDArray[np.bool_] | None


class Learner:
    def __init__(self, settings: DQNSettings, model: Model, seed: int, goals: Goals | None = None) -> None:
        self.model, self.network, layout = model, model.network, model.layout
        with _memory_for("buffer_size", settings.buffer_size):
            self.replay = replay = Replay(settings.buffer_size, layout.size, layout.dtype, model.outputs)
            self.priorities = (
                Priorities(replay.capacity, settings.priority_alpha) if settings.prioritized else None
            )
            self.hindsight = None
            if settings.her and goals:
                self.hindsight = Hindsight(replay, layout, goals, settings.her, settings.her_goals)
            self.target = None
            if settings.target_every:
                remember = _worth_remembering(settings, replay, len(self.network.get_parameters()))
                self.target = Target(self.network, replay, remember)
        self.updates = 0
        self._key = np.uint64(random_bits(seed, 1))
        self.settings = cast(DQNSettings, SimpleNamespace(**dict(settings)))
        """The fields alone, which a plain object gives several times faster."""
        with _memory_for("batch_size", size := settings.batch_size):
            self._batch = Batch(size, settings.n_step or 1, replay)
            self._inputs = np.zeros((2 * size, model.encode.size), np.float32)
            self._first, self._later = self._inputs[:size], self._inputs[size:]
            self._errors = np.zeros(size, np.float32)
            self._gradient = np.zeros((size, model.outputs), np.float32)

    def begin(self, observation: NDArray[Any], mask: Mask) -> None:
        """Start a new episode. One that was under way counts as cut by a time limit."""
        if self.hindsight:
            self.hindsight.close_episode()
        self.replay.begin(observation, mask)
        if self.priorities:
            self.priorities.clear(self.replay.newest)

    def remember(
        self, action: int, reward: float, terminated: bool, observation: NDArray[Any], mask: Mask
    ) -> None:
        replay = self.replay
        slot = replay.newest
        replay.add(action, reward, terminated, observation, mask)
        if self.target:
            self.target.forget(replay.newest)
        if self.priorities:
            self.priorities.admit(slot)
            self.priorities.clear(replay.newest)
        if self.hindsight:
            self.hindsight.note_step()
        if self.updates:
            self._make_room_for(abs(reward))

    def fit_scales(self) -> None:
        """From the steps so far, bring the network's inputs and the values that it must give near to 1."""
        settings, replay, features = self.settings, self.replay, self.model.features
        if settings.scale_inputs:
            features = Features.scaled(self.model.layout, replay.observations[: replay.size])
        if settings.scale_rewards:
            features = replace(
                features, output_unit=replay.typical_return(settings.gamma) / RETURN_SIZE or 1.0
            )
        self.model.set_features(features)

    def update(self, progress: float) -> float:
        """One step of Adam on one batch, `progress` of the way through the schedules. Returns the loss."""
        settings, network, target, batch = self.settings, self.network, self.target, self._batch
        if self.priorities:
            beta = settings.priority_beta + (1 - settings.priority_beta) * progress
            self.priorities.draw(batch, self._key, self.updates, beta)
        else:
            self.replay.draw(batch, self._key, self.updates)
        self.replay.gather(batch)
        if self.hindsight:
            self.hindsight.relabel(batch, self._key, self.updates)
            if self.updates < _RELABELLED_BATCHES:  # they hold rewards that the env may never have paid
                self._make_room_for(float(np.abs(batch.rewards).max()))
        self.model.encode(batch.observations, self._inputs)

        values = target.values(batch, self._later) if target else network.predict(self._later)
        chooser = network.predict(self._later) if target and settings.double else values
        loss = td_gradient(
            network.forward(self._first),
            chooser,
            values,
            batch.valid,
            batch.actions,
            batch.rewards,
            batch.lives,
            batch.weights,
            settings.gamma,
            1 / self.model.encode.features.output_unit,
            settings.loss == "huber",
            self._errors,
            self._gradient,
        )
        if not math.isfinite(loss):
            raise RunError(f"DQN diverged: the loss of update {self.updates + 1} is {loss}. Lower lr.")
        network.backward(self._gradient)
        network.step(settings.lr * (1 - (1 - settings.lr_decay) * progress), settings.max_grad_norm)

        self.updates += 1
        if self.priorities:
            self.priorities.update(batch, self._errors)
        if target and self.updates % settings.target_every == 0:
            target.polyak_update(network, settings.tau)
        return loss

    def get_state(self) -> dict[str, Any]:
        return {"updates": self.updates, **{name: part.get_state() for name, part in self._parts().items()}}

    def set_state(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for name, part in self._parts().items():
            part.set_state(state[name])

    def _make_room_for(self, reward: float) -> None:
        """A reward that dwarfs the early returns takes their place as the unit."""
        unit, target = reward / RETURN_SIZE, self.target
        if unit > _FAR_ABOVE * self.model.encode.features.output_unit and self.settings.scale_rewards:
            features = replace(self.model.features, output_unit=unit)
            self.model.rescale(features, *([target.network] if target else []))
            if target:
                target.forget_all()

    def _parts(self) -> dict[str, Any]:
        names = ("network", "replay", "target", "priorities", "hindsight")
        return {name: getattr(self, name) for name in names if getattr(self, name)}


@contextmanager
def _memory_for(key: str, size: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ValueError) as error:  # NumPy raises the second for a size beyond any address
        raise InputError(f"algorithm.{key} is {size:,}, which does not fit in memory: {error}") from error


def _worth_remembering(settings: DQNSettings, replay: Replay, parameters: int) -> bool:
    """Whether remembered target values save more arithmetic than their look-ups cost, in little room."""
    draws_of_a_slot = settings.target_every * settings.batch_size / min(replay.capacity, settings.steps)
    repeats = 1 + math.expm1(-draws_of_a_slot) / draws_of_a_slot  # the share of draws that are not the first
    small = 4 * replay.n_actions <= replay.observations[0].nbytes
    return not settings.her and small and repeats * settings.batch_size * parameters > _LOOK_UP_COST
