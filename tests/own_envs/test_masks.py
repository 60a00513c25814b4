"""Action masks by each library's convention, from training to the exported graph."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from support.habits import Shop
from support.jobs import federation, job

import fedrl
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import make_env
from fedrl.core.finite_models import finite_model
from fedrl.core.masks import refuse_lookalikes
from fedrl.core.policy import save_policies
from fedrl.core.spaces import Spaces, check_spaces
from fedrl.job.load import load_job

SHOP = "support.habits:WrappedShop-v0"
LEARNERS = {
    "dqn": job(SHOP, "dqn", steps=800, learning_starts=100, hidden=[16], gamma=0.5, lr=0.01),
    "q-learning": job(SHOP, "q-learning", steps=1000),
    "federation": federation(SHOP, 2, rounds=25, hidden=[8], lr=0.1),
}


def shop(where, name, key=None, learner="q-learning"):
    env = {"id": SHOP, "args": {"where": where, "name": name}, "action_mask": key}
    return {**LEARNERS[learner], "env": env, "evaluation": {"every": 0, "episodes": 2}}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("where", "name", "key", "best"),
    [("method", "action_masks", None, 4), ("entry", "mask", "mask", 4), ("entry", "mask", False, 36)],
)
def test_every_learner_keeps_to_the_mask_unless_told_not_to(tmp_path, learner, where, name, key, best):
    assert fedrl.train(shop(where, name, key, learner), tmp_path)["eval_return"] == best
    assert fedrl.evaluate(tmp_path, episodes=2, trust=True)["eval_return"] == best


@pytest.mark.parametrize(
    ("where", "name", "key"),
    [
        ("method", "action_mask", None),
        ("method", "get_action_mask", None),
        ("method", "doors", "doors"),
        ("attribute", "action_mask", None),
        ("info", "doors", "doors"),
        ("nested", "doors", "extra.doors"),
    ],
)
def test_a_mask_is_found_and_follows_the_state(where, name, key):
    runner = EnvRunner(make_env(load_job(shop(where, name, key))))
    assert runner.mask.tolist() == [False, True, True]
    runner.step(1)
    assert runner.mask.tolist() == [True, False, True]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("where", "name", "key", "message"),
    [
        ("entry", "mask", None, "set env.action_mask: mask,"),
        ("nested", "action_mask", None, "set env.action_mask: extra.action_mask,"),
        ("info", "legal_moves", None, "set env.action_mask: legal_moves,"),
        ("late", "action_masks", None, "set env.action_mask: action_masks,"),
        ("entry", "mask", "maks", "no entry, info key or method 'maks'.*: mask, time"),
    ],
)
def test_a_mask_that_is_unnamed_or_misnamed_is_refused(tmp_path, learner, where, name, key, message):
    with pytest.raises(fedrl.InputError, match=message):
        fedrl.train(shop(where, name, key, learner), tmp_path)


def test_only_what_looks_like_a_mask_is_refused():
    harmless = {"bits": [0, 1, 1], "valid_action": True, "pixel_mask": np.ones(9), "available": [3, 7, 0]}
    refuse_lookalikes(harmless | {"invalid_reasons": ["a", "b", "c"]}, "info", 3)
    with pytest.raises(fedrl.InputError, match=r"give info\['action_mask'\]"):
        refuse_lookalikes(harmless | {"legal_actions": [0, 2]}, "info", 3)


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("legal_actions", lambda: [0, 1]),
        ("getValidMoves", lambda: [0, 1]),
        ("valid_actions_mask", lambda: [1, 1, 0, 0]),
        ("allowed_actions", [0, 1]),
        ("mask", np.array([1, 1, 0, 0])),
    ],
)
def test_a_method_or_attribute_like_a_mask_is_refused_unless_masks_are_off(name, member):
    env = gym.make("FrozenLake-v1")
    setattr(env.unwrapped, name, member)
    with pytest.raises(fedrl.InputError, match=f"{name}.* looks like an action mask"):
        EnvRunner(env)
    env.action_mask_key = False
    assert EnvRunner(env).mask.all()


def test_other_methods_and_attributes_are_no_masks():
    env = FrozenLakeEnv()
    env.validate_moves = env.count_legal_moves = env.get_action_meanings = lambda: 4
    env.legal_actions, env.invalid_action_penalty, env.VALID_ACTIONS = lambda state: [0], 1.0, [0, 1, 2, 3]
    assert not EnvRunner(env).masked


def test_the_saved_policy_knows_the_key_and_spaces_differ_by_it(tmp_path):
    fedrl.train(shop("entry", "mask", "mask", "dqn"), tmp_path)
    policy = fedrl.load_policy(tmp_path)
    assert [policy.act({"time": 0, "mask": only}) for only in np.eye(3)] == [0, 1, 2]
    written = fedrl.export(tmp_path)
    feed = {"observation.time": np.zeros(3, np.int64), "observation.mask": np.eye(3, dtype=np.float32)}
    assert onnxruntime.InferenceSession(written["file"]).run(["action"], feed)[0].tolist() == [0, 1, 2]
    with pytest.raises(fedrl.InputError, match="masked by 'mask'"):
        check_spaces(Spaces.of(Shop("entry", "mask")), "This env", policy.spaces, "the policy")


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("where", ["info", "method", "nowhere"])
def test_the_graph_takes_a_mask_that_the_observation_lacks(tmp_path, learner, where, caplog):
    fedrl.train(shop(where, "action_mask", learner=learner), tmp_path)
    written = fedrl.export(tmp_path, trust=True)
    assert ("action_mask" in written["inputs"]) == (where != "nowhere")
    if where != "nowhere":
        feed = {"observation": np.zeros(3, np.int64), "action_mask": np.eye(3, dtype=bool)}
        assert onnxruntime.InferenceSession(written["file"]).run(["action"], feed)[0].tolist() == [0, 1, 2]

    older = {"masked": None, "mask": np.ones((5, 3), bool) if learner == "q-learning" else None}
    save_policies(tmp_path / "policy.safetensors", replace(fedrl.load_policy(tmp_path), **older), {})
    assert fedrl.export(tmp_path, trust=True) == written
    assert "action_mask" not in fedrl.export(tmp_path)["inputs"]
    assert "--trust" in caplog.text


def test_a_model_is_not_used_where_its_valid_actions_are_not_those_of_the_job(tmp_path):
    lake = FrozenLakeEnv()
    assert finite_model(lake) is not None
    lake.action_masks = lambda: [True, True, True, False]
    assert finite_model(lake) is None
    assert EnvRunner(gym.make("Taxi-v3")).masked  # whose action_mask(state) is no such method
    with pytest.raises(fedrl.InputError, match="other valid actions"):
        fedrl.train(job("Taxi-v3", "value-iteration"), tmp_path, overrides=["env.action_mask=false"])


def test_fastdqn_and_its_module_heed_the_key_that_the_env_names():
    from fedrl.rllib import FastDQNConfig

    class Named(Shop):
        action_mask_key = "mask"

    config = FastDQNConfig().environment(lambda _: Named("entry", "mask")).training(hidden=[8])
    algorithm = config.build_algo()
    assert algorithm.evaluate()["env_runners"]["episode_return_max"] <= 4
    batch = {"obs": {"time": np.zeros(3, int), "mask": np.eye(3)}}
    assert algorithm.get_module().forward_inference(batch)["actions"].tolist() == [0, 1, 2]
