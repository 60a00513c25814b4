"""Runs that are sabotaged at random moments, for the fault tests and for benchmarks/faults.py."""

import contextlib
import random
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import fedrl
from support.jobs import FEDRL, job, metrics, policy_bytes, random_job, result_of, write_job

PATIENCE = 120  # seconds until a hang counts as a failure
ENDLESS = 10**8
HOST, SERVER = "ray::AgentHost", "ray::ParameterServer"

FEDERATION = {**random_job(6, rounds=ENDLESS), "evaluation": {"every": 50}, "resources": {"actors": 3}}
DQN = {
    **job("CartPole-v1", "dqn", steps=ENDLESS, hidden=[16], learning_starts=100, buffer_size=5000),
    "evaluation": {"every": 5000, "episodes": 2, "final_episodes": 2},
    "checkpoint": {"seconds": 0.1},
}


class Outcome(NamedTuple):
    recoveries: list[tuple[str, float]]
    """Each fault, with the seconds until training had moved on."""
    differences: list[str]
    """The files that are not those of an undisturbed run."""


class Enough(Exception):
    """Raised from a callback, to end an endless run."""


def wait_for(condition, process=None):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if process is not None and process.poll() is not None:
            raise RuntimeError(f"The command ended early: {process.communicate()}")
        if time.monotonic() > deadline:
            raise TimeoutError("It did not happen.")
        time.sleep(0.01)
    return value


@contextlib.contextmanager
def running(*arguments, **options):
    """A `fedrl` command, killed at the end of the block."""
    command = [*FEDRL, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def reserved_address():
    """One on loopback that a server can listen on again and again, and that no other process is given."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*holder.getsockname())


def saved_position(directory):
    """The round or step of the newest checkpoint."""
    return max((int(file.stem) for file in directory.glob("checkpoints/[0-9]*")), default=0)


def differences(directory: Path, budget_key: str, more: int) -> list[str]:
    """Finish an endless run soon after its checkpoint, and compare it with one that nothing disturbed."""
    overrides = [f"algorithm.{budget_key}={saved_position(directory) + more}"]
    fedrl.resume(directory, overrides=overrides + ["resources.actors=0"] * (budget_key == "rounds"))
    assert result_of(directory)["resumed_from"] > 0
    reference = fedrl.train(directory / "job.yaml", directory.with_name("undisturbed")).directory
    readers = {"policy.safetensors": policy_bytes, "metrics.jsonl": metrics}
    return [name for name, read in readers.items() if read(directory) != read(reference)]


def train_during(sabotage, settings, directory, address):
    """Train while `sabotage(moves_on)` runs in a thread, and return what it returns.

    `moves_on()` waits until a stretch of training that began after the call has ended.
    """
    reports, ended = [], threading.Event()

    def moves_on():
        wanted = len(reports) + 2
        wait_for(lambda: len(reports) >= wanted or ended.is_set())
        if ended.is_set():
            raise RuntimeError("The run has failed.")

    def progress(latest):
        reports.append(latest.position)
        if saboteur.done():
            raise Enough

    with ThreadPoolExecutor(1) as pool:
        saboteur = pool.submit(lambda: moves_on() or sabotage(moves_on))
        try:
            with contextlib.suppress(Enough):
                fedrl.train(settings, directory, address=address, progress=progress)
        finally:
            ended.set()
    return saboteur.result()


def kill_busy_worker(nodes, title, choose=min):
    busy = [index for index, node in enumerate(nodes.workers) if node.processes(title)]
    nodes.kill_worker(choose(busy))


def disturb_federation(nodes, folder: Path, faults: list[str], seed: int) -> Outcome:
    """A fault is "agent", "server" or "node". A lost node comes back only once the run has done without."""
    chance = random.Random(seed)

    def sabotage(moves_on):
        recoveries = []
        for fault in chance.sample(faults, len(faults)):
            time.sleep(chance.uniform(0, 0.4))
            began = time.monotonic()
            if fault == "node":
                kill_busy_worker(nodes, HOST, chance.choice)
            else:
                chance.choice(nodes.processes(HOST if fault == "agent" else SERVER)).kill()
            try:
                moves_on()
                recoveries.append((fault, time.monotonic() - began))
            finally:
                nodes.add_workers(fault == "node")
        return recoveries

    recoveries = train_during(sabotage, FEDERATION, folder / "run", nodes.address)
    return Outcome(recoveries, differences(folder / "run", "rounds", 5))


def disturb_dqn(folder: Path, kills: int, seed: int) -> Outcome:
    """SIGKILL the command and resume it. A recovery lasts until the next checkpoint."""
    chance, out, recoveries = random.Random(seed), folder / "run", []
    arguments = ["train", write_job(folder, DQN), "--out", out]
    for life in range(kills + 1):
        began, before = time.monotonic(), saved_position(out)
        with running(*arguments) as process:
            wait_for(lambda before=before: saved_position(out) > before, process)
            recoveries += [("driver", time.monotonic() - began)] * (life > 0)
            time.sleep(chance.uniform(0, 0.5))
        arguments = ["resume", out]
    return Outcome(recoveries, differences(out, "steps", 1000))
