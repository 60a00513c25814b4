"""Reads a model from a CSV file with one transition a row."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fedrl_envs.build import from_rows
from fedrl_envs.csv_column import Column
from fedrl_envs.csv_labels import check_present, check_spelling, check_states, check_wildcards
from fedrl_envs.csv_numbers import read_numbers
from fedrl_envs.csv_table import read_columns
from fedrl_envs.labels import ordered, spelled
from fedrl_envs.mdp import MDP
from fedrl_envs.validation import check_pairs, sums_to_one

_Indices = NDArray[np.intp]
_Rows = NDArray[np.intc]
_Floats = NDArray[np.float64]


def read_csv(path: Path) -> tuple[MDP, csr_array, list[str]]:
    """The model, the (S * A, S) rewards of its transitions, and the headings of the columns left unread.

    The order of the rows changes no bit.
    """
    (source, choice, target, *numeric), delimiter, ignored = read_columns(path)
    probability, reward = read_numbers(numeric[0], numeric[1], delimiter)
    del numeric  # Their texts are most of the memory in use.
    check_present(source, choice, target)
    states, (state, successor) = _indexed(source, target)
    actions, (action,) = _indexed(choice)
    check_pairs(len(states), len(actions))
    rows = source.rows
    check_wildcards(source, choice, target, moves=state != successor)
    check_states(states, rows, state, successor)
    check_spelling("action", actions, rows, [action])

    pair = state * len(actions) + action
    order = _sorting(pair * len(states) + successor, probability, reward)
    pair, successor, probability, reward = pair[order], successor[order], probability[order], reward[order]
    probability = _normalised(probability, pair, rows[order], states, actions)

    shape = (len(states), len(actions))
    mask = np.bincount(pair, minlength=shape[0] * shape[1]).reshape(shape) > 0
    expected = np.bincount(pair, probability * reward, mask.size).astype(np.float64).reshape(shape)
    transitions, paid = _merged(pair, successor, probability, reward, (mask.size, len(states)))
    model = replace(from_rows(transitions, expected, mask), state_labels=states, action_labels=actions)
    return model, paid, ignored


def _indexed(*columns: Column) -> tuple[tuple[str, ...], list[_Indices]]:
    """The labels that the columns share, and each column as indices into them."""
    texts = list(dict.fromkeys(text for column in columns for text in column.texts))
    label_of = dict(zip(texts, spelled(texts), strict=True))
    labels = ordered(label_of.values())
    index = {label: i for i, label in enumerate(labels)}
    return labels, [np.array([index[label_of[text]] for text in c.texts], np.intp)[c.codes] for c in columns]


def _sorting(transition: _Indices, probability: _Floats, reward: _Floats) -> _Indices:
    """The order by these three keys. The last two are sorted only where a transition repeats."""
    order = transition.argsort(kind="stable")
    same = np.diff(transition[order]) == 0
    repeats = np.append(same, False) | np.append(False, same)
    tied = order[repeats]
    order[repeats] = tied[np.lexsort((reward[tied], probability[tied], transition[tied]))]
    return order


def _normalised(
    probability: _Floats, pair: _Indices, rows: _Rows, states: Sequence[str], actions: Sequence[str]
) -> _Floats:
    """`probability` with rounding divided out. Any other sum than 1 is refused."""
    totals = np.bincount(pair, probability).astype(np.float64)[pair]
    wrong = np.flatnonzero(~sums_to_one(totals, np.bincount(pair, probability > 0)[pair]))
    if len(wrong):
        first = wrong[rows[wrong].argmin()]
        state, action = divmod(int(pair[first]), len(actions))
        own = np.sort(rows[pair == pair[first]]).tolist()
        listed = ", ".join(map(str, own[:8])) + (", ..." if len(own) > 8 else "")
        hint = "; to make an action invalid, leave out its rows" if totals[first] == 0 else ""
        raise ValueError(
            f"{'rows' if len(own) > 1 else 'row'} {listed}: state {states[state]!r}, "
            f"action {actions[action]!r}: the probabilities sum to {totals[first]:.6g}, not 1{hint}"
        )
    return probability / totals


def _merged(
    pair: _Indices, successor: _Indices, probability: _Floats, reward: _Floats, shape: tuple[int, int]
) -> tuple[csr_array, csr_array]:
    """The probability and mean reward of each transition, from sorted rows that may repeat one."""
    begins = (np.diff(pair, prepend=-1) != 0) | (np.diff(successor, prepend=-1) != 0)
    group = begins.cumsum() - 1
    total = np.bincount(group, probability)
    share = np.divide(probability, total[group], out=np.zeros(len(group)), where=probability > 0)
    places = (pair[begins], successor[begins])
    return csr_array((total, places), shape), csr_array((np.bincount(group, share * reward), places), shape)
