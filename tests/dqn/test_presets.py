"""DQN's presets run, and the classic ones keep their numbers whatever the defaults are."""

import pytest

import fedrl
from fedrl.job import presets
from fedrl.job.load import load_job

NAMES = [name for name in presets.names() if load_job(name).algorithm.name == "dqn"]
MINIATURE = [
    "algorithm.steps=600",
    "algorithm.learning_starts=200",
    "evaluation.every=300",
    "evaluation.episodes=2",
    "evaluation.final_episodes=2",
]

PLAIN = {
    "loss": "mse",
    "lr_decay": 1,
    "updates": 1,
    "double": False,
    "dueling": False,
    "n_step": 1,
    "prioritized": False,
    "scale_inputs": False,
    "scale_rewards": False,
}
BITFLIP = {
    "hidden": [256, 128],
    "lr": 1e-3,
    "buffer_size": 10_000,
    "train_every": 1,
    "target_every": 50,
    "tau": 1,
    "her": None,
    "epsilon": {"start": 0.9, "end": 0.1, "unit": "update", "over": round((0.9 - 0.1) / 1e-5)},
}
CLASSIC = {
    "cartpole-classic": {
        "hidden": [24, 24],
        "target_every": 0,
        "batch_size": 32,
        "gamma": 0.95,
        "lr": 1e-3,
        "train_every": 1,
        "episodes": 300,
        "epsilon": {"start": 1, "end": 0.01, "unit": "update", "factor": 0.995},
    },
    "bitflip-plain": BITFLIP,
    "bitflip-goal": BITFLIP,
    "banana-classic": {
        "hidden": [64, 64],
        "buffer_size": 10**6,
        "batch_size": 128,
        "gamma": 0.99,
        "target_every": 1,
        "tau": 1e-3,
        "lr": 1e-4,
        "train_every": 2,
        "episodes": 1000,
        "epsilon": {"start": 0.5, "end": 0.01, "unit": "episode", "factor": 0.98},
    },
}


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_runs_in_miniature(tmp_path, name):
    assert fedrl.train(name, tmp_path, overrides=MINIATURE).updates > 0
    assert not fedrl.load_policy(tmp_path).stochastic


@pytest.mark.parametrize("reward", ["euclidean", "stepwise"])
@pytest.mark.parametrize("name", ["bitflip-plain", "bitflip-goal"])
def test_the_classic_bitflips_take_the_other_rewards(tmp_path, name, reward):
    assert fedrl.train(name, tmp_path, overrides=[*MINIATURE, f"env.args.reward={reward}"]).updates > 0


@pytest.mark.parametrize("name", CLASSIC)
def test_a_classic_preset_states_its_numbers(name):
    stated, expected = load_job(name).algorithm.model_dump(exclude_unset=True), PLAIN | CLASSIC[name]
    assert {key: stated[key] for key in expected} == expected


def test_the_classic_presets_have_their_envs_and_stops():
    assert load_job("cartpole-classic").env.args == {"fall_reward": -1}
    assert [load_job(name).env.args["show_goal"] for name in ("bitflip-plain", "bitflip-goal")] == [
        False,
        True,
    ]
    assert load_job("banana-classic").stop.train_return == 13


@pytest.mark.parametrize(
    ("name", "longest"), [("cartpole-classic", 500), ("bitflip-goal", 50), ("banana-classic", 300)]
)
def test_the_steps_never_run_out_before_the_episodes(name, longest):
    settings = load_job(name).algorithm
    assert settings.steps >= settings.episodes * longest


def test_the_hindsight_preset_solves_a_small_size(tmp_path):
    overrides = [
        "env.args.bits=6",
        "algorithm.steps=20000",
        "evaluation.every=5000",
        "evaluation.episodes=200",
    ]
    assert fedrl.train("bitflip-her", tmp_path, overrides=overrides).success_rate >= 0.99
