"""DQN and federations through `fedrl train`, each at a usual size and at about 10 times that.

One reading each, on one core, with a warm Numba cache. No default was tuned on these jobs.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness import fedrl_train, figure, pin_to_one_core, print_table, run_parts

Job = dict[str, Any]
OWN_CODE = {"PYTHONPATH": str(Path(__file__).parent)}


class Case(NamedTuple):
    label: str
    sizes: tuple[int, int]
    job: Callable[[int], Job]
    work: float = 10
    """How many times the arithmetic of the smaller job the larger one needs, at most."""


def dqn(env: str = "CartPole-v1", args: Job | None = None, **algorithm: Any) -> Job:
    return {"seed": 1000, "env": {"id": env, "args": args or {}}, "algorithm": {"name": "dqn", **algorithm}}


def federation(agents: int = 8, env: str = "fedrl/RandomMDP-v0", args: Job | None = None, **keys: Any) -> Job:
    job = dqn(env, args, **{"name": "fast-fedpg", "gamma": 0.9, "rounds": 20, **keys})
    return {**job, "agents": agents, "resources": {"actors": 0}}


def images(side: int) -> Job:
    settings = {"steps": 1040, "learning_starts": 1000, "batch_size": 32, "buffer_size": 2000}
    job = dqn("sweep_envs:Images-v0", {"side": side}, module="sweep_envs:convolutions", **settings)
    return {**job, "evaluation": {"every": 0, "episodes": 1, "final_episodes": 1}}


def long_replay(steps: int) -> Job:
    return dqn(steps=steps, buffer_size=steps, prioritized=True, train_every=32, hidden=[64, 64])


DQN = [
    Case(
        "Width of two layers",
        (128, 1280),
        lambda n: dqn(hidden=[n, n], steps=1200, learning_starts=1000),
        100,
    ),
    Case("Batch", (128, 1280), lambda n: dqn(batch_size=n, steps=6000)),
    Case("Steps, all kept in a prioritised replay", (10**5, 10**6), long_replay),
    Case(
        "Bits, with hindsight",
        (15, 150),
        lambda n: dqn("fedrl/BitFlip-v0", {"bits": n}, her="future", steps=6000),
    ),
    Case("Side of 4 images, with a torch CNN", (84, 266), images),
    Case(
        "States, one-hot",
        (1000, 10_000),
        lambda n: dqn("fedrl/RandomMDP-v0", {"states": n}, steps=1200, learning_starts=1000),
    ),
    Case("Actions", (10, 100), lambda n: dqn("fedrl/RandomMDP-v0", {"actions": n}, steps=6000)),
]
FEDERATIONS = [
    Case("Agents", (100, 1000), federation),
    Case("Agents, `local-pg`", (100, 1000), lambda n: federation(n, name="local-pg")),
    Case("Agents, personalised", (100, 1000), lambda n: federation(n, rounds=5, personalize=5)),
    Case(
        "Agents, each with its own dynamics",
        (100, 1000),
        lambda n: federation(n, args={"dynamics_heterogeneity": 0.3}),
    ),
    Case("States of a table", (10**4, 10**5), lambda n: federation(args={"states": n}, rounds=5)),
    Case(
        "States, exact gradient",
        (1000, 10**4),
        lambda n: federation(args={"states": n}, gradient="exact", rounds=2),
    ),
    Case(
        "States, one-hot into a network",
        (300, 3000),
        lambda n: federation(args={"states": n}, hidden=[64], rounds=3),
    ),
    Case(
        "CartPole: width of two layers",
        (64, 640),
        lambda n: federation(env="CartPole-v1", hidden=[n, n], rounds=5, horizon=20),
        100,
    ),
    Case(
        "CartPole: rollouts a gradient",
        (8, 80),
        lambda n: federation(env="CartPole-v1", batch_size=n, rounds=5, horizon=20),
    ),
]


def row(case: Case) -> list[str]:
    small, large = (fedrl_train(case.job(size), env=OWN_CODE) for size in case.sizes)
    pairs = (
        f"{figure(small[key])} / {figure(large[key])}" for key in ("train_seconds", "wall_seconds", "peak_mb")
    )
    growth = large["train_seconds"] / small["train_seconds"]
    return [case.label, "{:,} / {:,}".format(*case.sizes), *pairs, f"{figure(growth)}x", f"{case.work}x"]


def table(cases: list[Case]) -> None:
    pin_to_one_core()
    header = [
        "What grows",
        "Sizes",
        "Training, s",
        "Whole command, s",
        "Peak MB",
        "Training grew",
        "The job grew",
    ]
    print_table(header, map(row, cases))


def dqn_sizes() -> None:
    table(DQN)


def federation_sizes() -> None:
    table(FEDERATIONS)


if __name__ == "__main__":
    run_parts(dqn_sizes, federation_sizes)
