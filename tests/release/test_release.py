"""Runs of all kinds that version 0.1.0 stored (see make.py) load, report, evaluate and resume."""

import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import gymnasium as gym
import numpy as np
import pytest
from support.jobs import metrics, result_of

import fedrl
import fedrl_envs  # noqa: F401
from fedrl.job.load import load_job

STORED = Path(__file__).with_name("0.1.0")
EXPECTED = json.loads((STORED / "expected.json").read_text())
POLICIES = [name for name in EXPECTED if name != "FastDQN"]
SINGLE = [name for name in POLICIES if "/" not in name]
PLANNED = ["value-iteration", "policy-iteration"]


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_gives_the_scores_that_it_gave(name):
    spec = load_job(STORED / ("sites/agent-0" if name == "sites/server" else name) / "job.yaml").env
    env = gym.make(spec.id, **spec.args)
    observations = [env.reset(seed=seed)[0] for seed in range(3)]
    assert EXPECTED[name]
    for agent, expected in EXPECTED[name].items():
        policy = fedrl.load_policy(STORED / name, agent or None, trust=True)
        scores = [policy.scores(observation) for observation in observations]
        np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", [*SINGLE, "seeds", "search", "sites/server", "sites/agent-0"])
def test_a_run_gets_a_report(copy, name):
    run = copy(name)
    fedrl.report(run)
    assert result_of(run)["algorithm"] in (run / "report.html").read_text()


@pytest.mark.parametrize("name", [*SINGLE, "seeds/seed-1", "search", "sites/agent-0"])
def test_a_policy_is_evaluated(copy, name):
    agent = "agent-0" if name.startswith("local-pg") else None
    assert math.isfinite(fedrl.evaluate(copy(name), episodes=2, agent=agent, trust=True)["eval_return"])


@pytest.mark.parametrize("name", [name for name in SINGLE if name not in PLANNED])
def test_a_run_resumes_with_a_larger_budget(copy, caplog, name):
    run = copy(name)
    before, rows = result_of(run), metrics(run)
    key, unit = ("rounds", "rounds") if "rounds" in before else ("steps", "env_steps")
    result = fedrl.resume(run, overrides=[f"algorithm.{key}={before[unit] + 4}"], trust=True)
    assert (result.status, result.resumed_from, result[unit]) == ("completed", before[unit], before[unit] + 4)
    assert metrics(run)[: len(rows)] == rows
    assert metrics(run)[-1][unit] == result[unit]
    assert not result.get("changed_files")
    assert "new episode" not in caplog.text


@pytest.mark.parametrize(
    "name", [*PLANNED, "q-learning-model", "fast-fedpg-table", "fast-fedpg-exact", "local-pg"]
)
def test_a_finished_table_resumes_to_the_value_that_it_had(copy, name):
    assert fedrl.resume(copy(name)).value == pytest.approx(result_of(STORED / name)["value"], rel=1e-9)


def test_seeds_resume_with_a_larger_budget_and_one_more_seed(copy):
    result = fedrl.resume(run := copy("seeds"), overrides=["algorithm.rounds=6", "seeds=3"])
    assert [row["rounds"] for row in result.seeds] == [6, 6, 6]
    assert [result_of(run / f"seed-{seed}").get("resumed_from") for seed in range(3)] == [4, 4, None]


def test_a_search_resumes_with_one_more_trial(copy):
    before = {row["trial"]: row["score"] for row in result_of(STORED / "search")["trials"]}
    after = {
        row["trial"]: row["score"] for row in fedrl.resume(copy("search"), overrides=["tune.trials=3"]).trials
    }
    assert len(after) == 3
    assert before.items() <= after.items()


@pytest.mark.parametrize(
    ("lost", "cause"), [("trials.json", "lost its trials"), ("fresh/*/seed-4/checkpoints/*", "no whole")]
)
def test_a_search_that_would_start_again_is_refused(copy, lost, cause):
    next((run := copy("search")).glob(lost)).unlink()
    with pytest.raises(fedrl.InputError, match=cause):
        fedrl.resume(run)
    assert result_of(run) == result_of(STORED / "search")


def test_a_server_and_its_sites_go_on_with_their_credentials(copy):
    folder, ports = copy("sites"), Queue()
    job = {
        "env": {"id": "fedrl/RandomMDP-v0", "args": {"states": 4, "actions": 2}},
        "agents": 2,
        "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "rounds": 6},
    }
    with ThreadPoolExecutor(3) as threads:
        options = {
            "credentials": folder / "keys/server.json",
            "listen": "127.0.0.1:0",
            "listening": ports.put,
        }
        server = threads.submit(fedrl.serve, job, folder / "server", **options)
        options = {"server": f"127.0.0.1:{ports.get(timeout=60)}", "patience": 10}
        sites = [
            threads.submit(
                fedrl.join, job, folder / name, credentials=folder / f"keys/site-{name}.json", **options
            )
            for name in ("agent-0", "agent-1")
        ]
    assert (server.result().resumed_from, server.result().rounds) == (4, 6)
    assert [site.result().rounds for site in sites] == [6, 6]


def test_a_checkpoint_of_fast_dqn_restores_and_trains_on():
    from ray.rllib.algorithms.algorithm import Algorithm

    algorithm = Algorithm.from_checkpoint(str(STORED / "FastDQN"))
    try:
        assert (
            algorithm.evaluate()["env_runners"]["episode_return_mean"] == EXPECTED["FastDQN"]["eval_return"]
        )
        assert algorithm.train(70)["env_runners"]["num_env_steps_sampled"] == 10
    finally:
        algorithm.stop()
