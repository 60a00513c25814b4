"""Rounds a second beside Flower's simulation and bare Ray calls, and what a second actor gives."""

import json
import os
import pickle
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from harness import fedrl_train, figure, in_turns, print_table, ratio, run_parts, spread
from peers import SIDES, peer_python, versions

from fedrl.job.load import load_job
from fedrl.runs.trainers import trainer_for
from fedrl.runtime.environment import ONE_THREAD, QUIET
from fedrl.runtime.session import session
from fedrl.transport.local import Host
from fedrl.transport.messages import Call

FLOWER = (
    "flwr[simulation]==1.42.0",
    "numba==0.68.1",
    "numpy==2.4.6",
    "scipy==1.17.1",
    "gymnasium==1.2.2",
    "safetensors==0.8.0",
)
ROOT = Path(__file__).resolve().parents[1]
ACTORS, TURNS = 2, 3
LIGHT = {"local_steps": 1, "batch_size": 2, "horizon": 5}
WORK = {"default": {}, "light": LIGHT, "fedavg": {**LIGHT, "name": "fedavg-pg"}}
ROUNDS = {8: 1500, 100: 400}
"""Ours with default agents, by their number. Light ones play more, so that each run takes a few seconds."""
MORE_IF_LIGHT = {8: 2, 100: 3}
FLOWER_ROUNDS = {8: 10, 100: 2}
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""Flower starts a stock Ray, which contacts outside addresses. This gives it a network of loopback alone."""


def job(agents: int, work: str, rounds: int) -> dict[str, Any]:
    return {
        "seed": 1000,
        "env": {"id": "fedrl/RandomMDP-v0"},
        "agents": agents,
        "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "rounds": rounds, **WORK[work]},
        "resources": {"actors": ACTORS},
    }


def parts_of(agents: int, work: str) -> tuple[Any, Any, dict[int, Any]]:
    """The server, its first state, and the agents."""
    trainer = trainer_for(load_job(job(agents, work, 1), ["resources.actors=0"]))
    with trainer.running(None):
        return trainer.server, trainer.states[0], trainer.transport.agents


def ours(source: dict[str, Any], *overrides: str) -> float:
    result = fedrl_train(source, *overrides)
    return float(result["rounds"] / result["train_seconds"])


def commands(agents: int) -> dict[tuple[str, str], float]:
    rounds = {work: ROUNDS[agents] * (MORE_IF_LIGHT[agents] if WORK[work] else 1) for work in WORK}
    return {(OURS, work): ours(job(agents, work, rounds[work])) for work in WORK}


def flower(agents: int) -> dict[tuple[str, str], float]:
    """Each run must end with the parameters that the same rounds give in process."""
    federations, rounds = {work: parts_of(agents, work) for work in WORK}, FLOWER_ROUNDS[agents]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "parts").write_bytes(pickle.dumps(federations))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # with it, Ray asks no metadata address
        variables = {
            **os.environ,
            **ONE_THREAD,
            **QUIET,
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": home,
            "HOME": home,
            "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'envs'}",
        }
        command = [*ALONE, peer_python("flower", *FLOWER), SIDES / "flower.py", f"{home}/parts"]
        arguments = [str(rounds), str(agents), str(ACTORS)]
        done = subprocess.run([*command, *arguments], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    rates = {}
    for work, (rate, parameters) in json.loads(done.stdout.splitlines()[-1]).items():
        server, state, members = federations[work]
        if parameters != server.run_rounds(Host(members), state, 1 + rounds)[0].policy["parameters"].tolist():
            raise AssertionError(f"Over Flower, the {work} federation ended with other parameters.")
        rates[FLOWERS, work] = rate
    return rates


class Callee(Host):
    def nothing(self) -> None:
        pass


class Caller:
    """It fans out as a server would, but computes nothing."""

    def empty(self, hosts: list[Any], rounds: int) -> float:
        import ray

        began = time.perf_counter()
        for _ in range(2 * rounds):
            ray.get([host.nothing.remote() for host in hosts])
        return rounds / (time.perf_counter() - began)

    def loaded(self, hosts: list[Any], rounds: int, requests: list[Any], agents: int) -> float:
        import ray

        shares, began = [list(range(i, agents, len(hosts))) for i in range(len(hosts))], time.perf_counter()
        for request in requests * rounds:
            ray.get(
                [
                    host.ask.remote(dict.fromkeys(own, request))
                    for host, own in zip(hosts, shares, strict=True)
                ]
            )
        return rounds / (time.perf_counter() - began)


def bare_ray(agents: int) -> dict[tuple[str, str], float]:
    rates = {}
    with session(modules=[Path(__file__)]):
        import ray

        caller = ray.remote(Caller).options(num_cpus=0).remote()
        for work in ("default", "light"):
            _, state, members = parts_of(agents, work)
            x, rounds = state.policy["parameters"], ROUNDS[agents] // 4
            requests = [
                Call("anchor", 0, {"x": x}),
                Call("update", 0, {"x": x, "lr": x + 0.1, "mean_anchor": x + 0.1}),
            ]
            with ExitStack() as stack:
                hosts = [ray.remote(Callee).remote(members) for _ in range(ACTORS)]
                for host in hosts:
                    stack.callback(ray.kill, host)
                ray.get(caller.loaded.remote(hosts, 10, requests, agents))
                rates[LOADED, work] = ray.get(caller.loaded.remote(hosts, rounds, requests, agents))
                rates[EMPTY, work] = ray.get(caller.empty.remote(hosts, 300))
    return rates


OURS, FLOWERS = "`fedrl train`", "Flower's simulation"
LOADED, EMPTY = "Two bare Ray fan-outs to the same agents", "Two bare Ray fan-outs of empty calls"


def peers() -> None:
    named = versions(peer_python("flower", *FLOWER), "flwr", "ray")
    for agents in ROUNDS:
        sides = {side: partial(side, agents) for side in (commands, bare_ray, flower)}
        turns = in_turns(sides, TURNS).values()
        rates = {key: [turn[key] for turn in side] for side in turns for key in side[0]}

        def cell(label: str, work: str, rates: Any = rates) -> str:
            if (label, work) not in rates:
                return ""
            lead = "" if label == OURS else f" ({ratio(rates[OURS, work], rates[label, work])})"
            return spread(rates[label, work]) + lead

        header = [f"{agents} agents", "Default agents", "Light agents", "Light agents, `fedavg-pg`"]
        labels = (OURS, FLOWERS, LOADED, EMPTY)
        print_table(header, [[label, *(cell(label, work) for work in WORK)] for label in labels])
    print(f"With {named} for Flower.")


def actors() -> None:
    table = job(8, "default", 20)
    table["algorithm"]["batch_size"] = 8000
    poles = {**job(8, "default", 20), "env": {"id": "CartPole-v1"}}
    poles["algorithm"] |= {"batch_size": 16, "gamma": 0.99, "horizon": 60}
    rows = []
    for label, source in (("A table, 8,000 rollouts a gradient", table), ("A network on CartPole", poles)):
        one, two = in_turns({n: partial(ours, source, f"resources.actors={n}") for n in (1, 2)}).values()
        rows.append([label, spread(one), spread(two), ratio(two, one)])
    print_table(["8 agents, rounds a second", "One actor", "Two actors", "Ratio"], rows)


def scale() -> None:
    rows = []
    for agents, rounds in {10: 2000, 100: 200, 1000: 30}.items():
        run = fedrl_train(job(agents, "default", rounds), tree=True)
        milliseconds = 1000 * run["train_seconds"] / rounds
        rows.append([f"{agents:,}", *map(figure, (milliseconds, milliseconds / agents, run["peak_mb"]))])
    print_table(["Agents", "ms a round", "ms a round and agent", "Peak MB, with all of Ray"], rows)


if __name__ == "__main__":
    run_parts(peers, actors, scale)
