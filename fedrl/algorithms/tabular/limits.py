"""What the tabular trainers refuse before float64 or memory runs out."""

import math

from fedrl.core.finite_models import DQN_CAN
from fedrl.errors import InputError

MAX_REWARD = 1e100
"""Values, and the sums of their squares, stay finite below this at any gamma."""
MAX_TABLE = 10**8
"""States x actions. A pair takes 24 bytes."""
_SMALL_TABLE = 10**6
_ENTRIES_A_STEP = 10
"""A larger table than `_SMALL_TABLE` may outnumber the steps by this much: not every observation occurs."""


def check_reward(size: float) -> None:
    if size > MAX_REWARD:
        raise InputError(
            f"A reward of magnitude {size:g} is past the limit of {MAX_REWARD:g}. "
            "Scale the rewards down, or make a forbidden action invalid."
        )


def check_table(states: int, actions: int, steps: int) -> None:
    entries, table = states * actions, f"A table of {_count(states)} states x {_count(actions)} actions"
    if entries > MAX_TABLE:
        raise InputError(f"{table} is past the limit of {MAX_TABLE:,} entries. {DQN_CAN}")
    if entries > max(_SMALL_TABLE, _ENTRIES_A_STEP * steps):
        raise InputError(
            f"{table} would stay almost empty after {steps:,} steps: "
            f"it needs algorithm.steps of at least {math.ceil(entries / _ENTRIES_A_STEP):,}. {DQN_CAN}"
        )


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**15 else f"about 10^{math.log10(number):.0f}"
