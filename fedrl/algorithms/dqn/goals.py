"""What a goal env would have paid, and whether it would have ended, under another goal."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Dict
from numpy.typing import NDArray

from fedrl.core.environments import Env
from fedrl.errors import InputError

GoalFunction = Callable[[NDArray[Any], NDArray[Any], NDArray[Any]], NDArray[Any]]
"""(achieved goals, desired goals, actions) -> one result for each row. Goals are flat."""


class Goals:
    def __init__(self, env: Env) -> None:
        space = env.observation_space
        if not (
            isinstance(space, Dict)
            and {"achieved_goal", "desired_goal"} <= set(space.keys())
            and space["achieved_goal"].shape == space["desired_goal"].shape is not None
            and env.has_wrapper_attr("compute_reward")
        ):
            raise InputError(
                "Hindsight needs a goal env: one with `compute_reward`, and a Dict observation whose "
                "`achieved_goal` and `desired_goal` are arrays of one shape. Remove algorithm.her."
            )
        self.reward = _on_rows(env, "compute_reward")
        self.knows_ends = env.has_wrapper_attr("compute_terminated")
        self.met = _on_rows(env, "compute_terminated") if self.knows_ends else self._pays_as_the_goal

    def _pays_as_the_goal(
        self, achieved: NDArray[Any], desired: NDArray[Any], actions: NDArray[Any]
    ) -> NDArray[Any]:
        return np.asarray(self.reward(achieved, desired, actions) >= self.reward(desired, desired, actions))


def _on_rows(env: Env, name: str) -> GoalFunction:
    """The env's rule on a whole batch, or a row at a time if it was written for one goal."""
    rule, space = env.get_wrapper_attr(name), env.observation_space["desired_goal"]  # type: ignore[index]
    first, shape = int(env.action_space.start), (-1, *space.shape)  # type: ignore[attr-defined]

    def shaped(goals: NDArray[Any]) -> NDArray[Any]:
        return goals.reshape(shape).astype(space.dtype, copy=False)

    def together(achieved: NDArray[Any], desired: NDArray[Any], actions: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(rule(shaped(achieved), shaped(desired), {"action": actions + first}))

    def singly(achieved: NDArray[Any], desired: NDArray[Any], actions: NDArray[Any]) -> NDArray[Any]:
        rows = zip(shaped(achieved), shaped(desired), (actions + first).tolist(), strict=True)
        return np.array([rule(reached, goal, {"action": action}) for reached, goal, action in rows]).reshape(
            -1
        )

    space.seed(0)
    goals = np.array([space.sample() for _ in range(7)])
    trial = goals, goals[[0, 1, 2, 4, 5, 6, 3]], np.zeros(7, np.int32)
    try:
        expected = singly(*trial)
    except Exception:
        expected = None
    try:
        answers = together(*trial)
        if answers.shape == (7,) and (expected is None or np.allclose(answers, expected)):
            return together
    except Exception as error:
        if expected is None:
            raise InputError(
                f"The env's {name}(achieved_goal, desired_goal, info) failed: {error!r}. "
                "With hindsight, `info` holds only `action`."
            ) from error
    return singly
