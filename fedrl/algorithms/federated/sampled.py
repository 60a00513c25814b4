"""The sampled gradient of a softmax table, from rollouts of a finite model.

    g = mean over rollouts of sum_t gamma^t (G_t - b(t, s_t)) grad log pi(a_t | s_t)

G_t is the discounted reward-to-go, up to the horizon. The rollouts are split in two halves, and each half
takes its baseline b from the other, so b is independent of the actions that it weighs and adds no bias.
"""

from typing import Any

import numpy as np

from fedrl.compiling import njit
from fedrl.tabular.sampling import END, TWO_32, draw_state, random_bits

_PRIOR_VISITS = 3.0  # shrinks the baseline of a state that was seldom seen


@njit(cache=True)
def sampled_gradient(*arguments: Any) -> tuple[Any, int]:
    """The first two results of `sampled_rollouts`, which spares Python the others."""
    gradient, steps, _, _, _ = sampled_rollouts(*arguments)
    return gradient, steps


@njit(cache=True)
def sampled_rollouts(
    logits: Any,
    rewards: Any,
    mask: Any,
    row_of: Any,
    offsets: Any,
    cells: Any,
    gamma: float,
    entropy: float,
    horizon: int,
    rollouts: int,
    baseline: bool,
    key: tuple[int, int, int, int],
) -> tuple[Any, int, Any, Any, Any]:
    """The flat gradient at the flat `logits`, and the steps taken. `key` fixes the random numbers.

    Then, by time and rollout: the states (END after a rollout's last), the actions and their weights.
    """
    n_states, n_actions = mask.shape
    stream = np.uint64(0)
    for part in key:
        stream = random_bits(random_bits(stream, 0), part)

    # Each state's policy is worked out on its first visit, so a large model costs only what is visited.
    seen = np.zeros(n_states, np.bool_)
    policy = np.empty((n_states, n_actions))
    cumulative = np.empty((n_states, n_actions))
    paid = np.empty((n_states, n_actions))

    # All rollouts take each step together: independent chains keep the processor's pipeline full.
    states = np.empty((horizon + 1, rollouts), np.int32)
    actions = np.empty((horizon, rollouts), np.int32)
    returns = np.empty((horizon + 1, rollouts))
    for k in range(rollouts):
        states[0, k] = draw_state(offsets, cells, len(offsets) - 2, random_bits(stream, k))
    length = steps = 0
    for t in range(horizon):
        steps_before = steps
        for k in range(rollouts):
            if states[t, k] == END:
                states[t + 1, k], returns[t, k] = END, 0.0
                continue
            state = np.uint64(states[t, k])
            if not seen[state]:
                seen[state] = True
                _visit(state, logits, rewards, mask, entropy, policy, cumulative, paid)
            bits = random_bits(stream, (t + 1) * rollouts + k)
            chance = np.int64(bits >> np.uint64(32)) / TWO_32
            action = np.uint64(0)
            for other in range(n_actions - 1):
                action += np.uint64(chance >= cumulative[state, other])
            actions[t, k], returns[t, k] = action, paid[state, action]
            states[t + 1, k] = draw_state(offsets, cells, row_of[state, action], bits)
            steps += 1
        if steps == steps_before:
            break
        length += 1

    for t in range(length - 2, -1, -1):
        for k in range(rollouts):
            returns[t, k] += gamma * returns[t + 1, k]
    by_time, by_state = _fit_baselines(states, returns, length, seen)

    gradient = np.zeros((n_states, n_actions))
    weight = 1.0 / rollouts
    for t in range(length):
        for k in range(rollouts):
            if states[t, k] != END:
                state, half = np.uint64(states[t, k]), np.uint64(1 - (k & 1))
                advantage = returns[t, k] - baseline * (by_time[t, half] + by_state[state, half])
                returns[t, k] = weight * advantage
                gradient[state, np.uint64(actions[t, k])] += weight * advantage
        weight *= gamma
    for visited in range(n_states):
        if seen[visited]:
            total = 0.0
            for other in range(n_actions):
                total += gradient[visited, other]
            for other in range(n_actions):
                gradient[visited, other] -= policy[visited, other] * total
    return gradient.reshape(-1), steps, states[:length], actions[:length], returns[:length]


@njit(cache=True)
def _visit(
    state: Any, logits: Any, rewards: Any, mask: Any, entropy: float, policy: Any, cumulative: Any, paid: Any
) -> None:
    """Fill in one state's probabilities, their running sum, and the rewards r - tau log pi."""
    n_actions = mask.shape[1]
    first = np.int64(state) * n_actions
    top, total, last = -np.inf, 0.0, 0
    for action in range(n_actions):
        if mask[state, action]:
            top, last = max(top, logits[first + action]), action
    for action in range(n_actions):
        policy[state, action] = np.exp(logits[first + action] - top) if mask[state, action] else 0.0
        total += policy[state, action]
    log_total = top + np.log(total) if entropy else 0.0
    running = 0.0
    for action in range(n_actions):
        policy[state, action] /= total
        running += policy[state, action]
        cumulative[state, action] = running if action < last else np.inf
        paid[state, action] = rewards[state, action] - entropy * (logits[first + action] - log_total)


@njit(cache=True)
def _fit_baselines(states: Any, returns: Any, length: int, seen: Any) -> tuple[Any, Any]:
    """For the even and the odd rollouts: the mean return at each time, and what each state adds to it."""
    by_time = np.empty((length, 2))
    by_state, visits, visited = np.empty((len(seen), 2)), np.empty((len(seen), 2)), np.flatnonzero(seen)
    for state in visited:
        for half in range(2):
            by_state[state, half], visits[state, half] = 0.0, _PRIOR_VISITS
    for t in range(length):
        for half in range(2):
            total, running = 0.0, 0
            for k in range(half, states.shape[1], 2):
                total += returns[t, k]
                running += states[t, k] != END
            by_time[t, half] = mean = total / max(running, 1)
            for k in range(half, states.shape[1], 2):
                if states[t, k] != END:
                    by_state[np.uint64(states[t, k]), half] += returns[t, k] - mean
                    visits[np.uint64(states[t, k]), half] += 1
    for state in visited:
        for half in range(2):
            by_state[state, half] /= visits[state, half]
    return by_time, by_state
