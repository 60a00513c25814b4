"""Sampled steps a second: `fedrl train` beside a plain per-step NumPy loop."""

import time
from functools import partial

import gymnasium as gym
import numpy as np
from harness import fedrl_train, in_turns, print_table, ratio, spread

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


def our_rates(actors: object, rounds: int) -> tuple[float, float]:
    """In training, and over the whole command."""
    run = fedrl_train(JOB, f"resources.actors={actors}", f"algorithm.rounds={rounds}")
    return run["env_steps"] / run["train_seconds"], run["env_steps"] / run["wall_seconds"]


def main() -> None:
    our_rates(0, 1)  # fills Numba's cache
    places = {"`fedrl train`, in process": 0, "`fedrl train`, on Ray actors": "auto"}
    sides = {label: partial(our_rates, actors, 3000) for label, actors in places.items()}
    rates = in_turns({"plain": numpy_steps_a_second, **sides})
    plain = rates.pop("plain")
    rows = [("A NumPy loop with `Generator.choice`", spread(plain), "", "")]
    for label, readings in rates.items():
        training, whole = zip(*readings, strict=True)
        rows.append((label, spread(training), ratio(training, plain), ratio(whole, plain)))
    print_table(("", "Steps a second", "Ratio", "With the command's start-up"), rows)


if __name__ == "__main__":
    main()
