"""A policy that draws its actions does so in `act`, `eval` and ONNX alike."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from support.jobs import bandit_job, command

import fedrl
from fedrl.core.episodes import chooser
from fedrl.core.policy import Table, save_policies

CHANCES = np.array([0.2, 0.5, 0.3])


@pytest.fixture
def run(tmp_path):
    """Its 200 steps pay 0, 1 or 0, so the best actions earn 200, and drawn ones 100."""
    directory = fedrl.train(bandit_job(tmp_path, [(0, 1, 0)], rounds=1), tmp_path / "run").directory
    policy = replace(fedrl.load_policy(directory), scorer=Table(np.log([CHANCES]) + 900), deterministic=False)
    save_policies(directory / "policy.safetensors", policy, {})
    return directory


def shares(actions):
    return np.bincount(actions, minlength=3) / len(actions)


def test_a_chooser_draws_from_the_softmax_over_valid_actions_by_its_stream():
    def actions(deterministic, mask, *stream):
        choose = chooser(lambda _: np.log([CHANCES]), deterministic, *stream)
        return [choose(None, np.array(mask, bool)) for _ in range(4000)]

    assert shares(actions(False, [1, 1, 1])) == pytest.approx(CHANCES, abs=0.025)
    assert shares(actions(False, [1, 0, 1])) == pytest.approx([0.4, 0, 0.6], abs=0.025)
    assert actions(False, [1, 1, 1], 7) == actions(False, [1, 1, 1], 7) != actions(False, [1, 1, 1], 8)
    assert set(actions(True, [1, 0, 1])) == {2}


def test_act_follows_the_file_unless_told_and_can_be_seeded(run):
    policy = fedrl.load_policy(run)

    def actions(policy, seed=0, **options):
        policy.seed(seed)
        return [policy.act(0, **options) for _ in range(3000)]

    assert shares(actions(policy)) == pytest.approx(CHANCES, abs=0.03)
    assert shares(actions(policy, mask=[1, 0, 1])) == pytest.approx([0.4, 0, 0.6], abs=0.03)
    greedy = replace(policy, deterministic=True)
    assert actions(policy) == actions(greedy, deterministic=False) != actions(policy, 1)
    assert {*actions(greedy), *actions(policy, deterministic=True)} == {1}
    assert set(actions(replace(policy, stochastic=False), deterministic=False)) == {1}


def test_eval_follows_the_file_unless_told_and_says_how_it_played(run):
    drawn = fedrl.evaluate(run, episodes=30)
    assert (drawn["deterministic"], drawn["eval_return"]) == (False, pytest.approx(100, abs=4))
    best = json.loads(command("eval", run, "--deterministic", "--episodes", 1, "--json").stdout)
    assert (best["deterministic"], best["eval_return"]) == (True, 200)
    assert "with drawn actions" in command("eval", run, "--stochastic", "--episodes", 1).stdout


def test_the_graph_draws_valid_actions(run):
    policy = replace(fedrl.load_policy(run), mask=np.array([[True, False, True]]))
    save_policies(run / "policy.safetensors", policy, {})
    session = onnxruntime.InferenceSession(fedrl.export(run)["file"])
    drawn = shares(session.run(["action"], {"observation": np.zeros(40_000, np.int64)})[0])
    assert drawn == pytest.approx([0.4, 0, 0.6], abs=0.02)
    assert drawn[1] == 0


def test_eval_needs_no_numba(tmp_path):
    settings = {"env": {"id": "CartPole-v1"}, "algorithm": {"name": "dqn", "steps": 10}}
    fedrl.train(settings, tmp_path)
    program = "import fedrl, sys; fedrl.evaluate(sys.argv[1], episodes=1); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "False\n"
