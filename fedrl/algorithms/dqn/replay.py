"""The replay buffer: a ring of observations, each stored once, with the step that was taken from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import lean
from fedrl.tabular.sampling import random_bits, uniform

NO_STEP = -1
"""The slot holds an episode's last observation, or the newest one. It is never sampled."""
TERMINATES, GOES_ON = 0, 1


class Batch:
    """Buffers for one update. `observations` holds the first observations, and then those n steps later."""

    def __init__(self, size: int, n_step: int, replay: "Replay") -> None:
        self.slots = np.zeros((2, size), np.int64)
        """Where the first and the later observations are stored."""
        self.observations = np.zeros((2 * size, replay.observations.shape[1]), replay.observations.dtype)
        self.valid = np.ones((size, replay.n_actions), np.bool_)
        self.actions = np.zeros(size, np.uint32)
        self.rewards = np.zeros((size, n_step), np.float32)
        self.step_types = np.zeros((size, n_step), np.int8)
        self.weights = np.ones(size, np.float32)


class Replay:
    """The step from slot i leads to slot i + 1. Memory is taken as the ring fills.

    Observations are stored exactly: `dtype` widens when one does not fit it.
    """

    def __init__(self, capacity: int, columns: int, dtype: str, n_actions: int) -> None:
        self.capacity, self.n_actions = capacity, n_actions
        self.observations = np.zeros((capacity, columns), dtype)
        self.actions = np.zeros(capacity, np.int32)
        self.rewards = np.zeros(capacity, np.float32)
        self.step_types = np.zeros(capacity, np.int8)
        self.invalid = np.zeros((0, n_actions), np.bool_)
        """Empty until an env gives a mask."""
        self.written = 0
        self.newest = capacity - 1

    @property
    def size(self) -> int:
        return min(self.written, self.capacity)

    def begin(self, observation: NDArray[Any], mask: NDArray[np.bool_] | None) -> None:
        """Store an observation that no stored step leads to."""
        self.newest = slot = self.written % self.capacity
        self.written += 1
        if observation.dtype is self.observations.dtype:
            self.observations[slot] = observation
        elif not _store_exactly(observation, self.observations, slot):
            self._widen(observation.dtype)
            self.observations[slot] = observation
        self.step_types[slot] = NO_STEP
        if mask is not None:
            if not len(self.invalid):
                self.invalid = np.zeros((self.capacity, self.n_actions), np.bool_)
            np.logical_not(mask, out=self.invalid[slot])
        elif len(self.invalid):
            self.invalid[slot] = False

    def add(
        self,
        action: int,
        reward: float,
        terminated: bool,
        observation: NDArray[Any],
        mask: NDArray[np.bool_] | None,
    ) -> None:
        """Store the step from the newest observation, and the observation that it led to."""
        slot = self.newest
        self.actions[slot], self.rewards[slot] = action, reward
        self.step_types[slot] = TERMINATES if terminated else GOES_ON
        self.begin(observation, mask)

    def draw(self, batch: Batch, key: np.uint64, update: int) -> None:
        """Choose the batch's slots uniformly. At least one step must be stored."""
        _draw(self.step_types, self.written, key, update, batch.slots)

    def gather(self, batch: Batch) -> None:
        if batch.observations.dtype is not self.observations.dtype:
            batch.observations = np.zeros(batch.observations.shape, self.observations.dtype)
        _gather(
            self.observations,
            self.actions,
            self.rewards,
            self.step_types,
            batch.slots,
            batch.observations,
            batch.actions,
            batch.rewards,
            batch.step_types,
        )
        if len(self.invalid):
            _gather_masks(self.invalid, batch.slots, batch.valid)

    def get_state(self) -> dict[str, Any]:
        arrays = {key: getattr(self, name)[: self.size] for key, name in _STORED.items()}
        return {"written": self.written, **arrays}

    def set_state(self, state: dict[str, Any]) -> None:
        self._widen(state["observations"].dtype)
        self.written = state["written"]
        self.newest = (self.written - 1) % self.capacity
        self.invalid = np.zeros((self.capacity if len(state["invalid"]) else 0, self.n_actions), np.bool_)
        for key, name in _STORED.items():
            getattr(self, name)[: self.size] = state[key]

    def _widen(self, dtype: np.dtype[Any]) -> None:
        narrow = self.observations
        if (wide := np.promote_types(narrow.dtype, dtype)) != narrow.dtype:
            self.observations = np.zeros(narrow.shape, wide)
            self.observations[: self.size] = narrow[: self.size]


_STORED = {name: name for name in ("observations", "actions", "rewards", "invalid")} | {"lives": "step_types"}
"""The arrays, by their keys in a checkpoint."""


@lean
def _store_exactly(observation: Any, stored: Any, slot: int) -> bool:
    if len(observation) != stored.shape[1]:
        return False
    exact = True
    for column in range(len(observation)):
        stored[slot, column] = observation[column]
        exact &= stored[slot, column] == observation[column]
    return exact


@lean
def _draw(step_types: Any, written: int, key: Any, update: int, slots: Any) -> None:
    stream, size = random_bits(key, update), min(written, len(step_types))
    row = counter = 0
    while row < slots.shape[1]:
        slots[0, row] = slot = int(uniform(stream, counter) * size)
        row += step_types[slot] != NO_STEP
        counter += 1


@lean
def _gather(
    observations: Any,
    actions: Any,
    rewards: Any,
    step_types: Any,
    slots: Any,
    out_observations: Any,
    out_actions: Any,
    out_rewards: Any,
    out_types: Any,
) -> None:
    (size, n_step), last = out_rewards.shape, np.uint64(len(step_types) - 1)
    for row in range(size):
        first = slot = np.uint64(slots[0, row])
        out_actions[row] = actions[slot]
        # No address depends on an earlier load, so the loads overlap.
        ahead, going = first, True
        for step in range(n_step):
            going &= step_types[ahead] != NO_STEP
            out_rewards[row, step], out_types[row, step] = (
                going * rewards[ahead],
                going * (step_types[ahead] + 1) - 1,
            )
            ahead = np.uint64(0) if ahead == last else ahead + np.uint64(1)
            slot = ahead if going else slot
        slots[1, row] = slot
        for column in range(observations.shape[1]):
            out_observations[row, column] = observations[first, column]
        for column in range(observations.shape[1]):
            out_observations[size + row, column] = observations[slot, column]


@lean
def _gather_masks(invalid: Any, slots: Any, valid: Any) -> None:
    for row in range(len(valid)):
        for action in range(valid.shape[1]):
            valid[row, action] = not invalid[np.uint64(slots[1, row]), action]
