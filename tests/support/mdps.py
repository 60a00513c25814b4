"""Models for the tests of the tabular solvers, and dense textbook solutions to check them against."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from fedrl_envs.mdp import MDP


def model(rows, rewards, row_of=None, mask=None, initial=None):
    """By default each pair has its own row, every action is valid, and the start is state 0."""
    rewards = np.array(rewards, float)
    mask = np.ones(rewards.shape, bool) if mask is None else np.array(mask, bool)
    row_of = np.arange(rewards.size) if row_of is None else np.array(row_of)
    initial = np.eye(1, len(rewards))[0] if initial is None else initial
    row_of = row_of.reshape(rewards.shape).astype(np.int32)
    return MDP(csr_array(rows, dtype=float), row_of, rewards * mask, mask, initial)


def rows_to(successors, probabilities, states):
    count, branching = successors.shape
    weights = np.broadcast_to(probabilities, successors.shape).ravel()
    return csr_array((weights, (np.arange(count).repeat(branching), successors.ravel())), (count, states))


def random_model(seed, states, actions=3, branching=3, rows=None, ragged=False):
    """`rows` makes pairs share that many rows. `ragged` adds masks, terminal states and short rows."""
    rng = np.random.default_rng(seed)
    count = rows or states * actions
    probabilities = rng.dirichlet(np.ones(branching), count)
    mask = np.ones((states, actions), bool)
    if ragged:
        probabilities *= rng.choice([1.0, 1.0, 0.7, 0.0], (count, 1))
        mask = rng.random((states, actions)) < 0.7
        mask[-1] = False
    return model(
        rows_to(rng.integers(states, size=(count, branching)), probabilities, states),
        rng.normal(size=(states, actions)),
        rng.integers(rows, size=(states, actions)) if rows else None,
        mask,
        rng.dirichlet(np.ones(states)),
    )


def grid(height, width, slip):
    """Left, right, up and down, with many ties. The last cell pays 1 a step."""
    states = height * width
    y, x = np.divmod(np.arange(states), width)
    moves = [(0, -1), (0, 1), (-1, 0), (1, 0)]
    near = np.stack([(y + dy).clip(0, height - 1) * width + (x + dx).clip(0, width - 1) for dy, dx in moves])
    probabilities = np.tile((1 - slip) * np.eye(4) + slip / 4, (states, 1))
    rewards = np.zeros((states, 4))
    rewards[-1] = 1.0
    return model(rows_to(near.T.repeat(4, axis=0), probabilities, states), rewards)


def cycle(states):
    """One action, which leads round a ring. Leaving state 0 pays 1."""
    return model(rows_to(np.roll(np.arange(states), -1)[:, None], 1.0, states), np.eye(states, 1))


def scaled(mdp, factor):
    return replace(mdp, rewards=factor * mdp.rewards)


def frozen(mdp):
    """Make the model's arrays read-only, as Ray's object store does."""
    for array in (mdp.rows.data, mdp.rows.indices, mdp.rows.indptr, mdp.row_of, mdp.rewards, mdp.mask):
        array.flags.writeable = False
    mdp.initial.flags.writeable = False
    return mdp


def transitions(mdp):
    """(S, A, S)."""
    return mdp.rows.toarray()[mdp.row_of]


def dense_system(mdp, policy, gamma):
    return np.eye(mdp.states) - gamma * np.einsum("sa,sat->st", policy, transitions(mdp))


def dense_values(mdp, policy, gamma):
    """Refined in extended precision, so as to be more accurate than the code under test."""
    chain = np.einsum("sa,sat->st", policy.astype(np.longdouble), transitions(mdp))
    rewards = (policy.astype(np.longdouble) * mdp.rewards).sum(axis=1)
    system, values = dense_system(mdp, policy, gamma), np.zeros(mdp.states, np.longdouble)
    for _ in range(2):
        values += np.linalg.solve(system, (rewards + gamma * (chain @ values) - values).astype(float))
    return values


def brute_force(mdp, gamma):
    """The optimal values, as the best of every deterministic policy's."""
    options = [np.flatnonzero(valid) if valid.any() else [0] for valid in mdp.mask]
    policies = (np.eye(mdp.actions)[list(actions)] * mdp.mask for actions in itertools.product(*options))
    return np.max([dense_values(mdp, policy, gamma) for policy in policies], axis=0)
