"""Exact planning beside QuantEcon's fastest method, on the same models and at the same tolerance.

Both sides are warm, have one thread, and take turns. fedrl's time includes its set-up, while QuantEcon's
leaves out building the DiscreteDP. Each timed solve follows an untimed one, so that neither side starts on
the other's processor cache.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from harness import fedrl_train, print_table
from peers import peer_python
from scipy.sparse import save_npz

from fedrl.tabular.planning import Solution, policy_iteration, value_iteration
from fedrl_envs.mdp import MDP
from fedrl_envs.models import model_of

PEER = ("quantecon==0.11.4", "numba==0.68.1", "numpy==2.4.6", "scipy==1.17.1")
TOLERANCE = 1e-6
SWEEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 48)
"""The choices for the k of modified policy iteration. 0 is value iteration that stops on the span."""
SHAPES = ((2, 10, 0.95), (4, 5, 0.99), (10, 3, 0.95), (8, 10, 0.99))
"""Actions, branching and gamma."""
TURNS = 5


class QuantEcon:
    """The peer's process, which holds one model at a time."""

    def __init__(self, process: subprocess.Popen[str], folder: str) -> None:
        self._process, self._folder = process, folder

    def load(self, mdp: MDP, gamma: float, dense: bool = False) -> None:
        """Hand over a row for each valid pair, and fedrl's values to compare with."""
        states, actions = np.nonzero(mdp.mask)
        values = policy_iteration(mdp, gamma, TOLERANCE).values
        pairs = {"states": states, "actions": actions, "rewards": mdp.rewards[mdp.mask], "values": values}
        np.savez(f"{self._folder}/pairs.npz", **pairs)
        save_npz(f"{self._folder}/rows.npz", mdp.rows[mdp.row_of[mdp.mask]], compressed=False)
        self._ask(folder=self._folder, gamma=gamma, dense=dense)

    def seconds(self, method: str, k: int = 0) -> float:
        answer = self._ask(method=method, k=k, epsilon=TOLERANCE, max_iter=10**5)
        if not answer["difference"] <= TOLERANCE:
            raise AssertionError(f"The values of {method} differ from fedrl's by {answer['difference']:g}.")
        return float(answer["seconds"])

    def best_sweeps(self) -> int:
        """The k that is fastest on this very model: one trial of each, and two more of the best three."""
        first = {k: self.seconds("mpi", k) for k in SWEEPS}
        finalists = sorted(SWEEPS, key=first.__getitem__)[:3]
        return min(finalists, key=lambda k: min(first[k], self.seconds("mpi", k), self.seconds("mpi", k)))

    def _ask(self, **request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def quantecon() -> Iterator[QuantEcon]:
    command = [peer_python("quantecon", *PEER), Path(__file__).with_name("quantecon_side.py")]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=one_thread) as process,
    ):
        yield QuantEcon(process, folder)


def seconds(solve: Callable[[MDP, float, float], Solution], mdp: MDP, gamma: float) -> float:
    began = time.perf_counter()
    solve(mdp, gamma, TOLERANCE)
    return time.perf_counter() - began


def warm(timer: Callable[[], float]) -> float:
    timer()
    return timer()


def random_mdp(states: int, actions: int, branching: int, seed: int) -> MDP:
    arguments = {"states": states, "actions": actions, "branching": branching, "model_seed": seed}
    return model_of(gym.make("fedrl/RandomMDP-v0", **arguments))


def compare(peer: QuantEcon, name: str, mdp: MDP, gamma: float) -> list[object]:
    peer.load(mdp, gamma)
    ours = (value_iteration, policy_iteration)
    np.testing.assert_allclose(*(solve(mdp, gamma, TOLERANCE).values for solve in ours), 0, TOLERANCE)
    k = peer.best_sweeps()
    timers = [partial(peer.seconds, "mpi", k), *(partial(seconds, solve, mdp, gamma) for solve in ours)]
    turns = [[warm(timer) for timer in timers] for _ in range(TURNS if mdp.states > 10**4 else 2 * TURNS)]
    theirs, *others = (median(times) for times in zip(*turns, strict=True))
    return [name, gamma, k, f"{1e3 * theirs:.2f}", *(f"{1e3 * t:.2f} ({theirs / t:.1f}x)" for t in others)]


def other_methods(peer: QuantEcon, seed: int) -> None:
    """Why only modified policy iteration is compared. Linear programming takes only dense models."""
    rows = []
    for method in ("modified_policy_iteration", "policy_iteration", "value_iteration", "linear_programming"):
        for states in (10, 1000):  # The first is to warm up.
            peer.load(random_mdp(states, 4, 5, seed), 0.95, dense=method == "linear_programming")
            taken = peer.seconds(method, k=8)
        rows.append([method, f"{1e3 * taken:.1f}"])
    print_table(["QuantEcon on random 1,000 x 4 x 5, gamma 0.95", "ms"], rows)


def four_users() -> None:
    """It must be the first child process, as the peak is that of all children so far."""
    result = fedrl_train("scheduling-pi", "env.args.users=4")
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    row = ["fedrl train scheduling-pi env.args.users=4", f"{result['wall_seconds']:.1f}", f"{megabytes:.0f}"]
    print_table(["Command", "Seconds", "Peak MB"], [row])


def comparisons(peer: QuantEcon, seed: int) -> Iterator[list[object]]:
    for states in (10**3, 10**4, 10**5):
        for actions, branching, gamma in SHAPES:
            name = f"random {states:,} x {actions} x {branching}"
            yield compare(peer, name, random_mdp(states, actions, branching, seed), gamma)
    yield compare(peer, "scheduling, 3 users", model_of(gym.make("fedrl/Scheduling-v0", users=3)), 0.99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=101, help="the model_seed of the random MDPs")
    seed = parser.parse_args().seed
    four_users()
    with quantecon() as peer:
        other_methods(peer, seed)
        header = ["Model (states x actions x branching)", "gamma", "Best k", "QuantEcon, ms"]
        print_table([*header, "Value iteration, ms", "Policy iteration, ms"], list(comparisons(peer, seed)))


if __name__ == "__main__":
    main()
