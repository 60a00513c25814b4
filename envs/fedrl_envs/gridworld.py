"""fedrl/GridWorld-v0."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fedrl_envs.arguments import checked_keywords, integer, number
from fedrl_envs.build import from_outcomes
from fedrl_envs.drawing import Image, draw_cells
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.grid_map import GridMap, parse_map
from fedrl_envs.mdp import MDP
from fedrl_envs.policy_map import PolicyMap, Square, grid_map

DEFAULT_MAP = """
    0..1..2
    .e.f.g.
    ..#.#..
    7d.+.h3
    ...#...
    .c.b.a.
    6..5..4
"""
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


class GridWorldEnv(FiniteEnv):
    """A slippery grid on which every task has the same dynamics, and its own goals and hazards.

    `map` is a list of rows, or one string with white space between them. Its edge acts as a wall.

    - `#` is a wall, and `.` is floor.
    - `S` is a start. The start is uniform over these, or over all open cells if there is none.
    - `0` to `9` are the goals of tasks 0 to 9, and `G` is a goal in every task. They pay `goal_reward`.
    - `a` to `j` are the hazards of tasks 0 to 9, and `X` is one in every task. They pay `hazard_reward`.
    - `+` is common ground, a lesser goal in every task. It pays `common_reward`.

    Another task's goal or hazard is floor. `task` counts modulo the number of tasks on the map.

    The observation is the index of the agent's cell among the open cells, in reading order. Actions 0 to 3
    move up, right, down and left. With probability `slip` the move turns a quarter, to either side alike.
    A move into a wall stays put. Each step pays for the cell that it ends on, so an agent can stay on a goal
    by pushing against a wall. Nothing terminates, and episodes are truncated at 200 steps.

    The default map has eight tasks. Each agent alone does best on its own goal at the rim, which is worth
    only 1/8 to the mean. The best policy for the mean steers round the hazards to the common ground.
    """

    @checked_keywords
    def __init__(
        self,
        map: str | Sequence[str] = DEFAULT_MAP,
        slip: float = 0.1,
        goal_reward: float = 1.0,
        common_reward: float = 0.5,
        hazard_reward: float = -1.0,
        task: int = 0,
        render_mode: str | None = None,
    ) -> None:
        self.grid = parse_map(map)
        self._worth = self.grid.worth(
            integer("task", task),
            goal=number("goal_reward", goal_reward),
            common=number("common_reward", common_reward),
            hazard=number("hazard_reward", hazard_reward),
        )
        dynamics = _dynamics(self.grid, number("slip", slip, 0, 1))
        rewards = (dynamics.rows @ self._worth)[dynamics.row_of]
        super().__init__(replace(dynamics, rewards=rewards), render_mode)

    def policy_map(self) -> PolicyMap:
        best, paid = self._worth.max(), enumerate(self._worth.tolist())
        cells = (
            Square(
                state,
                "hazard" if pay < 0 else "floor" if not pay else "lesser goal" if pay < best else "goal",
            )
            for state, pay in paid
        )
        squares = [
            [next(cells) if free else Square(kind="wall") for free in row] for row in self.grid.is_open
        ]
        return grid_map(squares, "up", "right", "down", "left")

    def _reward(self, state: int, action: int, successor: int) -> float:
        return float(self._worth[successor])

    def _draw(self) -> Image:
        return draw_cells(self.grid.is_open, self._worth, self.state)


@lru_cache(maxsize=2)
def _dynamics(grid: GridMap, slip: float) -> MDP:
    """The model with no rewards. Cached, so that the tasks on a map hold the same arrays."""
    y, x = np.nonzero(grid.is_open)
    states, actions = np.arange(len(y)), np.arange(4)
    state_at = np.full(np.add(grid.is_open.shape, 1), -1)  # The spare row and column lie beyond both edges.
    state_at[y, x] = states
    beside = np.stack([state_at[y + dy, x + dx] for dy, dx in _MOVES], axis=1)
    reached = np.where(beside < 0, states[:, None], beside)
    successors = reached[:, (actions[:, None] + (0, -1, 1)) % 4]
    chances = (1 - slip, slip / 2, slip / 2)
    outcomes = np.broadcast_arrays(states[:, None, None], actions[:, None], chances, successors, 0.0, False)
    return from_outcomes(len(states), 4, np.stack(outcomes, axis=-1), grid.initial())
