"""Normalising wrappers, long episodes, and envs that fail."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from support.habits import Gauge, Lease
from support.jobs import command, federation, job, result_of, write_job

import fedrl
from fedrl.core.env_runner import EnvRunner
from fedrl.core.episodes import score

LEASE = "support.habits:Lease-v0"


class Centred(gym.ObservationWrapper):
    def __init__(self, env, rate, forgets=False):
        super().__init__(env)
        self.mean, self.rate, self.forgets = 70.0, rate, forgets

    def reset(self, **options):
        self.mean = 70.0 if self.forgets else self.mean
        return super().reset(**options)

    def observation(self, observation):
        self.mean += self.rate * (observation - self.mean)
        return observation - self.mean


class Peak(gym.Wrapper):
    """Neither its name nor that of its state tells that it normalises."""

    seen = 1.0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.seen = max(self.seen, abs(reward))
        return observation, reward / self.seen, *rest


class Logged(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.reward_sum = 0.0

    def reward(self, reward):
        self.reward_sum += reward
        return min(reward, 1.0)


class Noisy(gym.RewardWrapper):
    def __init__(self, env, repeatable):
        super().__init__(env)
        self.generator, self.repeatable = np.random.default_rng(0), repeatable

    def reward(self, reward):
        if self.repeatable:
            return reward + self.generator.normal() if reward > 0 else reward
        return reward + int.from_bytes(os.urandom(4))


def frozen(env):
    env = wrappers.NormalizeObservation(env)
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "wrap", [wrappers.NormalizeObservation, wrappers.NormalizeReward, lambda env: Centred(env, 0.1), Peak]
)
def test_running_statistics_are_refused_anywhere_in_the_stack(wrap):
    with pytest.raises(fedrl.InputError, match="Remove that wrapper"):
        EnvRunner(gym.Wrapper(wrap(wrappers.TimeLimit(Gauge(), 5))))


@pytest.mark.parametrize(
    "wrap",
    [
        frozen,
        Logged,
        lambda env: Noisy(env, True),
        lambda env: Noisy(env, False),
        lambda env: Centred(env, 0),
        lambda env: Centred(env, 0.1, forgets=True),
        wrappers.RecordEpisodeStatistics,
        lambda env: wrappers.FrameStackObservation(env, 2),
    ],
)
def test_statistics_that_do_not_carry_over_are_fine(wrap):
    runner = EnvRunner(wrap(wrappers.TimeLimit(Gauge(), 5)))
    assert (runner.episode, runner.taken) == (0, [])


def test_the_check_of_wrappers_leaves_them_and_the_env_as_they_were():
    EnvRunner(logged := Logged(env := Lease()))
    assert (logged.reward_sum, env.steps) == (0, 0)


def test_a_native_crash_shows_its_line_and_the_run_resumes(tmp_path):
    (tmp_path / "crashing.py").write_text(
        "import os, signal, gymnasium as gym\n"
        "class Crashing(gym.Wrapper):\n"
        "    def step(self, action):\n"
        "        if self.unwrapped.spec and not os.path.exists(__file__ + '.mended'):\n"
        "            os.kill(os.getpid(), signal.SIGSEGV)\n"
        "        return self.env.step(action)\n"
        "gym.register('Crashing-v0', lambda: Crashing(gym.make('FrozenLake-v1')))\n"
    )
    settings = job("crashing:Crashing-v0", "q-learning", steps=10) | {"code": str(tmp_path)}
    done = command("train", write_job(tmp_path, settings), "--out", tmp_path / "run")
    assert done.returncode == -signal.SIGSEGV
    assert 'crashing.py", line 5 in step' in done.stderr
    (tmp_path / "crashing.py.mended").touch()
    resumed = command("resume", tmp_path / "run", "--trust")
    assert resumed.returncode == 0, resumed.stderr
    assert result_of(tmp_path / "run")["env_steps"] == 10


@pytest.mark.parametrize("settings", [job("", "dqn", steps=10), federation("", 2, rounds=1)])
def test_a_job_on_a_normalising_env_is_refused(tmp_path, settings):
    with pytest.raises(fedrl.InputError, match=r"NormalizeObservation\.obs_rms"):
        fedrl.train({**settings, "env": {"id": "support.habits:Normalized-v0"}}, tmp_path)


def test_a_long_episode_is_played_to_its_end(tmp_path, caplog):
    settings = job(LEASE, "q-learning", {"length": 13_000}, steps=10)
    result = fedrl.train(settings | {"evaluation": {"every": 0, "episodes": 2}}, tmp_path)
    scores = fedrl.evaluate(tmp_path, episodes=2, trust=True)
    assert result["eval_return"] == scores["eval_return"] == -13_000
    assert "cut_episodes" not in {**result_of(tmp_path), **scores}
    assert not caplog.messages


def test_an_endless_env_is_given_up_on_once_and_a_time_limit_is_no_cut():
    runner = EnvRunner(env := Lease())
    assert score(runner, lambda *_: 0, range(3)) == {"eval_return": 10_000, "cut_episodes": 3}
    assert env.steps == 220_000
    limited = EnvRunner(gym.make(LEASE, max_episode_steps=10_001))
    assert score(limited, lambda *_: 0, range(1)) == {"eval_return": 10_001}


def test_cut_episodes_are_in_the_result_the_summary_and_a_warning(tmp_path, caplog):
    settings = job(LEASE, "q-learning", steps=10) | {"evaluation": {"every": 0, "episodes": 2}}
    settings["code"] = str(Path(__file__).parents[1])
    done = command("train", write_job(tmp_path, settings), "--out", tmp_path / "run")
    assert result_of(tmp_path / "run")["cut_episodes"] == 2
    assert "2 of the episodes did not end" in done.stdout
    assert "max_episode_steps" in done.stderr
    assert fedrl.evaluate(tmp_path / "run", episodes=3, trust=True)["cut_episodes"] == 3
    assert "3 evaluation episodes did not end" in caplog.text


@pytest.mark.parametrize(
    ("exits", "cause"), [(False, "failed: KeyError: 'price'"), (True, r"called sys\.exit\(0\)")]
)
@pytest.mark.parametrize(
    ("call", "place"),
    [("reset", r"reset\(\)"), ("step", r"step\(0\) in step 3 "), ("mask", "action mask after 2 steps ")],
)
def test_a_failing_env_is_explained(tmp_path, call, place, exits, cause):
    settings = job("support.habits:Brittle-v0", "q-learning", {"call": call, "exits": exits}, steps=10)
    with pytest.raises(fedrl.RunError, match=f"The env's {place}.*{cause}") as caught:
        fedrl.train(settings, tmp_path)
    assert isinstance(caught.value.__cause__, SystemExit if exits else KeyError)
    assert call == "reset" or result_of(tmp_path)["status"] == "failed"


def test_a_failing_reward_function_is_named(tmp_path):
    settings = federation(LEASE, [{"reward": "support.habits:quits"}], {"length": 4}, rounds=1)
    with pytest.raises(fedrl.RunError, match=r"The reward support\.habits:quits in step 4 .* sys\.exit\(0\)"):
        fedrl.train(settings, tmp_path)
