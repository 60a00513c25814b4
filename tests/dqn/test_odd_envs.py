"""Envs and settings at the edge of what DQN takes: each is learnt rightly, refused or warned of."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import jobs

import fedrl
from fedrl import InputError
from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.core.encoding import Encoder
from fedrl.core.env_runner import EnvRunner
from fedrl.core.features import Features
from fedrl.core.policy import Policy
from fedrl.core.spaces import Layout
from fedrl.job.load import load_job
from fedrl.rllib import FastDQNConfig
from fedrl.rllib.runner import Behaviour, FastDQNEnvRunner, feed
from fedrl_envs.finite_env import FiniteEnv

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"hidden": [16], "batch_size": 16, "learning_starts": 100}
HUGE = np.finfo(float).max


class Still(gym.Env):
    """One observation, and a time limit of 3 steps. Action a pays a. `masks` go by the time."""

    def __init__(self, space=None, observation=None, actions=2, masks=None):
        self.observation_space, self.action_space = space or Discrete(1), Discrete(actions)
        self.observation, self.masks = 0 if observation is None else observation, masks

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observation, self._info()

    def step(self, action):
        self.time += 1
        return self.observation, float(action), False, self.time == 3, self._info()

    def _info(self):
        return {"action_mask": np.full(2, self.masks[self.time])} if self.masks else {}


class Chain(gym.Env):
    """Steps cost 1e-5, and the far end pays 1. Random actions seldom get there in time."""

    observation_space, action_space = Discrete(14), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = max(self.place + 2 * action - 1, 0)
        return self.place, 1.0 if self.place == 13 else -1e-5, self.place == 13, False, {}


def collected(env, steps, seed=0, **settings):
    agent = DQNAgent(DQNSettings(**{**SMALL, "steps": steps, **settings}), env, seed)
    agent.collect(steps)
    return agent


def values(model, observation, network=None):
    inputs = model.inputs(np.array([[observation]]))
    return (network or model.network).predict(inputs)[0] * model.features.output_unit


def config(env, seed=0, **settings):
    return FastDQNConfig().environment(env).training(**SMALL | settings).debugging(seed=seed)


OTHER_SPACES = [
    {"space": Box(0, 1, (9999,)), "observation": np.zeros(9999)},
    {"space": Discrete(2)},
    {"actions": 1},
]


@pytest.mark.parametrize("other", OTHER_SPACES)
def test_an_env_of_other_spaces_can_neither_evaluate_nor_sample_nor_restore(other):
    own = config(lambda context: Still(**context))
    algo = own.copy().evaluation(evaluation_config={"env_config": other}).build_algo()
    for _ in range(2):
        with pytest.raises(InputError, match=r"The evaluation env has .* but the agent has"):
            algo.evaluate()
    runner = FastDQNEnvRunner(
        config=own, env_creator=lambda _: Still(**other), worker_index=1, seed=0, stream=1
    )
    with pytest.raises(InputError, match="Env runner 1's env has"):
        runner.sample(behaviour=Behaviour.of(algo.agent))
    with pytest.raises(InputError, match=r"This env has .* but the checkpoint's has"):
        own.copy().environment(env_config=other).build_algo().set_state(algo.get_state())
    with pytest.raises(InputError, match=r"This env has .* but the checkpoint's has"):
        collected(Still(**other), 1).set_state(algo.agent.get_state())


@pytest.mark.parametrize("space", [Box(0, 1, (1,)), Discrete(1)])
@pytest.mark.parametrize(("flat", "out"), [((1, 2), (1, 1)), ((1, 1), (1, 0)), ((2, 1), (1, 1))])
def test_the_encoder_stays_within_its_arrays(space, flat, out):
    with pytest.raises(ValueError, match="another shape"):
        Encoder(Features.unscaled(Layout.of(space)))(np.zeros(flat), np.zeros(out, np.float32))


def test_a_goal_worth_far_more_than_the_early_rewards_is_learnt():
    settings = DQNSettings(hidden=[32], batch_size=32, steps=10_000, learning_starts=1000)
    agent = DQNAgent(settings, gym.wrappers.TimeLimit(Chain(), 20), seed=3)
    agent.collect(1000)
    assert agent.model.features.output_unit < 1e-3
    agent.collect(10_000)
    assert values(agent.model, 12)[1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("dueling", [False, True])
def test_a_new_unit_leaves_the_values_as_they_were(dueling):
    agent = collected(Still(), 300, dueling=dueling)
    model, learner = agent.model, agent.learner
    networks, unit = (model.network, learner.target.network), model.features.output_unit
    before = np.array([values(model, 0, network) for network in networks])
    for _ in range(3):
        assert model.features.output_unit == unit
        learner.remember(0, -1e6, False, np.zeros(1, int), None)
    assert model.features.output_unit > 1e4 * unit
    assert np.array([values(model, 0, network) for network in networks]) == pytest.approx(before, rel=1e-4)
    assert not len(learner.target.get_state()["slots"])


def test_a_reward_that_only_hindsight_pays_raises_the_unit_too():
    env = gym.make("fedrl/BitFlip-v0", bits=30, fail_reward=-1e-5, success_reward=1)
    assert collected(env, 110, her="future").model.features.output_unit > 0.01


@pytest.mark.parametrize("rewards", [{}, {"fail_reward": 0, "success_reward": 1}])
def test_hindsight_refuses_a_reward_that_a_wrapper_changed(rewards):
    env = gym.wrappers.TransformReward(gym.make("fedrl/BitFlip-v0", bits=8, **rewards), lambda r: 10 * r)
    with pytest.raises(InputError, match=r"paid -?10 for a step, and its compute_reward gives -?1\."):
        collected(env, 5000, her="future", learning_starts=5000)


def test_an_empty_mask_at_a_time_limit_is_no_end():
    settings = {"gamma": 0.9, "n_step": 1, "lr": 0.01, "target_every": 20}
    agent = collected(Still(masks=[1, 1, 1, 0]), 3000, **settings)
    assert values(agent.model, 0)[1] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("masks", [[0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1]])
def test_an_empty_mask_before_the_end_is_refused(masks):
    with pytest.raises(InputError, match="no valid action"):
        collected(Still(masks=masks), 3)


def test_a_finite_model_may_start_in_a_terminal_state(tmp_path):
    path, model = tmp_path / "model.npz", {"rewards": np.ones((2, 1)), "mask": [[True], [False]]}
    np.savez(path, transitions=np.array([[[0.0, 1]], [[0, 0]]]), initial=[0.0, 1], **model)
    env = gym.make("fedrl/Tabular-v0", path=str(path))
    assert isinstance(env.unwrapped, FiniteEnv)
    assert EnvRunner(gym.Wrapper(env)).step(0) == (0, True, False)
    assert list(collected(env, 5).stats.recent) == [0] * 5


def test_a_mask_in_the_observation_is_honoured_everywhere():
    space = Dict(action_mask=Box(0, 1, (3,)), observations=Box(0, 1, (1,)))
    observation = {"action_mask": np.array([1.0, 1, 0]), "observations": np.zeros(1)}
    algo = config(lambda _: Still(space, observation, 3)).build_algo()
    algo.train(200)
    agent = algo.agent
    assert set(agent.learner.replay.actions.tolist()) == {0, 1}
    assert agent.learner.replay.invalid[:200, 2].all()
    policy = Policy(agent.model.layout, agent.model.saved(None), 0, stochastic=False)
    assert np.isfinite(policy.scores(observation)).tolist() == [True, True, False]
    assert policy.act(observation, mask=[1, 0, 1]) == 0
    batch = {"obs": {"action_mask": np.array([[1, 1, 0], [0, 0, 0]]), "observations": np.zeros((2, 1))}}
    explored = algo.get_module().forward_exploration(batch)
    assert explored["qf_preds"].isfinite().tolist() == [[True, True, False], [True] * 3]


@pytest.mark.parametrize("value", [300, -1, 0.5])
def test_an_observation_outside_its_bounds_is_stored_exactly(value):
    def env(value):
        return Still(Box(0, 100, (1,), np.int64), np.array([value]))

    assert collected(env(value), 110).learner.replay.observations[0] == value
    agent = collected(env(1), 110)
    replay, first = agent.learner.replay, agent.learner.replay.written
    runner = FastDQNEnvRunner(
        config=config(env), env_creator=lambda _: env(value), worker_index=1, seed=0, stream=1
    )
    list(feed(agent, runner.sample()))
    assert replay.observations[first - 1 : first + 1, 0].tolist() == [1, value]
    assert value in agent.learner._batch.observations


@pytest.mark.parametrize("ends", [True, False])
def test_an_episodes_last_observation_may_be_outside_its_discrete_space(ends):
    class Clock(Still):
        def step(self, action):
            _, reward, _, last, info = super().step(action)
            return self.time, reward, last and ends, last, info

    agent = collected(Clock(Discrete(3)), 2000, gamma=0.5, n_step=1, lr=0.01, target_every=20)
    assert values(agent.model, 2) == pytest.approx([0, 1] if ends else [1, 2], abs=0.05)
    with pytest.raises(InputError, match="outside its Discrete space"):
        collected(Clock(Discrete(2)), 9)


@pytest.mark.parametrize("space", [Box(0, 1, (1,), np.float16), Box(-HUGE, HUGE, (1,), np.float64)])
def test_any_real_box_trains_in_silence(space):
    agent = collected(Still(space, np.full(1, 0.5, space.dtype)), 110)
    assert agent.learner.replay.observations[0] == 0.5


@pytest.mark.parametrize(
    ("settings", "stop", "warning"),
    [
        ({}, {"success_rate": 0.5}, "is_success"),
        ({"learning_starts": 200}, {}, "will learn nothing"),
        ({"priority_alpha": 0.123}, {}, "priority_alpha does nothing"),
    ],
)
def test_a_setting_that_does_nothing_gets_one_warning(settings, stop, warning, tmp_path, caplog):
    job = jobs.job("support.probes:Constant-v0", "dqn", **SMALL | settings, steps=200)
    fedrl.train(job | {"stop": stop}, tmp_path)
    [message] = caplog.messages
    assert warning in message


@pytest.mark.parametrize(
    "settings", [{"tau": 0.123, "target_every": 0}, {"module_args": {"a": 1}}, {"buffer_size": 1e12}]
)
def test_a_setting_that_cannot_work_is_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        load_job(jobs.job("CartPole-v1", "dqn", **settings))


@pytest.mark.parametrize(("key", "size"), [("buffer_size", 10**9), ("batch_size", 10**15)])
def test_a_size_beyond_the_memory_is_refused_by_name(key, size):
    with pytest.raises(InputError, match=f"algorithm.{key} .* does not fit in memory"):
        collected(Still(Box(0, 1, (10**6,)), np.zeros(10**6)), 1, hidden=[1], **{"buffer_size": 4, key: size})


def test_a_state_under_another_seed_finishes_its_episode_and_then_follows_that_seed(caplog):
    source, copies = collected(gym.make("CartPole-v1"), 5), []
    for seed in (1, 2):
        copies.append(collected(gym.make("CartPole-v1"), 1, seed))
        copies[-1].set_state((copies[0] if seed == 2 else source).get_state())
        assert (copies[-1].runner.observation == source.runner.observation).all()
        assert copies[-1].runner.stream == (seed, "train")
    assert not caplog.messages


def test_the_loss_is_reported_from_the_first_update_and_after_a_restore():
    algo, other = (config("CartPole-v1").build_algo() for _ in range(2))
    losses = [algo.train(step)["learners"]["default_policy"]["total_loss"] for step in (99, 100, 1000)]
    other.set_state(algo.get_state())
    assert np.isfinite(losses).tolist() == [False, True, True]
    assert other.train(1000)["learners"]["default_policy"]["total_loss"] == losses[-1]


@pytest.mark.parametrize("stop", [{}, {"eval_return": -99}, {"seconds": 1e-9}, {"train_return": -99}])
def test_each_episode_is_in_the_metrics_however_the_run_stops(stop, tmp_path):
    job = jobs.job("support.probes:Echo-v0", "dqn", **SMALL, steps=2000) | {"stop": stop}
    result = fedrl.train(job, tmp_path)
    rows = jobs.metrics(tmp_path)
    assert (
        sum(len(row.get("episode_returns", [])) for row in rows) == result.episodes == result.env_steps // 10
    )
    assert (rows[-1]["episodes"], rows[-1]["env_steps"]) == (result.episodes, result.env_steps)
    assert len({row["env_steps"] for row in rows}) == len(rows)


def test_the_best_policy_is_ranked_again_on_another_number_of_episodes(tmp_path):
    """Nothing is learnt, so on the same episodes all policies tie, and the latest wins."""
    job = jobs.job("CartPole-v1", "dqn", **SMALL | {"learning_starts": 10**6}, steps=10)
    first = {}
    for count in (1, 20):
        fedrl.train(job | {"evaluation": {"every": 10, "episodes": count}}, tmp_path / str(count))
        first[count] = jobs.metrics(tmp_path / str(count))[-1]["eval_return"]
    worse, better = sorted(first, key=first.get)
    assert first[worse] < first[better]
    overrides = ["algorithm.steps=20", f"evaluation.episodes={worse}"]
    assert fedrl.resume(tmp_path / str(better), overrides=overrides).policy_from == 20


def test_bounds_are_no_part_of_the_spaces_and_a_replay_holds_what_was_stored():
    def agent(high, value):
        return collected(Still(Box(0, high, (1,), np.int64), np.array([value])), 1)

    state, wide = agent(9, 7).get_state(), agent(999, 300)
    narrow = agent(9, 7)
    narrow.set_state(wide.get_state())
    assert narrow.learner.replay.observations[0] == 300
    state["episode"]["spaces"] = state["episode"]["spaces"].replace("of shape", "of uint8 with shape")
    wide.set_state(state)
    assert wide.learner.replay.observations[0] == 7
