"""The target network, and a memory of its values for as long as it stands still."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.replay import Batch, Replay
from fedrl.compiling import lean
from fedrl.networks.base import Network


class Target:
    """With `remember`, an observation that is drawn again before the network moves is not valued again."""

    def __init__(self, online: Network, replay: Replay, remember: bool) -> None:
        self.network, self._remember = online.clone(), remember
        slots = replay.capacity if remember else 0
        self._values = np.zeros((slots, replay.n_actions), np.float32)
        self._stamps = np.zeros(slots, np.int32)
        """The version of the network that gave each slot's values. 0: none."""
        self._version = 1
        self._replay = replay
        self._buffers = np.zeros((0, 0), np.float32), np.zeros(0, np.int64), np.zeros((0, 0), np.float32)

    def polyak_update(self, online: Network, tau: float) -> None:
        self.network.polyak_update(online, tau)
        self.forget_all()

    def forget_all(self) -> None:
        self._version += 1

    def forget(self, slot: int) -> None:
        if self._remember:
            self._stamps[slot] = 0

    def values(self, batch: Batch, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        if not self._remember:
            return self.network.predict(inputs)
        if len(self._buffers[0]) != len(inputs):
            rows = len(inputs)
            self._buffers = inputs.copy(), np.zeros(rows, np.int64), np.zeros(batch.valid.shape, np.float32)
        new_inputs, new_slots, out = self._buffers
        count = _list_new(batch.slots, self._stamps, self._version, inputs, new_inputs, new_slots)
        _store_and_read(self.network.predict(new_inputs[:count]), new_slots, self._values, batch.slots, out)
        return out

    def get_state(self) -> dict[str, Any]:
        """The remembered values are kept, since torch's may differ in their last bits from batch to batch."""
        current = np.flatnonzero(self._stamps[: self._replay.size] == self._version)
        return {"network": self.network.get_state(), "slots": current, "values": self._values[current]}

    def set_state(self, state: dict[str, Any]) -> None:
        self.network.set_state(state["network"])
        self.forget_all()
        if self._remember:
            self._values[state["slots"]], self._stamps[state["slots"]] = state["values"], self._version


@lean
def _list_new(slots: Any, stamps: Any, version: int, inputs: Any, new_inputs: Any, new_slots: Any) -> int:
    count = 0
    for row in range(len(inputs)):
        slot = np.uint64(slots[1, row])
        if stamps[slot] != version:
            stamps[slot], new_slots[count] = version, slot
            for column in range(inputs.shape[1]):
                new_inputs[count, column] = inputs[row, column]
            count += 1
    return count


@lean
def _store_and_read(new_values: Any, new_slots: Any, values: Any, slots: Any, out: Any) -> None:
    for row in range(len(new_values)):
        for action in range(out.shape[1]):
            values[np.uint64(new_slots[row]), action] = new_values[row, action]
    for row in range(len(out)):
        for action in range(out.shape[1]):
            out[row, action] = values[np.uint64(slots[1, row]), action]
