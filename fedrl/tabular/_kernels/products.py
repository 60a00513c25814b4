"""Sparse products, and the matrices by which a policy chooses rows."""

import numpy as np
from numpy import uint32

from fedrl.tabular._kernels.base import (
    INDICES,
    INTEGER,
    MASK,
    REAL,
    ROW_OF,
    SPARSE,
    TABLE,
    VECTOR,
    Bools,
    Floats,
    Indices,
    kernel,
    row_dot,
)


@kernel(*SPARSE, VECTOR)
def multiply(starts: Indices, columns: Indices, weights: Floats, vector: Floats) -> Floats:
    result = np.empty(len(starts) - 1)
    for row in range(len(result)):
        result[row] = row_dot(starts, columns, weights, row, vector)
    return result


@kernel(*SPARSE, *SPARSE, REAL)
def sparse_product(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    right_starts: Indices,
    right_columns: Indices,
    right_weights: Floats,
    factor: float,
) -> tuple[Indices, Indices, Floats]:
    """factor * left @ right. Entries that share a place are left apart, not added up."""
    size = 0
    for middle in columns:
        size += right_starts[uint32(middle + 1)] - right_starts[uint32(middle)]
    if size >= 2**31:
        raise MemoryError("The policy's transition matrix has more than 2**31 entries.")
    new_starts = np.zeros(len(starts), np.int32)
    new_columns, new_weights = np.empty(size, np.int32), np.empty(size)
    filled = 0
    for row in range(len(starts) - 1):
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            middle, weight = columns[entry], factor * weights[entry]
            first, last = right_starts[uint32(middle)], right_starts[uint32(middle + 1)]
            for right in range(uint32(first), uint32(last)):
                new_columns[uint32(filled)] = right_columns[right]
                new_weights[uint32(filled)] = weight * right_weights[right]
                filled += 1
        new_starts[row + 1] = filled
    return new_starts, new_columns, new_weights


@kernel(TABLE, MASK)
def softmax(logits: Floats, mask: Bools) -> Floats:
    states, actions = mask.shape
    policy = np.zeros((states, actions))
    for state in range(states):
        top, total = -np.inf, 0.0
        for action in range(actions):
            if mask[state, action]:
                top = max(top, logits[state, action])
        for action in range(actions):
            if mask[state, action]:
                policy[state, action] = np.exp(logits[state, action] - top)
                total += policy[state, action]
        for action in range(actions):
            if mask[state, action]:
                policy[state, action] /= total
    return policy


@kernel(TABLE, ROW_OF, MASK)
def row_choices(policy: Floats, row_of: Indices, mask: Bools) -> tuple[Indices, Indices, Floats]:
    """The sparse (S, R) matrix of the probability that each state leads to each row."""
    states, actions = mask.shape
    starts = np.zeros(states + 1, np.int32)
    columns, weights = np.empty(states * actions, np.int32), np.empty(states * actions)
    filled = 0
    for state in range(states):
        for action in range(actions):
            if mask[state, action] and policy[state, action] != 0.0:
                columns[filled], weights[filled] = row_of[state, action], policy[state, action]
                filled += 1
        starts[state + 1] = filled
    return starts, columns[:filled], weights[:filled]


@kernel(INDICES, ROW_OF, MASK)
def rows_taken(actions: Indices, row_of: Indices, mask: Bools) -> tuple[Indices, Indices, Floats]:
    """`row_choices` for the policy that takes `actions`."""
    states = len(actions)
    starts, columns = np.zeros(states + 1, np.int32), np.empty(states, np.int32)
    filled = 0
    for state in range(states):
        columns[uint32(filled)] = row_of[state, uint32(actions[state])]
        filled += mask[state, uint32(actions[state])]
        starts[state + 1] = filled
    return starts, columns[:filled], np.ones(filled)


@kernel(INDICES, INTEGER)
def occurring(indices: Indices, size: int) -> Bools:
    result = np.zeros(size, np.bool_)
    for index in indices:
        result[uint32(index)] = True
    return result
