"""What every registered env promises."""

import inspect
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common import env_checker as sb3

from fedrl_envs import model_of

IDS = [name for name in gym.registry if name.startswith("fedrl/")]
FINITE_IDS = ["fedrl/Tabular-v0", "fedrl/RandomMDP-v0", "fedrl/GridWorld-v0"]


@pytest.fixture
def make(tmp_path):
    rng = np.random.default_rng(0)
    path = tmp_path / "model.npz"
    np.savez(
        path,
        transitions=rng.dirichlet(np.ones(4), size=(4, 2)),
        rewards=rng.normal(size=(4, 2, 4)),
        initial=[0.7, 0.1, 0.2, 0],
        mask=[[1, 1], [0, 1], [1, 1], [0, 0]],
    )
    arguments = {"fedrl/Tabular-v0": {"path": path}}
    return lambda name, **more: gym.make(name, **arguments.get(name, {}), **more)


def play(env, seed):
    return env.reset(seed=seed), *play_on(env)


def play_on(env):
    env.action_space.seed(0)
    history = []
    for _ in range(50):
        history.append(env.step(env.action_space.sample()))
        if any(history[-1][2:4]):
            history.append(env.reset())
    return tuple(history)


@pytest.mark.filterwarnings("ignore:.*Box observation space m..imum value is -?infinity")  # as in CartPole-v1
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IDS)
def test_contract(make, name):
    check_env(make(name).unwrapped)

    env = make(name, render_mode="rgb_array")
    assert data_equivalence(play(env, 1), play(make(name), 1), exact=True)
    assert not data_equivalence(play(env, 1), play(env, 2))

    frames = []
    for seed in range(10):
        env.reset(seed=seed)
        frames.append(env.render())
    assert {(frame.dtype.name, frame.shape[2:]) for frame in frames} == {("uint8", (3,))}
    assert len({frame.tobytes() for frame in frames}) > 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {}) for name in IDS),
        ("fedrl/BitFlip-v0", {"reward": "euclidean"}),
        ("fedrl/BitFlip-v0", {"reward": "stepwise"}),
        ("fedrl/BitFlip-v0", {"show_goal": False}),
    ],
)
def test_stable_baselines3_accepts_the_env(make, name, arguments):
    sb3.check_env(make(name, render_mode="rgb_array", **arguments), skip_render_check=False)


@pytest.mark.parametrize("name", IDS)
def test_a_pickle_goes_on_from_mid_episode(make, name):
    env = make(name)
    env.reset(seed=0)
    env.step(1)
    twin = pickle.loads(pickle.dumps(env))
    assert data_equivalence(play_on(twin), play_on(env), exact=True)


@pytest.mark.parametrize("name", IDS)
def test_later_steps_leave_earlier_results_alone(make, name):
    env = make(name)
    results = env.reset(seed=0), env.step(0)
    kept = pickle.loads(pickle.dumps(results))
    play_on(env)
    assert data_equivalence(results, kept, exact=True)


@pytest.mark.parametrize("name", IDS)
def test_an_action_outside_the_space_is_refused(make, name):
    env = make(name).unwrapped
    env.reset(seed=0)
    for action in (-1, env.action_space.n, 0.5, None):
        with pytest.raises(ValueError, match="is not in Discrete"):
            env.step(action)


@pytest.mark.parametrize("name", IDS)
def test_a_misspelt_argument_is_named(make, name):
    with pytest.raises(ValueError, match=r"'render_mod' \(did you mean 'render_mode'"):
        make(name, render_mod=None)
    assert "render_mode" in inspect.signature(type(make(name).unwrapped)).parameters


@pytest.mark.parametrize("name", FINITE_IDS)
def test_sampled_steps_agree_with_the_model(make, name):
    env = make(name).unwrapped
    model, samples = model_of(env), 1500
    error = 4.5 * 0.5 / np.sqrt(samples)
    env.reset(seed=0)

    starts = [env.reset()[0] for _ in range(samples)]
    np.testing.assert_allclose(
        np.bincount(starts, minlength=model.states) / samples, model.initial, atol=error
    )

    for state, action in np.argwhere(model.mask)[:6]:
        counts, rewards = np.zeros(model.states), []
        for _ in range(samples):
            env.state = state
            successor, reward, terminated, _, info = env.step(action)
            assert info["action_mask"].tolist() == model.mask[successor].tolist()
            assert terminated == (not model.mask[successor].any())
            counts[successor] += 1
            rewards.append(reward)
        expected = model.rows.toarray()[model.row_of[state, action]]
        np.testing.assert_allclose(counts / samples, expected, atol=error)
        assert not counts[expected == 0].any()
        spread = 4.5 * np.std(rewards) / np.sqrt(samples)
        assert np.mean(rewards) == pytest.approx(model.rewards[state, action], abs=spread + 1e-12)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("fedrl/RandomMDP-v0", 200),
        ("fedrl/GridWorld-v0", 200),
        ("fedrl/Scheduling-v0", 200),
        ("fedrl/Banana-v0", 300),
    ],
)
def test_the_time_limit_truncates(make, name, steps):
    env = make(name)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(steps)] == [(False, False)] * (steps - 1) + [(False, True)]


def test_registration_imports_nothing_heavy():
    code = "import sys, fedrl_envs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(loaded.split()) & {"fedrl_envs", "fedrl", "numba", "ray", "scipy", "torch"} == {"fedrl_envs"}
