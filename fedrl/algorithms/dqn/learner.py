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
from fedrl.algorithms.dqn.scales import RETURN_SIZE, REWARD_LIMIT, reward_units, sample_observations
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.target import Target
from fedrl.algorithms.dqn.td import td_gradient
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.core.scaling import fitted, initial_features, only_woken
from fedrl.errors import InputError, RunError
from fedrl.tabular.sampling import random_bits

_LOOK_UP_COST = 100_000  # of a batch of remembered target values, in multiplications
_RELABELLED_BATCHES = 100  # that are searched for a reward that dwarfs the unit
_RISE, _FALL = 8, 30  # the factors by which the unit must be off to be replaced
_FEW = 128  # observations, whose fit is made afresh at each check
_LONGEST_GAP = 5000  # observations between two checks of the scales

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
        self.checked = 0
        """How many observations had been stored at the last check of the scales."""
        self._reward_limit = REWARD_LIMIT if settings.scale_rewards and not settings.her else math.inf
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
        if self.updates and abs(reward) > REWARD_LIMIT * self.model.encode.features.output_unit:
            self._follow_rewards(abs(reward))

    def check_scales(self, adopted: bool) -> None:
        """Keep the network's inputs, and the values that it must give, near to 1. Call it before updates.

        The first fit sets the features of an untrained network, unless its weights were `adopted`.
        """
        model, replay, settings = self.model, self.replay, self.settings
        new = replay.written - self.checked
        if new <= self.checked // 4 and new < _LONGEST_GAP:
            return
        afresh = not adopted and (not self.updates or replay.written < _FEW)
        self.checked, features = replay.written, model.features
        if settings.scale_inputs:
            old = initial_features(model.layout) if afresh else features
            if not model.layout.categorical.all():
                features = fitted(model.layout, old, sample_observations(replay, old, new, self._key))
            if not afresh and not model.can_rescale:
                features = only_woken(old, features) or old
        if afresh:
            unit = reward_units(replay, settings.gamma)[0] if settings.scale_rewards else 1.0
            self._change(replace(features, output_unit=unit or 1.0), keep_values=False)
            return
        if features is not model.features:
            self._change(features, keep_values=True)
        self._follow_rewards()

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
                self._follow_rewards(float(np.abs(batch.rewards).max()))
        encode = self.model.encode
        encode(batch.observations, self._inputs)

        values = target.values(batch, self._later) if target else network.predict(self._later)
        chooser = network.predict(self._later) if target and settings.double else values
        loss = td_gradient(
            network.forward(self._first),
            chooser,
            values,
            batch.valid,
            batch.actions,
            batch.rewards,
            batch.step_types,
            batch.weights,
            settings.gamma,
            1 / encode.features.output_unit,
            self._reward_limit,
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
        parts = {name: part.get_state() for name, part in self._parts().items()}
        return {"updates": self.updates, "checked": self.checked, **parts}

    def set_state(self, state: dict[str, Any]) -> None:
        self.updates, self.checked = state["updates"], state.get("checked", 0)
        for name, part in self._parts().items():
            part.set_state(state[name])

    def _follow_rewards(self, latest: float = 0.0) -> None:
        """Change the unit if the rewards are far from it. Hindsight's are computed, so one is enough."""
        if not self.settings.scale_rewards:
            return
        features = self.model.features
        if self.hindsight:
            unit, least = 0.0, latest / RETURN_SIZE
        else:
            unit, least = reward_units(self.replay, self.settings.gamma)
        if least > _RISE * features.output_unit:
            self._change(replace(features, output_unit=least), keep_values=True)
        elif 0 < unit < features.output_unit / _FALL:
            # The values shrink with the rewards, and the greedy policy stays.
            self._change(replace(features, output_unit=unit), keep_values=False)

    def _change(self, features: Features, keep_values: bool) -> None:
        if keep_values:
            self.model.rescale(features, *([self.target.network] if self.target else []))
        else:
            self.model.set_features(features)
        if self.target:
            self.target.forget_all()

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
