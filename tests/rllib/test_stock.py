"""RLlib's stock DQN, as `rllib-dqn`."""

import subprocess
import sys
import warnings
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from support.jobs import metrics, policy_bytes

import fedrl
from fedrl import stopping
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import make_env
from fedrl.core.features import Features
from fedrl.core.policy import save_policies
from fedrl.errors import InputError, Interrupted, RunError
from fedrl.job.load import load_job
from fedrl.runs.loop import Loop
from fedrl.runtime.session import session


@pytest.fixture(scope="module", autouse=True)
def _one_ray():
    with session():
        yield


def job(env="CartPole-v1", args=None, **algorithm):
    small = {"steps": 30, "learning_starts": 20, "hidden": [12, 7], "batch_size": 4, "train_every": 1}
    return {
        "env": {"id": env, "args": args or {}},
        "algorithm": {"name": "rllib-dqn", **small, **algorithm},
        "evaluation": {"every": 0, "episodes": 1},
    }


@contextmanager
def running(job, state=None):
    with closing(Loop(load_job(job))) as loop:
        if state:
            loop.trainer.set_state(state)
        with loop.trainer.running(None):
            yield loop.trainer


def weights(trainer, prefix=""):
    networks = trainer.get_state()["learner"]["networks"]
    return np.concatenate([networks[name].ravel() for name in networks if name.startswith(prefix)])


@pytest.mark.parametrize(
    "setting",
    [
        {"her": "final"},
        {"her_goals": 2},
        {"device": "cuda"},
        {"scale_inputs": True},
        {"hidden": []},
        {"n_step": 4},
    ],
    ids=str,
)
def test_what_it_cannot_honour_is_refused_by_name(setting):
    [key] = setting
    with pytest.raises(InputError, match=f"cannot honour.*`{key}`"):
        load_job(job(**setting))


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"activation": "tanh", "prioritized": True, "dueling": False}),
        ("fedrl/BitFlip-v0", {"dueling": True}),
        ("fedrl/Scheduling-v0", {"dueling": True}),
        ("fedrl/Banana-v0", {"double": False}),
    ],
)
def test_the_saved_policy_has_the_values_of_rllibs_module(env, settings, tmp_path):
    with running(job(env, **settings)) as trainer:
        trainer.advance(30)
        save_policies(tmp_path / "policy.safetensors", trainer.policy(), {})
        module = trainer.algorithm.learner.network
    runner = EnvRunner(make_env(trainer.setup))
    observation, info = runner.env.reset(seed=1)
    mask = np.array(info.get("action_mask", np.ones(runner.actions)), bool)
    inputs = Features.unscaled(runner.layout)(runner.layout.flatten(observation))
    batch = {"obs": torch.tensor(np.concatenate([inputs, mask]))[None]}
    expected = module.compute_q_values(batch)["qf_preds"][0].detach().numpy()

    policy = fedrl.load_policy(tmp_path)
    np.testing.assert_allclose(policy.scores(observation, mask), expected, atol=1e-5)
    assert [len(bias) for _, bias in policy.scorer.layers] == [12, 7, runner.actions]
    assert module.uses_dueling == trainer.settings.dueling


def test_masks_reach_neither_actions_nor_targets():
    # The env refuses an invalid action. A target that took its value of 100 would lift state 1 above 0.
    settings = {"gamma": 0.5, "epsilon": 1, "dueling": True, "n_step": 1, "target_every": 10, "loss": "mse"}
    sizes = {"steps": 110, "learning_starts": 60, "updates": 4, "lr": 0.05, "batch_size": 16, "hidden": [8]}
    with running(job("support.probes:Forbidden-v0", **settings, **sizes)) as trainer:
        trainer.advance(110)
        policy = trainer.policy()
    assert policy.act(0) == 0
    np.testing.assert_allclose(policy.scores(1)[1:], [-3, -2], atol=0.7)


def test_the_target_moves_after_every_so_many_updates():
    with running(job(target_every=6, updates=2)) as trainer:
        alike = []
        for step in range(20, 26):
            trainer.advance(step)
            alike.append(np.array_equal(weights(trainer, "af"), weights(trainer, "_target_af")))
    assert alike == [False, False, True] * 2


def test_a_run_is_exact_repeatable_and_quiet(tmp_path, capfd):
    uneven = job(steps=1003, learning_starts=980, train_every=7, updates=2, epsilon=0.5)
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        result = fedrl.train(uneven, out=tmp_path / "a")
    fedrl.train(uneven, out=tmp_path / "b", overrides=["checkpoint.every=331"])

    assert (result["env_steps"], result["updates"]) == (1003, 8)  # Bursts at 980, 987, 994 and 1001.
    assert policy_bytes(tmp_path / "a") == policy_bytes(tmp_path / "b")
    row = metrics(tmp_path / "a")[0]
    assert (row["env_steps"], row["updates"], row["epsilon"]) == (1000, 6, 0.5)
    assert 900 < sum(row["episode_returns"]) <= 1000
    assert (capfd.readouterr(), notices) == (("", ""), [])


def test_a_checkpoint_restores_the_networks_and_adam():
    with running(job()) as trainer:
        trainer.advance(30)
        state = trainer.get_state()
    with running(job(), state) as restored:
        np.testing.assert_equal(restored.get_state(), state)
        acting = restored.algorithm.env_runner.module.flat_parameters()
    np.testing.assert_array_equal(acting, trainer.algorithm.learner.network.flat_parameters())
    assert state["learner"]["adam"]["0"]["step"] == 11


def test_a_resumed_run_gathers_a_new_replay_and_its_policy_needs_no_torch(tmp_path, caplog):
    fedrl.train(job(), out=tmp_path)
    result = fedrl.resume(tmp_path, overrides=["algorithm.steps=55"])
    assert (result["resumed_from"], result["env_steps"], result["updates"]) == (30, 55, 11 + 6)
    assert "until env step 50" in caplog.text

    program = (
        "import fedrl, sys; fedrl.load_policy(sys.argv[1]).act([0.0] * 4); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "False\n"


def test_it_stops_after_so_many_episodes(tmp_path):
    result = fedrl.train(job("support.probes:Constant-v0", episodes=4), out=tmp_path)
    assert (result["stopped_by"], result["env_steps"], result["mean_return"]) == ("episodes", 12, 3)
    assert [row["episode_returns"] for row in metrics(tmp_path)] == [[3] * 4]


def test_a_bad_env_is_explained(tmp_path):
    with pytest.raises(InputError, match="reward of nan"):
        fedrl.train(job("support.probes:Constant-v0", {"reward": "nan"}), out=tmp_path)


def test_remote_runners_share_the_steps():
    remote = {**job("fedrl/Banana-v0", train_every=3), "resources": {"env_runners": 2, "cpus": 0.5}}
    with running(remote) as trainer:
        trainer.advance(29)
        group = trainer.algorithm.env_runner_group
        steps = group.foreach_env_runner(lambda runner: runner._ongoing_episodes[0].t, local_env_runner=False)
        assert (sorted(steps), trainer.summary()["updates"]) == ([14, 15], 3)


FRAGILE = """
import os, time, gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
class Fragile(CartPoleEnv):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.left = fault, 6
    def step(self, action):
        self.left -= 1
        return super().step(action) if self.left >= 0 else eval(self.fault)
gymnasium.register("FragileRunner-v0", Fragile)
"""


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("1 / 0", RunError, "ZeroDivisionError.*in env runner 1 at env step 6"),
        ("os._exit(1)", RunError, "Lost env runner 1 at env step 6"),
        ("time.sleep(3600)", Interrupted, None),
    ],
)
def test_a_runner_that_fails_or_hangs_is_named(tmp_path, monkeypatch, caplog, fault, error, message):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stopping, "QUIET_SECONDS", 1)
    remote = {**job("fragile:FragileRunner-v0", {"fault": fault}), "resources": {"env_runners": 1}}
    with running(remote) as trainer:
        trainer.advance(6)
        caplog.clear()
        with stopping.stoppable(lambda: not message and "Waiting for env runner 1" in caplog.text):
            with pytest.raises(error, match=message):
                trainer.advance(9)
            assert trainer.position == 6


def test_runners_that_cannot_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="needs 9999 x"):
        fedrl.train({**job(), "resources": {"env_runners": 9999}}, out=tmp_path)
