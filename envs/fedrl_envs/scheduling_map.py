"""The states of a scheduling cell in which its first two users both want to send."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fedrl_envs.policy_map import Board, Move, PolicyMap, Square
from fedrl_envs.scheduling_cell import LEVELS, Cell, valid_actions

_MOST_CHARGES = 6
_MOVES = (
    Move("nobody sends", "·"),
    Move("user 1 sends", "1"),
    Move("user 2 sends", "2"),
    Move("both send", "1+2"),
)


def scheduling_map(cell: Cell) -> PolicyMap:
    """A board for each combination of SNR levels, with a square for each combination of batteries."""
    slots = cell.slots[:2]
    level_slots = sorted({level for _, _, level in slots})
    charges = sorted(set(np.linspace(0, cell.battery, _MOST_CHARGES).round().astype(int).tolist()))

    def square(levels: Sequence[int], batteries: Sequence[int]) -> Square:
        state, limits = np.zeros(len(cell.shape), np.int64), np.zeros(cell.users, np.int8)
        state[level_slots] = levels
        for user, (buffer, battery, level) in enumerate(slots):
            state[buffer], state[battery] = cell.max_delay[user], batteries[user]
            limits[user] = cell.group_limits[user][state[level]] if batteries[user] else 0
        return Square(state, mask=valid_actions(limits).tolist())

    columns = charges if cell.users > 1 else []
    boards = [
        Board(
            [[square(levels, (first, second)) for second in columns or [0]] for first in charges],
            f"SNR {' and '.join(map(str, levels))}",
            list(map(str, charges)),
            list(map(str, columns)),
        )
        for levels in product(range(LEVELS), repeat=len(level_slots))
    ]
    caption = "Whether the user sends a packet that is about to expire. Rows are its battery."
    if cell.users > 1:
        caption = (
            "Who sends when users 1 and 2 each hold a packet that is about to expire. "
            "Rows are user 1's battery, and columns user 2's."
        )
    return PolicyMap(boards, _MOVES[: 2 ** len(slots)], caption + " The others hold none." * (cell.users > 2))
