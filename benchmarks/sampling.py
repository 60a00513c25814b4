"""Sampled steps a second: `fedrl train` beside a plain per-step NumPy loop, on one core."""

import time
from statistics import median

import gymnasium as gym
import numpy as np
from harness import fedrl_train, print_table, timed_command

from fedrl_envs.models import model_of

STATES, ACTIONS, HORIZON, ROLLOUTS, GAMMA = 10, 4, 50, 20, 0.9
JOB = {
    "env": {"id": "fedrl/RandomMDP-v0", "args": {"states": STATES, "actions": ACTIONS}},
    "agents": 8,
    "algorithm": {"name": "fast-fedpg", "gamma": GAMMA, "horizon": HORIZON, "batch_size": ROLLOUTS},
}


def numpy_steps_a_second(gradients: int = 100) -> float:
    """REINFORCE as it is usually written: a `choice` for each action and each next state."""
    model = model_of(gym.make("fedrl/RandomMDP-v0", states=STATES, actions=ACTIONS))
    transitions = model.rows.toarray()[model.row_of]
    rng, logits = np.random.default_rng(0), np.zeros((STATES, ACTIONS))
    began = time.perf_counter()
    for _ in range(gradients):
        policy = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        gradient = np.zeros_like(logits)
        for _ in range(ROLLOUTS):
            state, path = rng.choice(STATES, p=model.initial), []
            for _ in range(HORIZON):
                action = rng.choice(ACTIONS, p=policy[state])
                path.append((state, action))
                state = rng.choice(STATES, p=transitions[state, action])
            to_go = 0.0
            for t, (state, action) in reversed(list(enumerate(path))):
                to_go = model.rewards[state, action] + GAMMA * to_go
                gradient[state] -= GAMMA**t * to_go * policy[state]
                gradient[state, action] += GAMMA**t * to_go
        logits += 0.1 * gradient / ROLLOUTS
    return gradients * ROLLOUTS * HORIZON / (time.perf_counter() - began)


def main() -> None:
    fedrl_train(JOB, "resources.actors=0", "algorithm.rounds=1")  # fills Numba's cache
    plain = median(numpy_steps_a_second() for _ in range(3))
    rows = [("NumPy loop", f"{plain:.2e}", "1x", "")]
    for label, actors in (("in process", 0), ("Ray actors", "auto")):
        runs = [fedrl_train(JOB, f"resources.actors={actors}", "algorithm.rounds=3000") for _ in range(3)]
        rate = median(run["env_steps"] / run["train_seconds"] for run in runs)
        whole = median(run["env_steps"] / run["wall_seconds"] for run in runs)
        rows.append((f"fedrl train, {label}", f"{rate:.2e}", f"{rate / plain:.0f}x", f"{whole / plain:.0f}x"))
    print_table(("", "Steps a second", "Ratio", "With start-up"), rows)
    print(f"fedrl --help: {median(timed_command('--help')[1] for _ in range(9)):.3f} s")


if __name__ == "__main__":
    main()
