"""Collecting rollouts of a network's policy on copies of an env."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.core.distributions import Categorical
from fedrl.core.env_runner import EnvRunner
from fedrl.core.streams import seed_of

if TYPE_CHECKING:  # importing it loads the network's kernels, which a table does without
    from fedrl.core.model import Model


class RolloutBatch(NamedTuple):
    """All steps of `size` rollouts, in the order of time. Each array has a row for each step."""

    size: int
    rollouts: NDArray[np.int64]
    """Which rollout the step belongs to."""
    times: NDArray[np.int64]
    inputs: NDArray[Any]
    """The network's, or on a finite model the states."""
    valid: NDArray[np.bool_]
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    advantages: NDArray[np.float64]
    """What multiplies the step's grad log pi in the policy gradient. Zeros until a learner fills them in."""


def roll_out(
    model: "Model",
    runners: Sequence[EnvRunner],
    horizon: int,
    stream: tuple[int, ...],
    seen: list[Any] | None,
) -> RolloutBatch:
    """One rollout on each env. They step together, so that one pass of the network serves them all.

    The raw observations are appended to `seen`, if it is given.
    """
    live = list(enumerate(runners))
    for rollout, runner in live:
        runner.stream = stream
        runner.reset(rollout)
    key, room = seed_of(*stream, bits=63), horizon * len(live)
    raw = np.empty((len(live), model.layout.size))
    inputs, actions = np.empty((room, model.encode.size), np.float32), np.empty(room, np.int64)
    valid = np.ones((room, model.outputs), np.bool_)
    rewards, rollouts, counts = list[float](), list[int](), list[int]()
    while live and len(counts) < horizon:
        first, count = len(rewards), len(live)
        now = slice(first, first + count)
        for row, (_, runner) in enumerate(live):
            raw[row] = runner.observation
            if runner.masked:
                valid[first + row] = runner.mask
        logits, chosen = model.network.predict(model.encode(raw[:count], inputs[now])), actions[now]
        Categorical(logits, valid[now]).sample(key, first, chosen)
        if seen is not None:
            seen.append(raw[:count].copy())
        going = []
        for entry, action in zip(live, chosen.tolist(), strict=False):
            reward, terminated, truncated = entry[1].step(action)
            rewards.append(reward)
            rollouts.append(entry[0])
            if not (terminated or truncated):
                going.append(entry)
        live = going
        counts.append(count)
    steps, times = len(rewards), np.repeat(np.arange(len(counts)), counts)
    taken = inputs[:steps], valid[:steps], actions[:steps]
    return RolloutBatch(len(runners), np.array(rollouts), times, *taken, np.array(rewards), np.zeros(steps))
