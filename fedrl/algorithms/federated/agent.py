"""An agent as a strategy's own methods see it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.strategy import frozen
from fedrl.errors import InputError
from fedrl.transport.messages import Arrays

if TYPE_CHECKING:
    from fedrl.algorithms.federated.tasks import Task
    from fedrl.core.distributions import Categorical
    from fedrl.core.rollouts import RolloutBatch


class _Answered(NamedTuple):
    key: tuple[int, str]
    arguments: Arrays
    reply: Arrays
    history: list[Any]


class Agent:
    """Its random numbers depend on the seed, the agent, the round and the `step`, and on nothing else."""

    __slots__ = ("_history", "_last", "env_steps", "kept", "local_steps", "lr_scale", "name", "round", "task")
    """No checkpoint would hold an attribute that a strategy added."""

    def __init__(self, name: str, task: "Task", local_steps: int, lr_scale: float = 1.0) -> None:
        self.name, self.task, self.local_steps = name, task, local_steps
        self.lr_scale = lr_scale
        """H / H_i. With step sizes multiplied by it, all agents go equally far in a round."""
        self.round = self.env_steps = 0
        self.kept: Arrays | None = None
        self._history: list[Any] = []
        """What the task's baseline has learnt from the rollouts of this call."""
        self._last: _Answered | None = None

    @property
    def memory(self) -> Arrays:
        """Named arrays and numbers that last from call to call. They never go to a server across sites."""
        if self.kept is None:
            raise InputError("A strategy that uses agent.memory must say `stateful = True`.")
        return self.kept

    def gradient(self, parameters: Array, step: int) -> Array:
        """The policy gradient, exact or on new rollouts."""
        gradient, env_steps = self.task.gradient(parameters, self.round, step, self._history)
        self.env_steps += env_steps
        return gradient

    def collect(self, parameters: Array, step: int) -> "RolloutBatch":
        """New rollouts, to differentiate on as often as needed."""
        batch = self.task.collect(parameters, self.round, step, self._history)
        self.env_steps += len(batch.actions)
        return batch

    def differentiate(self, parameters: Array, batch: "RolloutBatch", weights: Array | None = None) -> Array:
        """The policy gradient at any parameters, on these rollouts, each with its weight."""
        return self.task.differentiate(parameters, batch, weights)

    def log_likelihood(self, parameters: Array, batch: "RolloutBatch") -> Array:
        """For each rollout, the log of the probability of its actions."""
        steps = self.distribution(parameters, batch).log_probability(batch.actions)
        return np.bincount(batch.rollouts, steps, batch.size)

    def distribution(self, parameters: Array, batch: "RolloutBatch") -> "Categorical":
        """Of the actions, at each step of the batch."""
        return self.task.distribution(parameters, batch)

    def backward(self, parameters: Array, batch: "RolloutBatch", gradient: Array) -> Array:
        """From a gradient that the `distribution` at these parameters gave, to the gradient by them."""
        self.task.distribution(parameters, batch)  # a network remembers only its last forward pass
        return self.task.backward(batch, gradient)

    def recall(self, method: Callable[..., Arrays], **arrays: Any) -> Arrays:
        """This agent's reply to the round's previous call. One that a restart has lost is computed again."""
        last = self._last
        if not (
            last
            and last.key == (self.round, method.__name__)
            and last.arguments.keys() == arrays.keys()
            and all(_same(last.arguments[name], arrays[name]) for name in arrays)
        ):
            if last and last.key[0] == self.round and self.kept is not None:
                raise InputError(
                    f"`recall` would run `{method.__name__}` again, and so change the memory twice. It takes "
                    "the previous call with the same arguments. Keep any other reply in agent.memory."
                )
            env_steps = self.env_steps  # the first reply counted its steps
            last, self.env_steps = self._answer(method, frozen(arrays)), env_steps
        self._history = list(last.history)
        return dict(last.reply)

    def call(self, method: Callable[..., Arrays], round_: int, arrays: Arrays) -> Arrays:
        self.round = round_
        self._last = self._answer(method, arrays)
        return self._last.reply

    def _answer(self, method: Callable[..., Arrays], arrays: Arrays) -> _Answered:
        self._history = []
        reply = method(self, **arrays)
        if not (isinstance(reply, dict) and reply):
            raise InputError(f"`{method.__name__}` must return a dict of arrays, not {reply!r:.80}.")
        return _Answered(
            (self.round, method.__name__), arrays, {name: _real(reply[name]) for name in reply}, self._history
        )


def _same(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def _real(value: Any) -> Array | float:
    """A read-only copy, since a strategy may go on to change its own."""
    array = np.array(value, order="C")
    if array.dtype.kind != "f":
        array = array.astype(float)
    array.setflags(write=False)
    return array if array.ndim else float(array)
