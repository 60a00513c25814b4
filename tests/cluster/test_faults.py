"""Processes and nodes of a real cluster die, and the job goes on."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pytest
import ray
from support import faults
from support.jobs import federation, metrics, result_of, rewarded, write_job

import fedrl
from fedrl.runtime import replacement
from fedrl.runtime.embedded import private_head
from fedrl.runtime.session import session

RUNNER, TRIAL = "ray::FastDQNEnvRunner", "ray::_Inner"  # the class that Tune wraps a trial in


@pytest.fixture
def nodes(three_nodes, monkeypatch):
    for name, value in three_nodes.variables.items():
        monkeypatch.setenv(name, value)
    yield three_nodes
    three_nodes.add_workers(2 - len(three_nodes.workers))


def spread(nodes, title):
    return [len(node.processes(title)) for node in (nodes.head, *nodes.workers)]


def test_agents_are_spread_over_the_nodes(nodes, tmp_path):
    settings = {**faults.FEDERATION, "resources": {"actors": "auto"}}
    seen = faults.train_during(lambda _: spread(nodes, faults.HOST), settings, tmp_path, nodes.address)
    assert seen == [1, 1, 1]


def test_random_faults_do_not_change_a_bit_of_a_federation(nodes, tmp_path):
    plan = ["agent", "server", "node"]
    outcome = faults.disturb_federation(nodes, tmp_path, plan, seed=0)
    assert sorted(fault for fault, _ in outcome.recoveries) == sorted(plan)
    assert outcome.differences == []


def test_replacements_go_to_the_emptiest_nodes(nodes):
    class Resident:
        def node(self):
            return ray.get_runtime_context().get_node_id()

    with session(nodes.address):
        places = list(islice(replacement.places(), 6))
        actors = [ray.remote(Resident).options(**place).remote() for place in places]
        homes = ray.get([actor.node.remote() for actor in actors])
    assert homes == [place["scheduling_strategy"].node_id for place in places]
    assert sorted(Counter(homes).values()) == [2, 2, 2]


def test_dqn_outlives_a_runners_node(nodes, tmp_path):
    def sabotage(moves_on):
        def settled():
            faults.wait_for(lambda: moves_on() or len(nodes.processes(RUNNER)) == 2)
            return sorted(spread(nodes, RUNNER))

        before = settled()
        faults.kill_busy_worker(nodes, RUNNER)
        return before, settled()

    settings = {**faults.DQN, "checkpoint": {}, "resources": {"env_runners": 2}}
    assert faults.train_during(sabotage, settings, tmp_path, nodes.address) == ([0, 1, 1], [1, 1])


def test_a_search_outlives_a_trial_and_a_trials_node(nodes, tmp_path):
    flag, begun = tmp_path / "flag", threading.Event()
    agent = rewarded("troubled", flag=str(flag), trouble="hang")
    settings = {
        **federation("support.probes:Echo-v0", [agent], rounds=3),
        "search": {"algorithm.lr": [0.1, 0.2, 0.3]},
        "code": str(Path(__file__).parents[1]),
        "seeds": 1,
    }

    def hold_the_trials(progress):
        if not begun.is_set():
            flag.touch()
            begun.set()

    def sabotage():
        try:
            faults.wait_for(lambda: begun.is_set() and all(spread(nodes, TRIAL)))
            nodes.head.processes(TRIAL)[0].kill()
            nodes.kill_worker()
        finally:
            flag.unlink(missing_ok=True)

    with ThreadPoolExecutor(1) as pool:
        saboteur = pool.submit(sabotage)
        result = fedrl.tune(settings, tmp_path / "out", address=nodes.address, progress=hold_the_trials)
        saboteur.result()
    assert result.trial_counts == {"completed": 3}


def test_a_lost_head_is_one_message_and_the_run_resumes(tmp_path):
    out, settings = tmp_path / "run", {**faults.FEDERATION, "resources": {"actors": 1}}
    arguments = ["train", write_job(tmp_path, settings), "checkpoint.seconds=0.1", "--out", out, "--json"]
    with ExitStack() as alive:
        head = alive.enter_context(private_head())
        variables = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": head.token}
        with faults.running(*arguments, "--address", head.address, env=variables) as process:
            faults.wait_for(lambda: faults.saved_position(out) and metrics(out), process)
            alive.close()
            _, printed = process.communicate(timeout=faults.PATIENCE)
    [message] = [line for line in printed.splitlines() if not line.startswith("round")]
    assert process.returncode == 1
    assert message.startswith(f"Error: The Ray head at {head.address} was lost")
    assert result_of(out)["status"] == "failed"
    assert faults.differences(out, "rounds", 5) == []
