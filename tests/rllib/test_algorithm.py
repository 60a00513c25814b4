"""FastDQN through RLlib's interface, in one process and with no Ray."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from pyarrow import fs
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.spaces.space_utils import batch
from support import jobs, probes

import fedrl
from fedrl import InputError
from fedrl.rllib import FastDQN, FastDQNConfig

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"hidden": [8], "batch_size": 8, "learning_starts": 120, "buffer_size": 500, "train_every": 1}


def config(env="CartPole-v1", seed=0, **settings):
    small = FastDQNConfig().environment(env).training(**SMALL | settings).debugging(seed=seed)
    return small.reporting(min_sample_timesteps_per_iteration=200)


def trained(config, iterations=1):
    algo = config.build_algo()
    for _ in range(iterations):
        algo.train()
    return algo


def same_weights(one, other):
    return data_equivalence(one.get_weights(), other.get_weights(), exact=True)


class Paying(probes.Constant):
    def __init__(self, env_config):
        super().__init__(ends=True, reward=env_config["reward"])


@pytest.mark.parametrize(
    "env", ["Constant-v0", "support.probes:Constant-v0", Paying, lambda c: Paying(c), "registered-with-tune"]
)
def test_each_way_of_naming_an_env_gives_rllibs_results(env):
    tune.register_env("registered-with-tune", lambda env_config: probes.Constant(True, env_config["reward"]))
    algo = trained(config(env).environment(env_config={"reward": 2}))
    result = algo.train()
    assert (result["training_iteration"], result["num_env_steps_sampled_lifetime"]) == (2, 400)
    sampled = result["env_runners"]
    assert (sampled["episode_return_mean"], sampled["episode_len_mean"], sampled["num_episodes"]) == (
        6,
        3,
        67,
    )
    assert result["learners"]["default_policy"]["num_updates_lifetime"] == 400 - 119
    assert result["config"]["hidden"] == [8]


def test_an_iteration_can_end_at_a_given_step_and_a_run_at_an_episode():
    algo = config("Constant-v0", episodes=5).build_algo()
    first, last = algo.train(2), algo.train()
    assert math.isnan(first["env_runners"]["episode_return_mean"])
    assert [(r["num_env_steps_sampled_lifetime"], r["done"]) for r in (first, last)] == [
        (2, False),
        (15, True),
    ]


def test_evaluation_has_its_own_env_and_interval():
    other = {"env_config": {"reward": 5}, "explore": False}
    algo = config("Constant-v0").evaluation(evaluation_interval=2, evaluation_config=other).build_algo()
    first, second = algo.train(), algo.train()
    assert "evaluation" not in first
    assert second["evaluation"]["env_runners"]["episode_return_mean"] == 15
    assert second["env_runners"]["episode_return_mean"] == 3


def test_evaluation_is_greedy_and_leaves_training_alone():
    exploring = config("Echo-v0", epsilon=1.0, lr=0.02, gamma=0.0)
    algo = trained(exploring.copy().evaluation(evaluation_interval=1), 3)
    assert algo.evaluate()["env_runners"]["episode_return_min"] == 10
    assert same_weights(algo, trained(exploring, 3))


def test_callbacks_are_called_and_may_log():
    events = []

    class Noting(RLlibCallback):
        def on_algorithm_init(self, *, algorithm, **kwargs):
            events.append("init")

        def on_evaluate_end(self, *, metrics_logger, **kwargs):
            metrics_logger.log_value("mine", 4)

    noting = config().evaluation(evaluation_interval=1)
    trained(noting.callbacks(Noting, on_train_result=lambda result, **_: events.append(result["mine"])))
    assert events == ["init", 4]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"dueling": True, "activation": "tanh"}),
        ("Cue-v0", {}),
        ("Echo-v0", {}),
        ("Picture-v0", {"hidden": None, "module": "support.probes:convolution", "learning_starts": 190}),
    ],
)
def test_the_module_follows_the_live_network(env, settings, tmp_path):
    algo = config(env, **settings).build_algo()
    module = algo.get_module()
    algo.train()
    model, made = algo.agent.model, gym.make(env, disable_env_checker=True)
    observations = [made.reset(seed=seed)[0] for seed in range(6)]
    expected = np.concatenate([model.predict_one(model.layout.flatten(o)).copy() for o in observations])

    saved = RLModule.from_checkpoint(
        f"{algo.save_to_path(tmp_path)}/learner_group/learner/rl_module/default_policy"
    )
    expected *= model.features.output_unit
    for each in (module, saved):
        out = each.forward_inference({"obs": batch(observations)})
        np.testing.assert_allclose(out["qf_preds"], expected, atol=1e-5)
        assert out["actions"].tolist() == (expected.argmax(axis=1) + made.action_space.start).tolist()


def test_the_module_honours_a_mask_when_it_explores_too():
    module = config("Forbidden-v0").build_algo().get_module()
    best = module.forward_inference({"obs": torch.tensor([1])})["actions"].item()
    masked = {"obs": torch.ones(200), "action_mask": (torch.arange(3) != best).repeat(200, 1)}
    assert best not in module.forward_inference(masked)["actions"]
    assert set(module.forward_exploration(masked)["actions"].tolist()) == {0, 1, 2} - {best}


def test_weights_move_with_their_input_scaling():
    source, other = trained(config(dueling=False)), config(seed=1, lr=1e-30, dueling=False).build_algo()
    weights = source.get_weights()
    scores = source.evaluate()
    source.train()
    other.set_weights(weights)
    other.train()
    for name in ("shift", "scale", "output_unit", "net.0.weight"):
        np.testing.assert_array_equal(
            other.get_weights()["default_policy"][name], weights["default_policy"][name]
        )
    source.set_weights(weights)
    assert source.evaluate() == scores


def through_from_checkpoint(algo, folder):
    return Algorithm.from_checkpoint(algo.save_to_path(folder))


def through_restore(algo, folder):
    other = algo.config.build_algo()
    other.restore(algo.save(str(folder)))
    return other


def through_another_file_system(algo, folder):
    remote = fs.SubTreeFileSystem(str(folder), fs.LocalFileSystem())
    other = trained(algo.config)
    other.get_module()
    other.restore_from_path(algo.save_to_path("saved", filesystem=remote), filesystem=remote)
    return other


def through_state(algo, folder):
    other = algo.config.build_algo()
    other.set_state(algo.get_state())
    return other


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize(
    "copy", [through_from_checkpoint, through_restore, through_another_file_system, through_state]
)
def test_a_restored_algorithm_goes_on_with_the_same_bits(copy, seed, tmp_path):
    algo = trained(config(seed=seed, prioritized=True), 2)
    other = copy(algo, tmp_path)
    assert [each.train()["training_iteration"] for each in (algo, other)] == [3, 3]
    assert same_weights(algo, other)


def test_no_seed_means_another_run_each_time():
    assert not same_weights(config(seed=None).build_algo(), config(seed=None).build_algo())


def test_a_restore_keeps_the_new_hyperparameters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algo = trained(config())
    algo.save_to_path("relative")
    before = algo.agent.model.network.get_parameters()
    assert algo.reset_config({**config().to_dict(), "lr": 1e-30})
    assert algo.agent.steps == 0
    algo.restore_from_path("relative")
    assert algo.train()["num_env_steps_sampled_lifetime"] == 400
    np.testing.assert_array_equal(algo.agent.model.network.get_parameters(), before)


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    algo = FastDQN({"env": "CartPole-v1", **SMALL, "hidden": [9]})
    with pytest.raises(InputError, match="no checkpoint of FastDQN"):
        algo.restore_from_path(tmp_path)
    with pytest.raises(InputError, match=r"hidden is \[8\] there, and \[9\] here"):
        algo.restore_from_path(config().build_algo().save_to_path(tmp_path))


@pytest.mark.parametrize(
    ("limit", "ends"), [({"steps": 1200}, [1000, 1200]), ({"episodes": 1000}, [1000, 2000, 3000])]
)
def test_a_job_reports_each_episode_once(limit, ends, tmp_path):
    job = jobs.job("support.probes:Constant-v0", "dqn", **SMALL, **limit) | {"evaluation": {"every": 0}}
    result = fedrl.train(job, tmp_path / "run")
    rows = jobs.metrics(tmp_path / "run")
    assert [row["env_steps"] for row in rows] == ends
    assert sum(len(row["episode_returns"]) for row in rows) == result["episodes"] == ends[-1] // 3


QUIET_USE = """
import sys, fedrl
try:
    fedrl.train({"env": {"id": "CartPole-v1"}, "algorithm": {"name": "dqn", "her": "final"}}, "run")
except fedrl.InputError:
    assert "ray.rllib" not in sys.modules
    from fedrl.rllib import FastDQNConfig
algo = FastDQNConfig().environment("CartPole-v1").training(hidden=[4]).build_algo()
algo.train(), algo.evaluate(), algo.get_module()
algo.restore_from_path(algo.save_to_path("saved")), algo.stop()
print(str(sys.modules["ray"].is_initialized()).lower())
"""


def test_local_use_starts_no_ray_says_nothing_and_leaves_the_home_directory_alone(tmp_path):
    home, log = tmp_path / "home", tmp_path / "recorded"
    home.mkdir()
    recorder = Path(__file__).parents[1] / "runtime" / "recorder"
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env |= {"HOME": str(home), "PYTHONPATH": str(recorder), "RECORDER_LOG": str(log)}
    done = subprocess.run(
        [sys.executable, "-c", QUIET_USE], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, json.loads(done.stdout or "null")) == (0, "", False)
    assert list(home.iterdir()) == []
    assert [line for line in log.read_text().splitlines() if line.startswith(("look-up", "outside"))] == []
