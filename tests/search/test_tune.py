"""Whole searches, on one shared Ray."""

import csv
import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.jobs import FEDRL, command, job, policy_bytes, random_job, result_of, write_job

import fedrl
from fedrl.core.environments import env_spec
from fedrl.job.load import load_job
from fedrl.runtime.session import session
from fedrl.search import trial_store
from fedrl.search.objective import Objective
from fedrl.search.space import Space
from fedrl.search.trial import Trial, TrialContext

TESTS = Path(__file__).parents[1]
SHIPPED = TESTS.parent / "tune_jobs"
ALONE = {"resources": {"actors": 0}, "seeds": 1}


@pytest.fixture(scope="module")
def shared_ray():
    with session(modules=[TESTS / "support"]):
        yield


def table(directory):
    with (directory / "trials.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def fragile(search, args=None, **sections):
    return {
        **job("support.probes:Fragile-v0", "q-learning", args, steps=30),
        "search": search,
        **ALONE,
        "evaluation": {"episodes": 1},
        **sections,
        "tune": {"parallel": 1, **sections.get("tune", {})},  # an actor takes longer to start than all trials
    }


def trial_at(space, point):
    """One in this process, with no Tune around it."""
    trial = Trial.__new__(Trial)
    trial.setup(point, TrialContext(space, Objective.of(space, space.check()), env_spec(space.job), {}))
    return trial


def test_a_grid_ranks_by_the_mean_of_its_seeds_and_confirms_on_fresh_ones(shared_ray, tmp_path):
    base, ended = random_job(rounds=10), []
    result = fedrl.tune(
        {**base, "seeds": 2, "search": {"algorithm.lr": [1e-3, 0.5]}}, tmp_path / "out", callback=ended.append
    )
    alone = [
        fedrl.train(base, tmp_path / str(seed), overrides=[f"seed={seed}", "algorithm.lr=0.5"])
        for seed in range(4)
    ]
    values = [run.value for run in alone]
    assert result.best["values"] == {"algorithm.lr": 0.5}
    assert (result.best["seed_scores"], result.best["fresh_seed_scores"]) == (values[:2], values[2:])
    assert [(row["algorithm.lr"], row["status"]) for row in table(result.directory)] == [
        ("0.5", "completed"),
        ("0.001", "completed"),
    ]
    assert float(table(result.directory)[0]["score"]) == pytest.approx(np.mean(values[:2]))
    assert sorted(row["trial"] for row in ended) == [0, 1]
    assert "on fresh seeds" in (result.directory / "report.html").read_text(encoding="utf-8")
    assert (result.directory / "best/report.html").is_file()
    again = fedrl.train(result.directory / "best/job.yaml", tmp_path / "again")
    assert (
        policy_bytes(result.directory / "best")
        == policy_bytes(again.directory)
        == policy_bytes(alone[2].directory)
    )


def test_failed_trials_are_recorded_and_the_search_goes_on(shared_ray, tmp_path, monkeypatch):
    monkeypatch.setattr("fedrl.search.tuner.RETRIES", 1)
    cases = {
        "sound": {},
        "nan": {"env.args.reward": "nan"},
        **{f"={fault}": {"env.args.fault": fault} for fault in ("raise", "exit")},
    }
    result = fedrl.tune(fragile({"kind": {"cases": cases}}), tmp_path)
    assert (result.best["values"], result.trial_counts) == ({"kind": "sound"}, {"completed": 1, "failed": 3})
    errors = {row["kind"]: row["error"] for row in table(tmp_path)}
    assert "reward of nan" in errors["nan"]
    assert "KeyError" in errors["'=raise"]
    assert "process died" in errors["'=exit"]


def test_a_search_fails_if_all_its_trials_do(shared_ray, tmp_path):
    with pytest.raises(fedrl.RunError, match=r"2 failed.*boom"):
        fedrl.tune(fragile({"env.args.reward": [1, 2]}, {"fault": "raise"}), tmp_path)
    assert result_of(tmp_path)["status"] == "failed"


def test_asha_stops_poor_trials_and_remembers_on_resuming(shared_ray, tmp_path):
    settings = fragile({"env.args.reward": [9, 8, 1, 2]}, tune={"scheduler": "asha", "trials": 3})
    fedrl.tune(settings, tmp_path)
    result = fedrl.resume(tmp_path, overrides=["tune.trials=4"], trust=True)
    assert [(row["trial"], row["status"], row["stage"]) for row in result.trials] == [
        (0, "completed", 10),
        (1, "stopped", 2),
        (3, "stopped", 2),
        (2, "stopped", 2),
    ]


def test_optuna_homes_in_and_a_resumed_search_draws_anew(shared_ray, tmp_path):
    fedrl.tune(
        fragile(
            {"env.args.reward": {"range": [0, 1]}},
            tune={"method": "optuna", "trials": 10, "stages": 1},
        ),
        tmp_path,
    )
    result = fedrl.resume(tmp_path, overrides=["tune.trials=20"], trust=True)
    rewards = [
        row["values"]["env.args.reward"] for row in sorted(result.trials, key=lambda row: row["trial"])
    ]
    assert len(set(rewards)) == 20
    assert np.median(rewards[10:]) > 0.75


def test_a_time_budget_cuts_a_search_short(shared_ray, tmp_path, monkeypatch):
    ended = []
    monkeypatch.setattr("fedrl.search.callback.monotonic", lambda: 40 * len(ended))
    settings = fragile({"env.args.reward": {"range": [0, 1]}}, tune={"seconds": 100})
    result = fedrl.tune(settings, tmp_path, callback=ended.append)
    assert (result.stopped_by, result.trial_counts["completed"]) == ("seconds", 3)


@pytest.mark.parametrize(("trials", "wait"), [(10, 2), (10_000, 10)])
def test_work_on_all_trials_is_rarer_the_more_there_are(tmp_path, monkeypatch, trials, wait):
    store = trial_store.TrialStore(tmp_path, None)
    store.records += [None] * trials
    monkeypatch.setattr(trial_store, "monotonic", iter([0, wait - 0.1, wait, wait + 1]).__next__)
    throttle = trial_store.Throttle(store, 1e-3, least=2)
    assert [throttle.due() for _ in range(4)] == [True, False, True, False]


def test_pbt_rescues_a_poor_trial(shared_ray, tmp_path):
    settings = {**random_job(rounds=40), **ALONE, "search": {"algorithm.lr": [1e-6, 0.5]}}
    base = random_job(rounds=40)
    worst, best = (
        fedrl.train(base, tmp_path / str(lr), overrides=[f"algorithm.lr={lr}"]).value for lr in (1e-6, 0.5)
    )
    evolved = fedrl.tune({**settings, "tune": {"scheduler": "pbt"}}, tmp_path / "pbt")
    assert evolved.trials[-1]["score"] > worst + 0.5 * (best - worst)
    assert fedrl.load_policy(evolved.directory / "population.safetensors").probabilities(0).max() > 0.5


def test_a_threshold_that_none_reach_goes_to_the_nearest(shared_ray, tmp_path, caplog):
    result = fedrl.tune(
        fragile({"env.args.reward": [1, 2]}, tune={"objective": "steps", "threshold": 99}), tmp_path
    )
    assert (result.best["values"], result.best["score"]) == ({"env.args.reward": 2}, None)
    assert "No trial reached" in caplog.text


def test_a_restored_trial_steps_with_its_new_lr(tmp_path):
    search = {"search": {"algorithm.lr": [1e-2, 1e-12]}, "tune": {"scheduler": "pbt"}}
    space = Space(load_job({**job("CartPole-v1", "dqn", steps=1000, hidden=[8]), **ALONE, **search}))

    def weights(trial):
        return trial._loops[0].trainer.agent.model.network.get_parameters()

    parent = trial_at(space, {"algorithm.lr": 0})
    for _ in range(3):
        parent.step()
    parent.save_checkpoint(str(tmp_path))
    for index, moves in ((0, True), (1, False)):
        child = trial_at(space, {"algorithm.lr": index})
        child.load_checkpoint(str(tmp_path))
        assert (weights(child) == weights(parent)).all()
        assert child.step()["stage"] == 4
        assert (np.abs(weights(child) - weights(parent)).max() > 1e-6) == moves


def test_more_cpus_than_the_cluster_has_are_refused(shared_ray, tmp_path):
    with pytest.raises(fedrl.InputError, match="999 CPU"):
        fedrl.tune(
            {**random_job(), "search": {"algorithm.lr": [1]}, "resources": {"cpus": 999}}, tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


def in_miniature(name):
    dqn = ["algorithm.steps=600", "algorithm.learning_starts=200"]
    dqn += ["evaluation={every: 300, episodes: 1, final_episodes: 2}"]
    small = ["algorithm.rounds=4"] if "fedpg" in name else dqn
    return load_job(SHIPPED / f"{name}.yaml", [*small, "seeds=1", "tune.trials=2", "tune.stages=2"])


@pytest.mark.parametrize("name", sorted(file.stem for file in SHIPPED.glob("*.yaml")))
def test_a_trial_of_each_shipped_search_gives_a_score(name):
    space = Space(in_miniature(name))
    trial = trial_at(space, space.points()[-1])
    while not (result := trial.step())["done"]:
        pass
    trial.cleanup()
    assert (json.loads(result["report"]).get("error"), result["stage"]) == (None, 2)
    assert np.isfinite(result["merit"])


def test_a_population_of_dqns_runs_to_its_end(shared_ray, tmp_path):
    assert fedrl.tune(in_miniature("cartpole_pbt"), tmp_path).trial_counts == {"completed": 2}
    assert result_of(tmp_path / "best")["status"] == "completed"


def test_a_federated_search_on_one_cpu_with_relative_paths_and_an_env_of_the_users_own(tmp_path):
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data/m.npz", transitions=np.ones((1, 2, 1)), rewards=[[0.0, 1.0]])
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Foo-v0', 'fedrl_envs.tabular:TabularEnv')\n"
    )
    settings = {
        **job("my_envs:Foo-v0", "fast-fedpg", {"path": "data/m.npz"}, rounds=5, gamma=0.5),
        "agents": 3,
    }
    write_job(tmp_path, {**settings, "search": {"algorithm.lr": [0.01, 1]}})
    one_cpu = {**os.environ, "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    done = command("tune", "job.yaml", "--out", "./results", cwd=tmp_path, env=one_cpu)
    assert "algorithm.lr=1\n" in done.stdout
    assert [line for line in done.stderr.splitlines() if not line.startswith(("trial ", "seed "))] == []
    assert fedrl.load_policy(tmp_path / "results/best").act(0) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_search_resumes_and_repeats_no_finished_trial(shared_ray, tmp_path, number):
    diary, out = tmp_path / "diary", tmp_path / "out"
    settings = fragile(
        {"env.args.reward": [1, 2, 3, 4, 5]},
        {"diary": str(diary), "pause": 0.015},
        code=str(TESTS),
        evaluation={"every": 0, "episodes": 1},
    )
    arguments = [*FEDRL, "tune", write_job(tmp_path, settings), "--out", out]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not process.stderr.readline().startswith("trial 2/5"):
            assert process.poll() is None
        os.killpg(process.pid, number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if number == signal.SIGINT else -9)
    before = Counter(diary.read_text().split())

    result = fedrl.resume(out, trust=True)
    after = Counter(diary.read_text().split())
    assert (result["trial_counts"], result["best"]["score"]) == ({"completed": 5}, 15)
    assert (after["1.0"], after["2.0"]) == (before["1.0"], before["2.0"])
    assert after["4.0"] > before["4.0"]
