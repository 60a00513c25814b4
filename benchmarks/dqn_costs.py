"""What DQN's update and each of its options cost, on one core."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median
from timeit import timeit
from typing import Any

import gymnasium as gym
import numpy as np
import sweep_envs  # noqa: F401  (registers the masked CartPole)
import torch
from dqn_speed import WORK, plain_job
from environments import steps_a_second
from harness import figure, in_turns, pin_to_one_core, print_table, run_parts, spread
from threadpoolctl import threadpool_limits

import fedrl
from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.job.load import load_job
from fedrl.networks.mlp import MLP

SHAPES = ((64, 64), (128, 128), (256, 128), (640, 256))
"""The width of the two hidden layers, and the batch."""
SQUARE = 1024
STEPS = 20_000


def gigaflops(call: Callable[[], object], flops: int) -> float:
    repeats, began = max(int(2e10 / flops), 2), time.perf_counter()
    for _ in range(repeats):
        call()
    return repeats * flops / (time.perf_counter() - began) / 1e9


def whole_update(width: int, batch: int) -> tuple[Callable[[], object], int]:
    """With no memory of the target network's values, so that all the arithmetic counted is done."""
    work = {**WORK, "hidden": [width, width], "batch_size": batch, "learning_starts": 50_000}
    settings = load_job(
        plain_job("dqn", 10**6, **{**work, "buffer_size": 50_000, "target_every": 100})
    ).algorithm
    agent = DQNAgent(settings, gym.make("CartPole-v1"), 1000)
    agent.collect(50_000)
    agent.learner.target._remember = False
    products = [2 * batch * fan_in * units for fan_in, units in pairwise([4, width, width, 2])]
    # Two forward passes, the weights' gradients, and the deltas of all layers but the first.
    return partial(agent.learner.update, 0.0), 3 * sum(products) + sum(products[1:])


def arithmetic() -> None:
    square, flops = np.ones((SQUARE, SQUARE), np.float32), 2 * SQUARE**3
    products = {
        "NumPy": partial(np.matmul, square, square),
        "torch": partial(torch.mm, *[torch.tensor(square)] * 2),
    }
    sides = {name: partial(gigaflops, product, flops) for name, product in products.items()}
    sides |= {f"{w}-{w}, batch {batch}": partial(gigaflops, *whole_update(w, batch)) for w, batch in SHAPES}
    rates = in_turns(sides, 7)
    peak = max(median(rates[name]) for name in products)
    labels = {name: f"{name}: a product of two {SQUARE} x {SQUARE} matrices" for name in products}
    rows = [
        (labels.get(name, f"Update at {name}"), spread(r), f"{median(r) / peak:.0%}")
        for name, r in rates.items()
    ]
    print_table(["", "GFLOP/s", "Share of the best product"], rows)


BITS = ("env.id=fedrl/BitFlip-v0", "env.args.bits=15")
OPTIONS = {
    "`double`": ((), ("algorithm.double=true",), "One more forward pass, beside the four of an update"),
    "`dueling`": ((), ("algorithm.dueling=true",), "One more output"),
    "`n_step: 3`": ((), ("algorithm.n_step=3",), "Two more rewards for each row"),
    "`n_step: 30`": ((), ("algorithm.n_step=30",), "29 more"),
    "`prioritized`": (
        (),
        ("algorithm.prioritized=true",),
        "Two walks of 16 levels and two powers for each row",
    ),
    "Action masks": ((), ("env.id=MaskedCartPole-v0",), "A mask is read, stored and gathered"),
    "`her: future`": (
        BITS,
        ("algorithm.her=future",),
        "New goals, and two calls of the env's rules on the batch",
    ),
}
"""The overrides of the baseline, those that the option adds, and the work that it asks for."""


def microseconds(job: dict[str, Any], *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        result = fedrl.train(job, out, overrides=overrides)
    return float(1e6 * result.train_seconds / result.updates)


def options() -> None:
    job = plain_job("dqn", STEPS, **WORK, hidden=[64, 64], batch_size=64)
    runs = dict.fromkeys(keys for base, more, _ in OPTIONS.values() for keys in (base, base + more))
    costs = in_turns({keys: partial(microseconds, job, *keys) for keys in runs}, 5)
    rows = []
    for label, (base, more, work) in OPTIONS.items():
        added = median(costs[base + more]) - median(costs[base])
        rows.append(
            [label, spread(costs[base]), spread(costs[base + more]), figure(round(1000 * added / 64)), work]
        )
    print_table(["Option", "Without, µs a step", "With", "Added ns a row", "Its work"], rows)


def evaluation_step() -> float:
    """Microseconds outside training for each step of 20 evaluations. On CartPole, a return is a length."""
    job, episodes, rows = plain_job("dqn", STEPS, **WORK, hidden=[64, 64], batch_size=64), 20, []

    def untrained_seconds(every: int) -> float:
        overrides = [
            f"evaluation.every={every}",
            f"evaluation.episodes={episodes}",
            "evaluation.final_episodes=1",
        ]
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            result = fedrl.train(job, out, overrides=overrides, callback=rows.append if every else None)
            return float(time.perf_counter() - began - result.train_seconds)

    added = untrained_seconds(STEPS // 20) - untrained_seconds(0)
    return 1e6 * added / sum(episodes * row.get("eval_return", 0) for row in rows)


def evaluation() -> None:
    evaluation_step()  # imports RLlib, which would else count as evaluation
    env = gym.make("CartPole-v1", disable_env_checker=True)
    model, row = MLP(4, [64, 64], 2, seed=0), np.zeros((1, 4), np.float32)
    sides = {
        "A step of an evaluation, all included": evaluation_step,
        "Gymnasium's step alone": lambda: 1e6 / steps_a_second(env),
        "The network alone": lambda: 1e6 * timeit(partial(model.predict, row), number=STEPS) / STEPS,
    }
    print_table(["", "µs"], [[label, spread(readings)] for label, readings in in_turns(sides, 5).items()])


if __name__ == "__main__":
    pin_to_one_core()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        run_parts(arithmetic, options, evaluation)
