"""Exact planning beside QuantEcon and mdpsolver, on the same models and at the same tolerance.

Each peer is tuned on the very model, and each of its answers must agree with fedrl's. fedrl's time includes
its set-up, while the peers' leave out building their models. The sides take turns, and none starts a timed
solve on another's processor cache. mdpsolver may use every core, and the others use one.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from harness import fedrl_train, figure, in_turns, print_table, ratio, run_parts, spread
from peers import peer_python, side, versions
from scipy.sparse import save_npz

from fedrl.tabular.planning import Solution, policy_iteration, value_iteration
from fedrl_envs import MDP, model_of

SHARED = ("numpy==2.4.6", "scipy==1.17.1")
PEERS = {"quantecon": ("quantecon==0.11.4", "numba==0.68.1"), "mdpsolver": ("mdpsolver==0.10.2",)}
TOLERANCE = 1e-6
MODEL_SEED = 101
SHAPES = ((2, 10, 0.95), (4, 5, 0.99), (10, 3, 0.95), (8, 10, 0.99))
"""Actions, branching and gamma."""

Settings = dict[str, Any]


class Peer:
    def __init__(self, ask: Callable[..., Any], folder: str) -> None:
        self._ask, self._folder = ask, folder

    def load(self, mdp: MDP, gamma: float, **how: bool) -> None:
        """Hand over the valid pairs, and fedrl's values to compare with."""
        states, actions = np.nonzero(mdp.mask)
        pairs = {"states": states, "actions": actions, "rewards": mdp.rewards[mdp.mask]}
        values = policy_iteration(mdp, gamma, TOLERANCE / 100).values
        np.savez(f"{self._folder}/pairs.npz", rows=mdp.row_of[mdp.mask], values=values, **pairs)
        save_npz(f"{self._folder}/rows.npz", mdp.rows, compressed=False)
        self._ask(folder=self._folder, gamma=gamma, **how)

    def milliseconds(self, settings: Settings) -> float:
        seconds, difference = self._ask(tolerance=TOLERANCE, **settings)
        if not difference <= 1.01 * TOLERANCE:
            raise AssertionError(f"The values of {settings} differ from fedrl's by {difference:g}.")
        return 1e3 * float(seconds)

    def ranked(self, choices: Sequence[Settings], trials: int = 1) -> list[Settings]:
        """The fastest first."""
        return sorted(choices, key=lambda choice: min(self.milliseconds(choice) for _ in range(trials)))


@contextmanager
def _peer(name: str) -> Iterator[Peer]:
    python = peer_python(name, *PEERS[name], *SHARED)
    with tempfile.TemporaryDirectory() as folder, side(python, f"{name}_side.py") as ask:
        yield Peer(ask, folder)


def _tuned_quantecon(peer: Peer) -> Settings:
    """A k of 0 is value iteration that stops on the span."""
    choices = [{"method": "mpi", "k": k} for k in (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 48)]
    return peer.ranked(peer.ranked(choices)[:3], trials=2)[0]


def _tuned_mdpsolver(peer: Peer, trials: int) -> Settings:
    choices = [{"algorithm": "mpi", "parIterLim": k, "parallel": False} for k in (1, 2, 4, 8, 16, 48)]
    best = peer.ranked(choices, trials)[:2]
    return peer.ranked([*best, *({**choice, "parallel": True} for choice in best)], trials)[0]


def _milliseconds(solve: Callable[[MDP, float, float], Solution], mdp: MDP, gamma: float) -> float:
    began = time.perf_counter()
    solve(mdp, gamma, TOLERANCE)
    return 1e3 * (time.perf_counter() - began)


def _warm(timer: Callable[..., float], *arguments: object) -> float:
    timer(*arguments)
    return timer(*arguments)


def _random(states: int, actions: int, branching: int) -> MDP:
    arguments = {"states": states, "actions": actions, "branching": branching, "model_seed": MODEL_SEED}
    return model_of(gym.make("fedrl/RandomMDP-v0", **arguments))


def _models() -> Iterator[tuple[str, MDP, float]]:
    for states in (10**3, 10**4, 10**5):
        for actions, branching, gamma in SHAPES:
            yield f"random {states:,} x {actions} x {branching}", _random(states, actions, branching), gamma
    yield "scheduling, 3 users", model_of(gym.make("fedrl/Scheduling-v0", users=3)), 0.99
    grid = ["." * 100] * 99 + ["." * 99 + "G"]
    yield "slippery grid, 100 x 100", model_of(gym.make("fedrl/GridWorld-v0", map=grid)), 0.999


def _compare(quantecon: Peer, mdpsolver: Peer, name: str, mdp: MDP, gamma: float) -> list[object]:
    ours = (value_iteration, policy_iteration)
    np.testing.assert_allclose(*(solve(mdp, gamma, TOLERANCE).values for solve in ours), 0, TOLERANCE)
    quantecon.load(mdp, gamma)
    mdpsolver.load(mdp, gamma)
    small = name.startswith("random") and mdp.states <= 10**4
    first, second = _tuned_quantecon(quantecon), _tuned_mdpsolver(mdpsolver, 3 if small else 1)
    sides = {
        "quantecon": partial(_warm, quantecon.milliseconds, first),
        "mdpsolver": partial(mdpsolver.milliseconds, second),  # Warm from building its model.
        **{solve: partial(_warm, _milliseconds, solve, mdp, gamma) for solve in ours},
    }
    times = in_turns(sides, 9 if small else 3)
    best = min(times["quantecon"], times["mdpsolver"], key=median)
    return [
        name,
        gamma,
        f"{spread(times['quantecon'])} (k {first['k']})",
        f"{spread(times['mdpsolver'])} (k {second['parIterLim']}{', parallel' * second['parallel']})",
        *(f"{spread(times[solve])} ({ratio(best, times[solve])})" for solve in ours),
    ]


def speed() -> None:
    header = ["Model (states x actions x successors)", "gamma", "QuantEcon, ms", "mdpsolver, ms"]
    header += ["Value iteration, ms (lead on the best peer)", "Policy iteration"]
    with _peer("quantecon") as quantecon, _peer("mdpsolver") as mdpsolver:
        print_table(header, (_compare(quantecon, mdpsolver, *model) for model in _models()))
    print(
        ", ".join(versions(peer_python(name, *pins, *SHARED), name) for name, pins in PEERS.items()),
        end="\n\n",
    )


def methods() -> None:
    """Why only modified policy iteration is tuned. QuantEcon's linear programming takes only dense models."""
    updates = [{"update": "standard"}, {"update": "gs"}, {"update": "sor", "SORrelaxation": 1.1}]
    choices = {
        "quantecon": [{"method": "mpi", "k": 4}, *({"method": method} for method in ("pi", "vi", "lp"))],
        "mdpsolver": [
            {"algorithm": algorithm, **update, "parIterLim": 4, "parallel": False}
            for algorithm in ("mpi", "pi", "vi")
            for update in updates
        ],
    }
    rows = []
    for name, listed in choices.items():
        cells = []
        with _peer(name) as peer:
            for settings in listed:
                for states in (10, 1000):  # The first is to compile.
                    how = {"dense": True} if settings.get("method") == "lp" else {}
                    peer.load(_random(states, 4, 5), 0.95, **how)
                    taken = peer.milliseconds(settings)
                words = (settings[key] for key in ("method", "algorithm", "update") if key in settings)
                cells.append(f"{' '.join(words)}: {figure(taken)}")
        rows.append([name, ", ".join(cells)])
    print_table(["Peer", "ms of each method on random 1,000 x 4 x 5, gamma 0.95"], rows)


def four_users() -> None:
    runs = [fedrl_train("scheduling-pi", "env.args.users=4") for _ in range(3)]
    costs = (spread([run[key] for run in runs]) for key in ("wall_seconds", "peak_mb"))
    print_table(["Command", "Seconds", "Peak MB"], [["`fedrl train scheduling-pi env.args.users=4`", *costs]])


if __name__ == "__main__":
    run_parts(speed, methods, four_users)
