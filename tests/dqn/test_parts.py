"""The TD rule, replay, priorities and hindsight, against hand-worked values and naive twins."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import probes

import fedrl_envs  # noqa: F401
from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.goals import Goals
from fedrl.algorithms.dqn.priorities import Priorities
from fedrl.algorithms.dqn.replay import NO_STEP, Batch, Replay
from fedrl.algorithms.dqn.settings import DQNSettings, Epsilon
from fedrl.algorithms.dqn.td import td_gradient
from fedrl.core.encoding import Encoder
from fedrl.core.features import Features
from fedrl.core.spaces import Layout
from fedrl.errors import InputError

KEY = np.uint64(7)


def floats(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("huber", [True, False])
def test_the_td_rule_by_hand_and_by_autograd(huber):
    q, actions = floats([[9, 3.5, 9], [0, 9, 9], [9, 9, 20]]), np.array([1, 0, 2], np.uint32)
    chooser, target = floats([[5, 1, 2]] * 3), floats([[100, 50, 4]] * 3)
    valid = np.array([[False, True, True]] * 3)
    rewards, step_types = floats([[10, 20], [10, 20], [10, 77]]), np.array([[1, 1], [1, 0], [1, -1]], np.int8)
    weights, errors, gradient = floats([1, 0.5, 2]), np.empty(3, np.float32), np.empty((3, 3), np.float32)
    loss = td_gradient(
        q,
        chooser,
        target,
        valid,
        actions,
        rewards,
        step_types,
        weights,
        0.5,
        0.1,
        99.0,
        huber,
        errors,
        gradient,
    )

    # The chooser's best valid action is worth 4. Row 1 terminates, and row 2 has one step only.
    y = torch.tensor([1 + 0.5 * 2 + 0.25 * 4, 1 + 0.5 * 2, 1 + 0.5 * 4])
    tracked = torch.tensor(q, requires_grad=True)
    measure = torch.nn.functional.huber_loss if huber else torch.nn.functional.mse_loss
    expected = (
        torch.tensor(weights) * measure(tracked[range(3), actions.tolist()], y, reduction="none")
    ).mean()
    expected.backward()
    assert errors.tolist() == [0.5, -2, 17]
    assert loss == pytest.approx(expected.item())
    assert gradient == pytest.approx(tracked.grad.numpy())


def test_the_ring_agrees_with_a_list_of_episodes():
    """Observations count up, so each one names its own step."""
    rng, replay, steps, now = np.random.default_rng(0), Replay(23, 1, "float32", 3), {}, 0
    batch = Batch(200, 3, replay)
    for episode in range(30):
        replay.begin(floats([now]), None)
        for left in reversed(range(rng.integers(1, 6))):
            steps[now] = (int(rng.integers(3)), now / 2, left == 0 and episode % 2 == 0)
            now += 1
            replay.add(*steps[now - 1], floats([now]), np.arange(3) != now % 3)
            replay.draw(batch, KEY, now)
            replay.gather(batch)
            firsts, laters = batch.observations.reshape(2, -1).astype(int)
            assert set(firsts) <= {step for step in steps if step > now - 23}
            for row, first in enumerate(firsts[:20]):
                chain = list(
                    range(first, next((s for s in range(first, first + 3) if s not in steps), first + 3))
                )
                assert batch.actions[row] == steps[first][0]
                assert batch.rewards[row, : len(chain)].tolist() == [steps[s][1] for s in chain]
                assert batch.step_types[row].tolist() == [not steps[s][2] for s in chain] + [NO_STEP] * (
                    3 - len(chain)
                )
                assert laters[row] == first + len(chain)
                assert batch.valid[row].tolist() == [action != laters[row] % 3 for action in range(3)]
        now += 1
    assert set(firsts) == {step for step in steps if step >= now - 23}


def test_steps_are_drawn_by_their_priority():
    priorities, errors = Priorities(7, alpha=0.5), floats([1, -4, 9, 16, 100])
    batch = Batch(5, 1, Replay(7, 1, "float32", 1))
    batch.slots[0] = [0, 2, 3, 5, 6]
    priorities.update(batch, errors)
    priorities.clear(6)
    priorities.admit(1)
    expected = np.array([1, 10, 2, 3, 0, 4, 0]) / 20
    restored = Priorities(7, alpha=0.5)
    restored.set_state(priorities.get_state())
    assert (restored.tree == priorities.tree).all()

    batch = Batch(2000, 1, Replay(7, 1, "float32", 1))
    priorities.draw(batch, KEY, 0, beta=0.7)
    assert np.bincount(batch.slots[0], minlength=7) / 2000 == pytest.approx(expected, abs=1e-3)
    assert batch.weights == pytest.approx((expected[0] / expected[batch.slots[0]]) ** 0.7, rel=1e-5)


def collected(env, count, **settings):
    agent = DQNAgent(
        DQNSettings(**{"learning_starts": 10**6, "hidden": [8], "train_every": 1, **settings}), env, seed=0
    )
    agent.collect(count)
    return agent


def relabelled(agent, update=0, n_step=1):
    learner = agent.learner
    batch = Batch(500, n_step, learner.replay)
    learner.replay.draw(batch, KEY, update)
    learner.replay.gather(batch)
    learner.hindsight.relabel(batch, KEY, update)
    achieved, desired = (
        batch.observations[:, agent.model.layout.columns(f"{k}_goal")] for k in ("achieved", "desired")
    )
    assert (desired[:500] == desired[500:]).all()
    return batch, achieved[500:], desired[500:]


@pytest.mark.parametrize("her", ["future", "final", "episode"])
def test_hindsight_of_one_step_aims_at_the_next_state_and_terminates(her):
    env = gym.wrappers.TimeLimit(gym.make("fedrl/BitFlip-v0", bits=2), 1)
    batch, achieved, desired = relabelled(collected(env, 50, her=her, her_goals=10**9))
    assert (achieved == desired).all()
    assert not batch.rewards.any()
    assert not batch.step_types.any()


class Walk(gym.Env):
    """The achieved goal is (episode, time). Episodes have 7 steps, and the odd ones end in a crash."""

    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Dict(
        {key: gym.spaces.Box(-1, 999, (2,)) for key in ("achieved_goal", "desired_goal")}
    )
    episode = -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return self._observation(), {}

    def step(self, action):
        self.time += 1
        return self._observation(), -1.0, self.time == 7 and self.episode % 2 == 1, self.time == 7, {}

    def compute_reward(self, achieved, desired, info):
        return float(np.array_equal(achieved, desired)) - 1  # for one goal only

    def compute_terminated(self, achieved, desired, info):
        return np.array_equal(achieved, desired)

    def _observation(self):
        return {"achieved_goal": floats([self.episode, self.time]), "desired_goal": floats([-1, -1])}


@pytest.mark.parametrize("her", ["future", "final", "episode"])
def test_hindsight_takes_no_goal_from_another_episode(her):
    agent, offsets = collected(Walk(), 0, her=her, buffer_size=100), set()
    for step in (*range(1, 10), *range(85, 105), 300):
        agent.collect(step)
        batch, achieved, desired = relabelled(agent, step)
        new = desired[:, 0] >= 0
        assert new.mean() == pytest.approx(0.8, abs=0.08)
        assert (desired[new, 0] == achieved[new, 0]).all()
        reached, crashed = (
            (achieved == desired).all(axis=1),
            (achieved[:, 1] == 7) & (achieved[:, 0] % 2 == 1),
        )
        assert (batch.rewards[:, 0] == reached - 1).all()
        assert (batch.step_types[:, 0] == ~(reached | crashed)).all()
        assert her != "final" or set(desired[new, 1]) <= {7, step % 7}
        offsets |= set(desired[new, 1] - achieved[new, 1])
    assert offsets == set(range(-6 if her == "episode" else 0, 7))


def test_hindsight_relabels_each_of_n_steps():
    batch, _, desired = relabelled(collected(Walk(), 7, her="future", her_goals=10**9), n_step=3)
    for row in range(500):
        times = batch.observations[row, 1] + 1 + np.arange(3)
        exists, reached = times <= 7, times == desired[row, 1]
        assert batch.step_types[row].tolist() == np.where(exists, ~reached, NO_STEP).tolist()
        assert (batch.rewards[row] == reached - 1)[exists].all()


def test_the_stepwise_reward_is_relabelled_with_its_action():
    batch, achieved, desired = relabelled(
        collected(gym.make("fedrl/BitFlip-v0", reward="stepwise"), 200, her="future")
    )
    assert (batch.rewards[:, 0] == (achieved == desired)[range(500), batch.actions] - 1).all()


def test_an_env_with_no_compute_terminated_shows_that_goals_end_it():
    env = gym.make("fedrl/BitFlip-v0", bits=3)
    del env.unwrapped.compute_terminated
    batch, achieved, desired = relabelled(collected(env, 200, her="future"))
    assert (batch.step_types[:, 0] == (achieved != desired).any(axis=1)).all()


def test_hindsight_needs_goals():
    with pytest.raises(InputError, match="needs a goal env"):
        Goals(gym.make("fedrl/BitFlip-v0", show_goal=False))


def test_an_env_may_reuse_its_observation_array():
    assert collected(probes.Reusing(), 4).learner.replay.observations[:5, 0].tolist() == [0, 1, 2, 3, 4]


def test_remembered_target_values_change_nothing(monkeypatch):
    settings = {"learning_starts": 50, "buffer_size": 300, "target_every": 150, "batch_size": 16, "n_step": 2}
    monkeypatch.setattr("fedrl.algorithms.dqn.learner._LOOK_UP_COST", 0)
    remembering = collected(gym.make("CartPole-v1"), 1000, **settings)
    monkeypatch.setattr("fedrl.algorithms.dqn.learner._worth_remembering", lambda *_: False)
    plain = collected(gym.make("CartPole-v1"), 1000, **settings)
    assert len(remembering.learner.target.get_state()["slots"]) > 100
    assert (remembering.model.network.get_parameters() == plain.model.network.get_parameters()).all()


def test_the_target_follows_by_tau_at_its_period():
    agent = collected(gym.make("CartPole-v1"), 2, learning_starts=1, target_every=3, tau=0.25)
    before = agent.learner.target.network.get_parameters()
    assert (before == collected(gym.make("CartPole-v1"), 0).model.network.get_parameters()).all()
    agent.collect(3)
    moved = before + 0.25 * (agent.model.network.get_parameters() - before)
    assert agent.learner.target.network.get_parameters() == pytest.approx(moved, abs=1e-7)


def test_a_learning_rate_that_has_decayed_to_zero_moves_nothing():
    agent = collected(gym.make("CartPole-v1"), 48, learning_starts=1, lr_decay=0, lr_steps=50)
    weights = [agent.model.network.get_parameters()]
    for step in (49, 80):
        agent.collect(step)
        weights.append(agent.model.network.get_parameters())
    assert (weights[0] != weights[1]).any()
    assert (weights[1] == weights[2]).all()


def test_epsilon_schedules():
    assert [Epsilon(start=1, end=0.2, over=4).curve()(count) for count in (0, 1, 9)] == pytest.approx(
        [1, 0.8, 0.2]
    )
    assert [Epsilon(start=0.8, end=0.1, factor=0.5).curve()(count) for count in (0, 2, 9)] == [0.8, 0.2, 0.1]
    for unit, count in (("step", 12), ("episode", 2), ("update", 3)):
        epsilon = {"unit": unit, "factor": 0.9}
        agent = collected(gym.make("Reusing-v0"), 12, learning_starts=0, train_every=4, epsilon=epsilon)
        assert agent.epsilon() == pytest.approx(0.9**count)


def test_inputs_are_one_hot_and_scaled_alike_in_training_and_in_a_policy():
    layout = Layout.of(probes.Cue.observation_space)
    flat = layout.flatten({"box": np.full((2, 2), 1001.0), "pair": ([6, -1], [0, 1])})
    shift, scale = np.array([1000] * 4 + [5, -1, 0.5, 0.5]), np.array([1] * 6 + [2, 2], np.float32)
    features = Features(Features.unscaled(layout).categories, shift, scale)
    expected = [1, 1, 1, 1, 0, 1, 0, 1, 0, -1, 1]
    assert features(flat).tolist() == expected
    assert Encoder(features)(flat[None], np.empty((1, 11), np.float32)).tolist() == [expected]
    pairs = Encoder(features, listed=True)(flat[None], np.empty((1, 16), np.float32)).reshape(8, 2)
    assert pairs.T.tolist() == [[0, 1, 2, 3, 5, 7, 9, 10], [1, 1, 1, 1, 1, 1, -1, 1]]
    for column, wrong in ((0, np.nan), (4, 8), (5, -2)):
        with pytest.raises(InputError, match="not finite, or is outside"):
            Encoder(features)(
                np.where(np.arange(8) == column, wrong, flat)[None], np.empty((1, 11), np.float32)
            )


def test_many_states_are_listed_and_the_saved_policy_agrees():
    agent = collected(gym.make("fedrl/RandomMDP-v0", states=300), 60, learning_starts=20)
    model, states = agent.model, np.arange(300)[:, None]
    assert model.encode.size == 2
    expected = [model.saved(None)(model.layout, state) for state in states]
    values = model.network.predict(model.inputs(states)) * model.features.output_unit
    np.testing.assert_allclose(values, expected, atol=1e-5)
