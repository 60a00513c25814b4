"""Hindsight replay (Andrychowicz et al. 2017): a drawn step may get a goal that its episode did achieve."""

import math
from typing import Any

import numpy as np

from fedrl.algorithms.dqn.goals import Goals
from fedrl.algorithms.dqn.replay import NO_STEP, TERMINATES, Batch, Replay
from fedrl.compiling import njit
from fedrl.core.spaces import Layout
from fedrl.errors import InputError
from fedrl.tabular.sampling import random_bits, uniform

_FUTURE, _FINAL, _EPISODE = range(3)
_CHECKS = 100


class Hindsight:
    def __init__(
        self, replay: Replay, layout: Layout, goals: Goals, strategy: str, goals_a_step: int
    ) -> None:
        self.replay, self.goals = replay, goals
        self._strategy = {"future": _FUTURE, "final": _FINAL, "episode": _EPISODE}[strategy]
        self._share = goals_a_step / (goals_a_step + 1)
        self._achieved, self._desired = layout.columns("achieved_goal"), layout.columns("desired_goal")
        self.extents = np.zeros((replay.capacity, 2), np.int32)
        """For each slot of a closed episode: the steps before it, and the steps from it to the end."""
        self.fatal = np.zeros(replay.capacity, np.bool_)
        """The step terminated for another reason than its goal, and so it does under any goal."""
        self._checked: set[float] = set()
        self.length = 0
        """Steps so far in the open episode."""
        self.ends_at_goal = goals.knows_ends
        """An env with no `compute_terminated` shows this by ending an episode at its goal."""

    def note_step(self) -> None:
        """Call after each `replay.add`."""
        replay = self.replay
        slot = replay.newest - 1
        self.length += 1
        fatal = False
        if replay.step_types[slot] == TERMINATES:
            last = replay.observations[[replay.newest]]
            fatal = not self.goals.met(
                last[:, self._achieved], last[:, self._desired], replay.actions[[slot]]
            )[0]
            self.ends_at_goal |= not fatal
        self.fatal[slot] = fatal

    def check_reward(self, paid: float) -> None:
        """Compare the last step's reward with `compute_reward`, if the step is early or the amount new."""
        replay, checked = self.replay, self._checked
        if replay.written > _CHECKS and (paid in checked or len(checked) >= _CHECKS):
            return
        checked.add(paid)
        last = replay.observations[[replay.newest]]
        achieved, desired = last[:, self._achieved], last[:, self._desired]
        computed = float(self.goals.reward(achieved, desired, replay.actions[[replay.newest - 1]])[0])
        rounding = 1e-5 * float(np.abs(achieved).max()) if last.dtype.kind == "f" else 0.0
        if not math.isclose(paid, computed, rel_tol=1e-3, abs_tol=rounding):
            raise InputError(
                f"The env paid {paid:g} for a step, and its compute_reward gives {computed:g}. "
                "Hindsight needs them to agree: a wrapper that changes one must change the other."
            )

    def close_episode(self) -> None:
        """Call before each `replay.begin`."""
        _close(self.extents, self.replay.newest, self.length)
        self.length = 0

    def relabel(self, batch: Batch, key: np.uint64, update: int) -> None:
        replay = self.replay
        places, actions, achieved, desired = _new_goals(
            replay.observations,
            replay.actions,
            self.extents,
            (replay.newest, self.length, self._achieved.start, self._desired.start, self._desired.stop),
            self._strategy,
            self._share,
            key,
            update,
            batch.slots,
            batch.step_types,
            batch.observations,
        )
        if len(actions):
            rewards = self.goals.reward(achieved, desired, actions).astype(np.float32, copy=False)
            met = self.goals.met(achieved, desired, actions) if self.ends_at_goal else np.zeros(len(actions))
            _revalue(
                places, rewards, met.astype(np.bool_, copy=False), self.fatal, batch.rewards, batch.step_types
            )

    def get_state(self) -> dict[str, Any]:
        size = self.replay.size
        counts = {"length": self.length, "ends_at_goal": self.ends_at_goal}
        return {"extents": self.extents[:size], "fatal": self.fatal[:size], **counts}

    def set_state(self, state: dict[str, Any]) -> None:
        size = len(state["fatal"])
        self.extents[:size], self.fatal[:size] = state["extents"], state["fatal"]
        self.length, self.ends_at_goal = state["length"], state["ends_at_goal"]


@njit(cache=True)
def _close(extents: Any, newest: int, length: int) -> None:
    for age in range(1, min(length + 1, len(extents))):
        extents[newest - age, 0], extents[newest - age, 1] = length - age, age


@njit(cache=True)
def _new_goals(
    stored: Any,
    actions: Any,
    extents: Any,
    positions: tuple[int, int, int, int, int],
    strategy: int,
    share: float,
    key: Any,
    update: int,
    slots: Any,
    step_types: Any,
    observations: Any,
) -> tuple[Any, Any, Any, Any]:
    """Write new goals into `observations`, and list each step whose reward and ending must be found again.

    A step is listed with its place (row, step, slot), its action, the goal that it achieved, and the new one.
    """
    newest, open_length, achieved_at, desired_at, desired_end = positions
    capacity, width, (size, n_step) = len(stored), desired_end - desired_at, step_types.shape
    stream = random_bits(~np.uint64(key), update)
    places, taken = np.empty((size * n_step, 3), np.uint64), np.empty(size * n_step, actions.dtype)
    goals = np.empty((2, size * n_step, width), stored.dtype)
    count = 0
    for row in range(size):
        if uniform(stream, 2 * row) >= share:
            continue
        slot = slots[0, row]
        age = (newest - slot) % capacity
        before, after = (
            (open_length - age, age) if age <= open_length else (extents[slot, 0], extents[slot, 1])
        )
        # Offsets from the slot. The ring may have overwritten the beginning of the episode.
        earliest = (1, after, max(1 - before, age + 1 - capacity))[strategy]
        offset = earliest + int(uniform(stream, 2 * row + 1) * (after - earliest + 1))
        goal = stored[(slot + offset) % capacity, achieved_at : achieved_at + width]
        _copy(goal, observations[row, desired_at:desired_end])
        _copy(goal, observations[size + row, desired_at:desired_end])
        for step in range(n_step):
            if step_types[row, step] != NO_STEP:
                at = (slot + step) % capacity
                places[count, 0], places[count, 1], places[count, 2], taken[count] = (
                    row,
                    step,
                    at,
                    actions[at],
                )
                _copy(
                    stored[(slot + step + 1) % capacity, achieved_at : achieved_at + width], goals[0, count]
                )
                _copy(goal, goals[1, count])
                count += 1
    return places[:count], taken[:count], goals[0, :count], goals[1, :count]


@njit(cache=True)
def _revalue(places: Any, paid: Any, met: Any, fatal: Any, rewards: Any, step_types: Any) -> None:
    if not len(places) == len(paid) == len(met):
        raise ValueError("The env's compute_reward or compute_terminated gave another number of results.")
    for entry in range(len(places)):
        row, step, slot = places[entry]
        rewards[row, step], step_types[row, step] = paid[entry], not (met[entry] or fatal[slot])


@njit(cache=True, inline="always")
def _copy(source: Any, destination: Any) -> None:
    for column in range(len(source)):
        destination[column] = source[column]
