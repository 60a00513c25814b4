"""One job on several seeds."""

import json
import os
import signal
import subprocess
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from support.jobs import FEDRL, command, job, policy_bytes, random_job, result_of, write_job

import fedrl
from fedrl.runtime import session


def test_seeds_in_parallel_are_the_runs_that_they_would_be_alone(tmp_path):
    class Local(gym.Env):  # known to this process only
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, action + self.np_random.random(), True, False, {}

    gym.register("Local-v0", Local)
    settings, rows = {**job("Local-v0", "q-learning", steps=500), "seed": 5}, []
    summary = fedrl.train({**settings, "seeds": 3}, tmp_path / "all", callback=rows.append)
    alone = [fedrl.train({**settings, "seed": seed}, tmp_path / str(seed)) for seed in (5, 6, 7)]
    for seed, result in zip((5, 6, 7), alone, strict=True):
        assert policy_bytes(summary.directory / f"seed-{seed}") == policy_bytes(result.directory)
    returns = [result.eval_return for result in alone]
    assert [row["eval_return"] for row in summary.seeds] == returns
    assert summary.eval_return == pytest.approx(np.mean(returns))
    assert summary.spread["eval_return"]["min"] == min(returns) < max(returns)
    assert (summary.env_steps, {row["seed"] for row in rows}) == (1500, {5, 6, 7})


def test_interrupted_seeds_resume_and_more_can_be_added(tmp_path):
    settings, out = {**random_job(rounds=10**9), "resources": {}}, tmp_path / "all"
    arguments = [*FEDRL, "train", write_job(tmp_path, settings), "--seeds", "3", "--out", out]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        first = next(line for line in process.stderr if "Waiting for seed" not in line)  # on a busy machine
        os.killpg(process.pid, signal.SIGINT)
        assert "fedrl resume" in process.stderr.read()
    assert first.startswith("seed 0/3")
    assert (process.returncode, result_of(out)["status"]) == (130, "interrupted")
    reached, seed = max((result_of(file.parent)["rounds"], file.parent) for file in out.glob("*/result.json"))
    assert result_of(seed)["status"] == "interrupted"

    budget = f"algorithm.rounds={reached + 5}"
    assert "mean of 4 seeds" in command("resume", out, budget, "seeds=4", "resources.actors=0").stdout
    assert result_of(seed)["resumed_from"] == reached > 0
    alone = fedrl.train(random_job(), tmp_path / "alone", overrides=[budget, seed.name.replace("-", "=")])
    assert policy_bytes(seed) == policy_bytes(alone.directory)


@pytest.mark.parametrize(("actors", "starts"), [("auto", 0), (1, 1)])
def test_seeds_that_take_turns_start_ray_once_at_most(tmp_path, monkeypatch, actors, starts):
    embedded = Mock(wraps=session._embedded)
    monkeypatch.setattr(session, "_embedded", embedded)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    settings = {**random_job(2, rounds=2), "seeds": 2, "resources": {"actors": actors}}
    assert fedrl.train(settings, tmp_path).rounds == 4
    assert embedded.call_count == starts


def test_a_failed_seed_is_recorded_and_fails_the_command(tmp_path):
    failing = {**random_job(2, {"reward_scale": 1e100}, lr=1e300), "seeds": 2}
    with pytest.raises(fedrl.RunError, match=r"2 of 2 seeds failed.*finite"):
        fedrl.train(failing, tmp_path)
    assert [row["status"] for row in json.loads((tmp_path / "result.json").read_text())["seeds"]] == [
        "failed"
    ] * 2
