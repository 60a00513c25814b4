"""Planning and Q-learning, through `fedrl.train`."""

import csv
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from support.jobs import command, job, metrics, policy_bytes, result_of

import fedrl
from fedrl.tabular.planning import optimal_values
from fedrl_envs.models import model_of

PLANNERS = ["value-iteration", "policy-iteration"]


def q_values(result):
    return fedrl.load_policy(result.directory).scorer.scores


@pytest.mark.parametrize("preset", ["scheduling-vi", "scheduling-pi"])
def test_the_planning_presets_find_the_reference_value(tmp_path, preset):
    result = fedrl.train(preset, tmp_path)
    assert result.optimal_value == pytest.approx(-121.138126071, abs=1e-8)
    assert result.value == pytest.approx(-121.138126071, abs=1e-8)
    assert result.error_bound <= 1e-8
    assert (result.stopped_by, result.iterations < 15) == ("tolerance", True)


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planned_policy_and_its_csv_agree(tmp_path, name):
    result = fedrl.train(job("FrozenLake-v1", name), tmp_path)
    assert result.value == pytest.approx(0.542025932, abs=1e-6)
    with (tmp_path / "policy.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert float(rows[0]["value"]) == pytest.approx(0.542025932, abs=1e-6)
    policy = fedrl.load_policy(tmp_path)
    assert [int(row["action"]) for row in rows] == [policy.act(state) for state in range(16)]


@pytest.mark.parametrize("name", PLANNERS)
def test_a_tolerance_is_proved_or_the_run_fails(tmp_path, name):
    slow = job("fedrl/Scheduling-v0", name, gamma=0.9999)
    assert fedrl.train(slow, tmp_path / "met", overrides=["algorithm.tolerance=1e-6"]).error_bound <= 1e-6
    with pytest.raises(fedrl.RunError, match="cannot be proved"):
        fedrl.train(slow, tmp_path / "unmet", overrides=["algorithm.tolerance=1e-16"])
    assert result_of(tmp_path / "unmet")["status"] == "failed"


def test_resume_tightens_a_tolerance(tmp_path):
    loose = fedrl.train(job("fedrl/GridWorld-v0", "value-iteration", tolerance=10), tmp_path)
    tight = fedrl.resume(tmp_path, overrides=["algorithm.tolerance=1e-9"])
    assert tight.error_bound <= 1e-9 < abs(loose.optimal_value - tight.optimal_value) <= loose.error_bound


def test_planning_and_q_learning_import_no_ray(tmp_path):
    script = (
        "import fedrl, sys; fedrl.train('scheduling-pi');"
        "fedrl.train('scheduling-q', overrides=['algorithm.steps=100']); print('ray' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path) == "False\n"


@pytest.mark.parametrize("preset", ["scheduling-vi", "scheduling-q", "scheduling-federated"])
def test_a_model_that_cannot_fit_points_to_dqn(tmp_path, preset):
    with pytest.raises(fedrl.InputError, match="DQN can still train"):
        fedrl.train(preset, tmp_path, overrides=["env.args.users=12", *["agents=2"] * ("fed" in preset)])


@pytest.mark.parametrize("name", [*PLANNERS, "q-learning"])
def test_continuous_observations_are_refused(tmp_path, name):
    with pytest.raises(fedrl.InputError, match="DQN can still train"):
        fedrl.train(job("CartPole-v1", name), tmp_path)


def test_q_learning_gets_policy_and_values_right_where_few_steps_do_not(tmp_path):
    result = fedrl.train("scheduling-q", tmp_path / "long")
    assert result.baseline_gap_closed > 0.95
    model = model_of(gym.make("fedrl/Scheduling-v0"))
    learnt = np.where(model.mask, q_values(result), -np.inf).max(axis=1)
    assert learnt == pytest.approx(optimal_values(model, 0.99), rel=0.01)
    short = fedrl.train("scheduling-q", tmp_path / "short", overrides=["algorithm.steps=1e4"])
    assert short.baseline_gap_closed < 0.5


def test_q_learning_ends_episodes_where_the_model_does(tmp_path):
    result = fedrl.train(job("FrozenLake-v1", "q-learning", steps=5e6), tmp_path)
    assert result.estimated_value == pytest.approx(0.542, abs=0.02)
    assert result.gap < 0.02


@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 2.5)])
def test_a_time_limit_is_not_the_end(tmp_path, ends, value):
    # If every third step ends it, Q = 1 + 0.9 (2/3) Q.
    result = fedrl.train(
        job("support.probes:Constant-v0", "q-learning", {"ends": ends}, gamma=0.9, steps=2e4), tmp_path
    )
    assert q_values(result)[0, 0] == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize(("masks", "expected"), [(True, [-3, -2]), (False, [48, 49])])
def test_a_masked_action_is_neither_taken_nor_bootstrapped(tmp_path, masks, expected):
    masked = job(
        "support.probes:Forbidden-v0", "q-learning", {"masks": masks}, gamma=0.5, steps=2e4, epsilon=1
    )
    assert q_values(fedrl.train(masked, tmp_path))[1, 1:] == pytest.approx(expected, abs=0.01)


def test_discrete_spaces_may_start_anywhere(tmp_path):
    assert (
        fedrl.train(job("support.probes:Echo-v0", "q-learning", gamma=0.5, steps=3000), tmp_path).eval_return
        == 10
    )
    assert [fedrl.load_policy(tmp_path).act(state) for state in (-1, 0, 1)] == [-1, 0, 1]


def test_q_learning_takes_tuple_and_dict_observations(tmp_path):
    fedrl.train(job("Blackjack-v1", "q-learning", steps=2e4), tmp_path / "cards")
    assert [fedrl.load_policy(tmp_path / "cards").act((total, 10, 0)) for total in (9, 20)] == [1, 0]
    assert (
        fedrl.train(
            job("fedrl/BitFlip-v0", "q-learning", {"bits": 3}, steps=1e4), tmp_path / "bits"
        ).success_rate
        == 1
    )


def test_a_nan_reward_is_a_clear_error(tmp_path):
    with pytest.raises(fedrl.InputError, match="reward of nan"):
        fedrl.train(job("support.probes:Constant-v0", "q-learning", {"reward": "nan"}), tmp_path)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1", "fedrl/BitFlip-v0"])
def test_q_learning_resumes_to_the_same_bits(tmp_path, env):
    settings = {**job(env, "q-learning", {"bits": 5} if "Bit" in env else {}), "evaluation": {"every": 1001}}
    fedrl.train(settings, tmp_path / "whole", overrides=["algorithm.steps=3003"])
    fedrl.train(settings, tmp_path / "part", overrides=["algorithm.steps=1001"])
    assert command("resume", tmp_path / "part", "algorithm.steps=3003").returncode == 0
    assert policy_bytes(tmp_path / "part") == policy_bytes(tmp_path / "whole")
    assert metrics(tmp_path / "part") == metrics(tmp_path / "whole")


def test_cells_with_different_costs_learn_one_scheduler(tmp_path):
    result = fedrl.train("scheduling-federated", tmp_path, overrides=["resources.actors=0"])
    assert result.gap_closed > 0.98
