"""DQN jobs on envs with known answers, each beside a control that fails."""

import os

import gymnasium as gym
import numpy as np
import pytest
from support.jobs import command, job, metrics, policy_bytes, write_job

import fedrl

QUICK = {"hidden": [32], "batch_size": 32, "steps": 4000, "target_every": 20}


def train(folder, env, args=None, sections=None, **settings):
    return fedrl.train({**job(env, "dqn", args, **{**QUICK, **settings}), **(sections or {})}, folder)


def last_policy(folder, env, args=None, **settings):
    return fedrl.load_policy(train(folder, env, args, {"evaluation": {"every": 0}}, **settings).directory)


@pytest.mark.parametrize(
    ("ends", "n_step", "value"),
    # If every third step ends it, Q = 1 + 0.9 (2/3) Q. Five-step returns then are 2.71, 1.9 and 1.
    [(False, 1, 10), (False, 2, 10), (False, 5, 10), (True, 1, 2.5), (True, 5, 1.87)],
)
def test_a_time_limit_is_not_the_end(tmp_path, ends, n_step, value):
    settings = {"gamma": 0.9, "n_step": n_step, "loss": "mse", "lr": 0.01, "lr_decay": 0}
    policy = last_policy(tmp_path, "support.probes:Constant-v0", {"ends": ends}, **settings)
    assert policy.scores(0) == pytest.approx([value], rel=0.02)


@pytest.mark.parametrize(("masks", "expected"), [(True, [-3, -2]), (False, [48, 49])])
def test_a_masked_action_is_neither_taken_nor_in_a_target(tmp_path, masks, expected):
    settings = {"gamma": 0.5, "n_step": 1, "epsilon": 1, "dueling": True, "double": True, "lr": 0.01}
    policy = last_policy(tmp_path, "support.probes:Forbidden-v0", {"masks": masks}, **settings)
    assert policy.scores(1)[1:] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prioritized": True},
        {"target_every": 0},
        {"target_every": 1, "tau": 0.05},
        {"double": False, "activation": "tanh"},
    ],
)
def test_discrete_spaces_may_start_anywhere_and_a_loaded_policy_is_greedy(tmp_path, options):
    assert train(tmp_path, "support.probes:Echo-v0", gamma=0.5, steps=2000, **options).eval_return == 10
    policy = fedrl.load_policy(tmp_path)
    assert [{policy.act(state) for _ in range(500)} for state in (-1, 0, 1)] == [{-1}, {0}, {1}]


@pytest.mark.parametrize("part", ["box", "discrete", "binary", "none"])
def test_each_part_of_a_nested_observation_reaches_the_network(tmp_path, part):
    result = train(
        tmp_path, "support.probes:Cue-v0", {"part": part}, {"evaluation": {"episodes": 100}}, steps=1500
    )
    assert result.eval_return < 0.7 if part == "none" else result.eval_return == 1


def test_cartpole_is_learnt_unless_the_future_does_not_count(tmp_path):
    cartpole = {**job("CartPole-v1", "dqn", hidden=[64, 64], steps=40_000), "stop": {"eval_return": 500}}
    result = fedrl.train(cartpole, tmp_path / "run")
    assert result.eval_return > 400
    assert fedrl.train(cartpole, tmp_path / "control", overrides=["algorithm.gamma=0"]).eval_return < 200

    env, policy, steps = gym.make("CartPole-v1"), fedrl.load_policy(result.directory), 1
    observation, _ = env.reset(seed=0)
    while not any((outcome := env.step(policy.act(observation)))[2:4]):
        observation, steps = outcome[0], steps + 1
    assert steps > 300


@pytest.mark.parametrize("her", ["future", "final", "episode", None])
def test_ten_bits_are_learnt_with_hindsight_only(tmp_path, her):
    settings = {"hidden": [128], "steps": 10_000, "gamma": 0.9, "batch_size": 64, "her": her, "n_step": 1}
    result = train(
        tmp_path, "fedrl/BitFlip-v0", {"bits": 10}, {"evaluation": {"every": 0, "episodes": 100}}, **settings
    )
    assert result.success_rate > 0.9 if her else result.success_rate < 0.5


def test_the_best_policy_is_saved_and_scored_on_fresh_episodes(tmp_path):
    result = train(tmp_path, "CartPole-v1", lr=0.3, lr_decay=1)
    scores = {row["env_steps"]: row["eval_return"] for row in metrics(tmp_path) if "eval_return" in row}
    assert scores[result.policy_from] == max(scores.values()) > 2 * scores[4000]
    assert scores[result.policy_from] != result.eval_return > 1.5 * scores[4000]


def test_a_finite_model_gives_an_exact_score_and_its_mask(tmp_path):
    result = train(tmp_path, "fedrl/Scheduling-v0", steps=1000)
    assert result.value == max(row["value"] for row in metrics(tmp_path) if "value" in row)
    assert result.optimal_value == pytest.approx(-121.138126071)
    assert fedrl.load_policy(tmp_path).scores(np.zeros(6, int))[1:].tolist() == [-np.inf] * 3


def test_runs_stop_by_episodes_and_by_the_training_return(tmp_path):
    counted = train(tmp_path / "counted", "support.probes:Echo-v0", episodes=7)
    assert (counted.stopped_by, counted.episodes, counted.env_steps) == ("episodes", 7, 70)
    reached = train(
        tmp_path / "reached", "support.probes:Echo-v0", None, {"stop": {"train_return": 8}}, gamma=0.5
    )
    returns = [total for row in metrics(reached.directory) for total in row.get("episode_returns", [])]
    assert (reached.stopped_by, reached.episodes) == ("train_return", len(returns))
    assert np.mean(returns[-101:-1]) < 8 <= np.mean(returns[-100:])


@pytest.mark.parametrize(("scaled", "learnt"), [(True, True), (False, False)])
@pytest.mark.parametrize("reward", [1e-8, 1e6])
def test_values_are_learnt_at_any_reward_scale(tmp_path, reward, scaled, learnt):
    policy = last_policy(
        tmp_path, "support.probes:Constant-v0", {"reward": reward}, gamma=0.5, scale_rewards=scaled
    )
    assert (policy.scores(0)[0] == pytest.approx(2 * reward, rel=0.01, abs=0)) == learnt


def test_divergence_fails_with_its_cause(tmp_path):
    with pytest.raises(fedrl.RunError, match="diverged"):
        train(tmp_path, "CartPole-v1", lr=1e30, loss="mse")


def test_a_torch_module_of_the_users_own(tmp_path):
    settings = {
        "hidden": None,
        "module": "support.probes:convolution",
        "module_args": {"channels": 8},
        "steps": 400,
    }
    assert train(tmp_path, "support.probes:Picture-v0", dueling=True, lr=0.01, **settings).eval_return == 1
    with pytest.raises(fedrl.InputError, match=r"support\.probes:convolution.*trust"):
        fedrl.load_policy(tmp_path)
    policy = fedrl.load_policy(tmp_path, trust=True)
    images = 50 + 100 * np.eye(3, dtype=np.uint8)[:, :, None, None] * np.ones((6, 6), np.uint8)
    assert [policy.act(image) for image in images] == [0, 1, 2]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {"dueling": True, "buffer_size": 1500}),
        ("fedrl/BitFlip-v0", {"her": "episode", "prioritized": True, "n_step": 2, "buffer_size": 700}),
        ("fedrl/Scheduling-v0", {"train_every": 3, "updates": 2}),
    ],
)
def test_a_run_resumed_in_a_new_process_has_the_same_bits(tmp_path, env, options):
    whole = train(
        tmp_path / "whole", env, None, {"evaluation": {"every": 3000}}, steps=3000, **options
    ).directory
    fedrl.train(whole / "job.yaml", tmp_path / "part", overrides=["algorithm.steps=1777"])
    assert command("resume", tmp_path / "part", "algorithm.steps=3000").returncode == 0
    assert policy_bytes(tmp_path / "part") == policy_bytes(whole)


def test_a_job_with_no_runners_imports_neither_ray_nor_torch(tmp_path):
    variables = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = command("train", "cartpole", "algorithm.steps=600", "--out", tmp_path, env=variables)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert imported & {"numba", "ray", "torch"} == {"numba"}


def test_a_seed_gives_one_run_in_any_process(tmp_path):
    file = write_job(tmp_path, job("fedrl/Banana-v0", "dqn", **QUICK))
    done = command("train", file, "--out", tmp_path / "there")
    assert [line for line in done.stderr.splitlines() if not line.startswith("env step")] == []
    here, other = (
        fedrl.train(file, tmp_path / str(seed), overrides=[f"seed={seed}"]).directory for seed in (0, 1)
    )
    assert policy_bytes(tmp_path / "there") == policy_bytes(here) != policy_bytes(other)
    assert metrics(tmp_path / "there") == metrics(here)
