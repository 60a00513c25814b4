"""Input scaling: its sums, its changes, and that no unit, offset, bound or outlier stops DQN's learning."""

from dataclasses import replace
from statistics import NormalDist

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.core.encoding import Encoder
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.core.network_settings import NetworkSettings
from fedrl.core.scaling import fitted, initial_features, input_sums, only_woken, refitted
from fedrl.core.spaces import Layout

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 1000
NORMAL = np.random.default_rng(0).permutation([NormalDist().inv_cdf((i + 0.5) / ROWS) for i in range(ROWS)])
RARE = (np.arange(ROWS) % 200 == 7).astype(float)


def reals(columns, low=-np.inf, high=np.inf):
    return Box(low, high, (columns,), np.float64)


def fit(*columns, features=None):
    layout = Layout.of(reals(len(columns)))
    return fitted(layout, features or initial_features(layout), np.stack(columns, axis=1))


def glitched(column, value):
    return np.where(np.arange(ROWS) == 3, value, column)


@pytest.mark.parametrize(
    ("column", "centre", "spread"),
    [
        (300 + 10 * NORMAL, 300, 10),
        (1e-20 * NORMAL, 0, 1e-20),
        (1e12 - NORMAL, 1e12, 1),
        (np.arange(ROWS) % 2 + 5.0, 5.5, 0.5),
        (RARE, 0, 1),
        (2 + 3 * RARE, 2, 3),
        *((glitched(300 + 10 * NORMAL, glitch), 300, 10) for glitch in (1e3, -1e9, 1e30)),
    ],
)
def test_a_column_gets_its_centre_and_spread(column, centre, spread):
    features = fit(column)
    assert abs(features.shift[0] - centre) < 0.02 * spread
    assert 1 / features.scale[0] == pytest.approx(spread, rel=0.1, abs=0)
    assert fit(column, features=features) is features


@pytest.mark.parametrize("share", [0.002, 0.05, 0.3, 0.7])
@pytest.mark.parametrize("sentinel", [-999, 0, 65535, 1e12])
def test_a_sentinel_does_not_hide_the_other_values(sentinel, share):
    column = np.where(np.arange(ROWS) < share * ROWS, sentinel, 300 + NORMAL)
    features = fit(column)
    assert (features.shift[0], 1 / features.scale[0]) == pytest.approx((300, 1), abs=0.2)
    assert features(np.array([sentinel])) == 8 * np.sign(sentinel - 300)
    assert fit(column, features=features) is features
    assert fit(300 + NORMAL, features=features) is features


def test_far_values_that_differ_are_no_sentinel():
    column = NORMAL + 999 * (np.arange(ROWS) < 300) * (2 + NORMAL / 2)
    old = fit(np.where(np.arange(ROWS) < 300, -999, NORMAL))
    for features in (fit(column), fit(column, features=old)):
        assert len(np.unique(features(column[:300, None]))) == 300


def test_a_scale_that_glitches_have_set_goes_when_they_do():
    old = fit(NORMAL + 1e12 * (np.arange(ROWS) < 200) * (9 + NORMAL))
    assert 1 / fit(NORMAL, features=old).scale[0] == pytest.approx(1, rel=0.1)


def test_zeros_stay_zeros_and_constants_are_not_seen():
    plane, constant = (NORMAL > 1).astype(float), np.full(ROWS, 0.1)
    features = fit(plane, constant)
    assert features(np.array([0, 1e9])).tolist() == [0, 0]
    assert 1 <= features(np.array([1, 0.1]))[0] < 2.5


def test_planes_of_zeros_and_ones_are_left_as_they_are():
    layout = Layout.of(Box(0, 9, (2, 2)))
    rows = np.stack([RARE, 1 - RARE, NORMAL > 0, 0 * RARE], axis=1)
    features = fitted(layout, initial_features(layout), rows)
    assert (features(rows) == rows).all()
    assert features.scale.all()
    assert fitted(layout, features, rows) is features
    assert fitted(layout, initial_features(layout), rows * [1, 1, 2, 1]).shift[2] == 1


def test_sums_add_up_over_agents_and_may_be_averaged():
    layout, rows = Layout.of(reals(2)), np.stack([np.sort(7 + 3 * NORMAL), RARE], axis=1)
    for features in (initial_features(layout), fit(NORMAL / 9, NORMAL / 9)):
        whole = input_sums(rows, features)
        parts = input_sums(rows[:300], features) + input_sums(rows[300:], features)
        np.testing.assert_allclose(parts, whole, atol=1e-6)
        pooled = refitted(layout, features, parts / 17)
        assert (*pooled.shift, *1 / pooled.scale) == pytest.approx((7, 0, 3, 1), rel=0.1)
    assert refitted(layout, features, input_sums(rows[:0], features)) is None


@pytest.mark.parametrize(
    ("factor", "offset", "changes"),
    [(2, 1, False), (0.2, 0, False), (0, 0, False), (10, 0, True), (0.01, 0, True), (1, 50, True)],
)
def test_only_a_column_that_is_far_off_changes(factor, offset, changes):
    old = fit(NORMAL, NORMAL)
    new = fit(factor * NORMAL + offset, 2 * NORMAL, features=old)
    assert (new is not old, new.scale[1]) == (changes, old.scale[1])
    if changes:
        assert (new.shift[0], 1 / new.scale[0]) == pytest.approx((offset, factor), rel=0.1, abs=1e-6)


@pytest.mark.parametrize("hidden", [[], [8, 8]])
@pytest.mark.parametrize("names", [3, 900])
def test_a_new_scaling_leaves_the_outputs_as_they_were(hidden, names):
    layout, rng = Layout.of(Tuple([Discrete(names, start=2), reals(3)])), np.random.default_rng(0)
    rows = np.column_stack([rng.integers(2, 5, ROWS), rng.normal(size=(ROWS, 3))])
    old = fitted(layout, initial_features(layout), rows * [1, 1, 100, 0])
    rows = rows * [1, 2, 1, 3] + [0, 9, 0, 4]
    new = replace(fitted(layout, old, rows), output_unit=7.0)
    assert (new.scale != old.scale).tolist() == [False, True, True, True]
    model = Model(NetworkSettings(name="any", hidden=hidden), layout, old, 2, 0, dueling=True)
    clone, before = model.network.clone(), model.network.predict(model.inputs(rows)).copy()
    model.rescale(new, clone)
    for network in (model.network, clone):
        np.testing.assert_allclose(7 * network.predict(model.inputs(rows)), before, atol=1e-4)


def test_only_weights_that_would_become_huge_are_clipped():
    old, new = fit(NORMAL, NORMAL), fit(1000 * NORMAL, NORMAL)
    model = Model(NetworkSettings(name="any", hidden=[]), Layout.of(reals(2)), old, 1, 0)
    parameters = np.array([0.5, 3, 7], np.float32)
    assert model.rescaled(parameters, old, new) == pytest.approx([500, 3, 7], rel=1e-3)
    assert model.rescaled(model.clipped(parameters, old, new), old, new) == pytest.approx(
        [0.05, 3, 7], rel=1e-3
    )


def test_a_module_takes_only_the_columns_that_wake_and_keeps_their_centres():
    old = fit(NORMAL, np.full(ROWS, 5.0))
    assert only_woken(old, fit(99 * NORMAL, np.full(ROWS, 5.0), features=old)) is None
    woken = only_woken(old, fit(99 * NORMAL, 9 + 3 * NORMAL, features=old))
    assert (*woken.shift, *1 / woken.scale) == pytest.approx((0, 5, 1, 5), rel=0.1)


def test_a_policy_and_the_encoder_list_the_same_inputs():
    layout, rng = Layout.of(Tuple([reals(2), MultiDiscrete([4, 9], start=[-1, 3])])), np.random.default_rng(0)
    rows = np.column_stack([1e9 + NORMAL, RARE, rng.integers([-1, 3], [3, 12], (ROWS, 2))])
    features = fitted(layout, initial_features(layout), rows)
    listed = Encoder(features, listed=True)(rows, np.empty((ROWS, 8), np.float32))
    np.testing.assert_array_equal(listed, [np.column_stack(features.sparse(row)).ravel() for row in rows])
    assert listed[:, 1] == pytest.approx(NORMAL, rel=0.1, abs=1e-3)


class Quadrant(gym.Env):
    """Two numbers are drawn from -1, -1/3, 1/3 and 1, and action 1 pays where they have the same sign.

    `show` makes them an observation and `pay` makes 0 or 1 a reward. Both are told the count of steps.
    """

    action_space = Discrete(2)

    def __init__(self, space, show, pay=lambda right, step: right):
        self.observation_space, self.show, self.pay, self.steps = space, show, pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def step(self, action):
        self.steps += 1
        reward = self.pay(float(action == (self.point.prod() > 0)), self.steps)
        return self._draw(), reward, self.steps % 20 == 0, False, {}

    def _draw(self):
        self.point = self.np_random.integers(4, size=2) / 1.5 - 1
        return np.asarray(self.show(self.point, self.steps), self.observation_space.dtype)


def trained(env, steps=2500, **settings):
    small = {"hidden": [32, 32], "batch_size": 32, "gamma": 0.5, "learning_starts": 200, "lr": 5e-3}
    agent = DQNAgent(DQNSettings(**small | settings, steps=steps), env, 0)
    agent.collect(steps)
    return agent


def share_right(agent):
    """Of the saved policy's answers."""
    env, layout, policy = agent.runner.env, agent.model.layout, agent.model.saved(None)
    answers = (policy(layout, layout.flatten(env.reset(seed=seed)[0])).argmax() for seed in range(100))
    return np.mean([answer == (env.point.prod() > 0) for answer in answers])


@pytest.mark.parametrize("seed", range(8))
def test_no_affine_change_and_no_true_bounds_harm_learning(seed):
    rng = np.random.default_rng(seed)
    factor = rng.choice([-1, 1], 2) * 10 ** rng.uniform(-15, 15, 2)
    offset = factor * rng.choice([-1, 0, 1], 2) * 10 ** rng.uniform(0, 9, 2)
    slack = np.abs(factor) * rng.choice([1, 1e3, 1e12, np.inf], (2, 2))
    space = reals(2, offset - slack[0], offset + slack[1])
    assert share_right(trained(Quadrant(space, lambda point, _: factor * point + offset))) == 1


def test_unscaled_inputs_of_that_kind_are_not_learnt():
    env = Quadrant(reals(2), lambda point, _: 300 + point / 100)
    assert share_right(trained(env, scale_inputs=False)) < 0.75


def codes(point, step):
    grid = np.full((5, 5, 2), 2)
    grid[1, :2, 0] += point > 0
    return grid


def planes(point, step):
    return np.arange(30) == np.rint(1.5 * point + 1.5)[:, None] * 7


def picture(point, step):
    """Two patches, on a background that flickers by one level."""
    image = 120 + np.random.default_rng(step).integers(2, size=(12, 12))
    image[:2, :2], image[-2:, -2:] = 128 + 100 * point
    return image


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (Box(0, 255, (5, 5, 2), np.uint8), codes),
        (Box(0, 1, (2, 30), np.uint8), planes),
        (Box(0, 255, (12, 12), np.uint8), picture),
        (Box(0, 2**62, (2,), np.int64), lambda point, _: np.rint(10**12 + 3 * point)),
        (Box(0, 1e4, (2,)), lambda point, _: point / 2 + 0.5),
        (Box(-np.inf, np.inf, (2,)), lambda point, _: 300 + 10 * point),
        (reals(2), lambda point, step: point * [1, 1e4 * (step > 500)]),
        (reals(2), lambda point, step: point * (1e4 if step > 500 else 1)),
        (reals(2), lambda point, step: point + (1e30 if step == 9 else 0)),
        (reals(2), lambda point, step: point + (1e9 if step == 300 else 0)),
    ],
    ids=[
        "codes",
        "planes",
        "picture",
        "integers",
        "loose",
        "unbounded",
        "wakes",
        "grows",
        "early-glitch",
        "late-glitch",
    ],
)
def test_each_kind_of_input_is_learnt(space, show):
    assert share_right(trained(Quadrant(space, show), 5000)) == 1


def test_inputs_are_learnt_with_no_steps_before_the_first_update():
    assert share_right(trained(Quadrant(reals(2), lambda point, _: 300 + point), learning_starts=0)) == 1


def linear(input_shape, outputs):
    import torch

    return torch.nn.Linear(*input_shape, outputs)


def test_a_module_gets_to_see_a_column_that_was_constant_at_first():
    env = Quadrant(reals(2), lambda point, step: 50 + point * [1, 1e4 * (step > 300)])
    features = trained(env, 600, hidden=None, module=f"{__name__}:linear", train_every=50).model.features
    assert features.shift[1] == 50
    assert 0.5 < 1e4 * features.scale[1] < 5


@pytest.mark.parametrize("settings", [{}, {"loss": "mse"}, {"prioritized": True}])
@pytest.mark.parametrize(("when", "outlier"), [(5, 1e30), (300, -1e9)])
def test_one_huge_reward_does_not_stall_learning(when, outlier, settings):
    env = Quadrant(reals(2), lambda point, _: point, lambda right, step: outlier if step == when else right)
    agent = trained(env, buffer_size=1000, **settings)
    assert agent.model.features.output_unit < 1
    assert share_right(agent) == 1


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_lasting_change_of_the_rewards_size_is_followed(factor):
    def pay(right, step):
        return factor * right if step > 400 else 1 - right

    agent = trained(Quadrant(reals(2), lambda point, _: point, pay), buffer_size=500)
    assert 0.1 < agent.model.features.output_unit / factor < 1
    assert share_right(agent) == 1


def test_a_rare_reward_is_one_unit_and_is_not_lost_on_hubers_loss():
    """One step in 50 pays 5, whatever is done, so each is worth 0.1 at gamma 0."""
    env = Quadrant(reals(1), lambda *_: [0], lambda _, step: 5.0 * (step % 50 == 0))
    model = trained(env, gamma=0, n_step=1).model
    assert model.features.output_unit == 5
    assert model.saved(None)(model.layout, np.zeros(1)).mean() == pytest.approx(0.1, rel=0.3)


def test_a_state_with_scaling_by_bounds_and_no_record_of_checks_goes_on():
    def env():
        return Quadrant(reals(2, -1e4, 1e4), lambda point, _: point)

    state, agent = trained(env(), 300).get_state(), trained(env(), 1)
    del state["learner"]["checked"]
    state["features"] |= {"shift": np.zeros(2, np.float32), "scale": np.full(2, 1e-4, np.float32)}
    agent = DQNAgent(agent.settings.model_copy(update={"lr_steps": 3000}), env(), 0)
    agent.set_state(state)
    agent.collect(3000)
    assert 1 / agent.model.features.scale == pytest.approx(np.sqrt(5 / 9), rel=0.1)
    assert share_right(agent) > 0.75


def test_adopted_weights_keep_their_scaling_unless_they_have_none():
    def scale_and_unit(source):
        agent = DQNAgent(source.settings, Quadrant(reals(2), lambda point, _: 2 * point), 0)
        agent.adopt(source.model.features)
        agent.collect(200)
        return agent.model.features.scale[0], agent.model.features.output_unit

    taught, blank = (trained(Quadrant(reals(2), lambda point, _: point), steps) for steps in (200, 1))
    scale, unit = taught.model.features.scale[0], taught.model.features.output_unit
    assert scale_and_unit(taught) == (scale, unit)
    assert scale_and_unit(blank) == pytest.approx((scale / 2, unit))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_compiled_sums_are_those_of_their_definition(dtype):
    rows = np.random.default_rng(0).choice([0, 3, 4, 5, 9, 200], (50, 3)).astype(dtype)
    features = Features(np.zeros(3, np.int64), np.array([4.0, 3.9, 4.0]), np.float32([0.5, 2, 0]))
    unit = np.array([0.5, 2, 1])
    values = (rows - features.shift) * unit
    distance = np.abs(values) * [1, 1, 0]
    bands = [(distance <= border, values) for border in (np.inf, 8, 0.25)]
    bands += [(values < 0, rows * unit), (values >= 0, rows * unit)]
    powers = [(members * base**power).sum(axis=0) for members, base in bands for power in range(5)]
    assert input_sums(rows, features) == pytest.approx(np.array([(rows == 0).sum(axis=0), *powers]))
