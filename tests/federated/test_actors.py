"""Federations on Ray end with the bits that they have in process."""

import os
import signal
import threading
from functools import partial
from pathlib import Path

import psutil
import pytest
from support.jobs import EXAMPLE, federation, metrics, policy_bytes, random_job, rewarded

import fedrl
from fedrl.runtime.pool import ActorPool
from fedrl.runtime.session import session


@pytest.fixture(scope="module", autouse=True)
def ray_session():
    with session(modules=[Path(__file__).parents[1] / "support", EXAMPLE / "fedsvrpg.py"]):
        yield


def train(job, folder, actors, **options):
    return fedrl.train(
        job, folder / str(actors), overrides=[f"resources.actors={actors}"], **options
    ).directory


@pytest.mark.parametrize(
    ("job", "placements"),
    [
        (random_job(3, rounds=8), [1, 2, 3]),
        (random_job(3, rounds=8, name="local-pg"), [2]),
        (federation("CartPole-v1", 3, name="support.strategies:RememberingAlone", rounds=2), [2]),
        (federation("CartPole-v1", 3, rounds=3, fraction=0.7, personalize=1), [2]),
        (random_job(3, {"states": 150, "dynamics_heterogeneity": 0.3}, rounds=3, gradient="exact"), ["auto"]),
        (random_job(2, {"states": 20_000}, rounds=2, name="fedavg-pg"), [2]),  # through the object store
    ],
)
def test_the_placement_does_not_change_a_bit(tmp_path, job, placements):
    reference = train(job, tmp_path, 0)
    for actors in placements:
        directory = train(job, tmp_path, actors)
        assert policy_bytes(directory) == policy_bytes(reference)
        assert metrics(directory) == metrics(reference)


def actor_processes(title):
    children = psutil.Process().children(recursive=True)
    return [child for child in children if child.status() != "zombie" and title in " ".join(child.cmdline())]


@pytest.mark.parametrize("name", ["fast-fedpg", "fedsvrpg:FedSVRPGM", "support.strategies:Remembering"])
def test_killing_an_agent_host_and_then_the_server_does_not_change_a_bit(tmp_path, caplog, monkeypatch, name):
    monkeypatch.setattr(
        "fedrl.algorithms.federated.federation._SAVING_SHARE", 1e-9
    )  # so that rounds are repeated
    job = {
        **random_job(4, name=name, rounds=600, local_steps=3),
        "code": str(EXAMPLE),
        "checkpoint": {"every": 70},
    }
    victims, killed = {100: "ray::AgentHost", 300: "ray::ParameterServer"}, []

    def kill(title):
        killed.append(max(actor_processes(title), key=psutil.Process.create_time).pid)  # not an earlier run's
        os.kill(killed[-1], signal.SIGKILL)

    def sabotage(row):
        if row["rounds"] in victims:  # a moment later, so that a round is under way
            threading.Timer(0.01, kill, [victims[row["rounds"]]]).start()

    disturbed, reference = train(job, tmp_path, 2, callback=sabotage), train(job, tmp_path, 0)
    assert len(killed) == 2
    assert "Lost the host of agent-" in caplog.text
    assert "Lost the parameter server" in caplog.text
    assert policy_bytes(disturbed) == policy_bytes(reference)
    assert metrics(disturbed) == metrics(reference)


def test_more_cpus_than_the_cluster_has_are_refused(tmp_path):
    with pytest.raises(fedrl.InputError, match="CPU"):
        fedrl.train(random_job(), tmp_path / "run", overrides=["resources.actors=1", "resources.cpus=9999"])
    assert not (tmp_path / "run").exists()


def test_a_failure_in_the_server_reaches_the_caller_as_it_is(tmp_path):
    with pytest.raises(fedrl.RunError, match=r"^No agent gave a finite reply"):
        train(random_job(2, {"reward_scale": 1e100}, lr=1e300), tmp_path, 1)


def test_an_agents_own_exception_reaches_the_caller(tmp_path):
    flag = tmp_path / "flag"
    agents = [{}, rewarded("troubled", flag=str(flag), trouble="raise")]
    with pytest.raises(fedrl.RunError, match=r"^agent-1, in round \d+: .*its own trouble"):
        train(
            federation("support.probes:Echo-v0", agents, rounds=10**6),
            tmp_path,
            2,
            callback=lambda _: flag.touch(),
        )


@pytest.mark.parametrize("trouble", ["hang", "crash"])
def test_a_quorum_goes_on_without_a_troubled_agent_which_then_rejoins(tmp_path, trouble):
    flag = tmp_path / "flag"
    agents = [{}, {}, {"name": "flaky", **rewarded("troubled", flag=str(flag), trouble=trouble)}]
    job = federation("support.probes:Echo-v0", agents, gamma=0.5, rounds=10**6, timeout=1, quorum=0.6)
    seen = []

    def direct(row):
        """Begin the trouble once all are present, end it after five absences, and stop when all are back."""
        absent = "flaky" in row.get("absent", [])
        if not seen and "absent" not in row:
            flag.touch()
            seen.append("present")
        elif seen and absent:
            seen.append("absent")
            if len(seen) > 5:
                flag.unlink(missing_ok=True)
        elif "absent" in seen and not flag.exists():
            raise StopIteration

    with pytest.raises(StopIteration):
        train({**job, "stop": {"seconds": 60}}, tmp_path, "auto", callback=direct)
    assert seen.count("absent") >= (5 if trouble == "hang" else 1)


def test_without_a_timeout_a_crash_loses_nothing(tmp_path):
    flag = tmp_path / "flag"
    job = federation(
        "support.probes:Echo-v0", [{}, rewarded("troubled", flag=str(flag), trouble="crash")], rounds=4
    )
    reference = train(job, tmp_path, 0)
    flag.touch()
    assert policy_bytes(train(job, tmp_path, 2)) == policy_bytes(reference)
    assert not flag.exists()


def test_each_lost_host_is_named_with_an_agent_of_its_own(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("fedrl.transport.actors.ActorPool", partial(ActorPool, limit=3))
    crashing = {"args": {"fault": "exit"}}
    with pytest.raises(fedrl.RunError, match="3 times in a row"):
        train(federation("support.probes:Fragile-v0", [{}, crashing, crashing, {}]), tmp_path, 2)
    assert "host of agent-0, agent-2 in round 1, in the turn of agent-2" in caplog.text
    assert "host of agent-1, agent-3 in round 1, in the turn of agent-1" in caplog.text


def test_an_env_that_always_crashes_its_process_is_named_with_the_round(tmp_path, monkeypatch):
    monkeypatch.setattr("fedrl.transport.actors.ActorPool", partial(ActorPool, limit=2))
    job = federation("support.probes:Fragile-v0", [{}, {"args": {"fault": "exit"}}, {}])
    with pytest.raises(fedrl.RunError, match="in round 1, in the turn of agent-1, 2 times in a row"):
        train(job, tmp_path, 1)
