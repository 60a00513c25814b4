"""fedrl/Banana-v0. The oracles work by other means than the kernels: marching, and linear programming."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog

from fedrl_envs.banana import BananaEnv
from fedrl_envs.banana_physics import AWAY, BACK, COS, FORWARD, HEADING, LEFT, RIGHT, SIN, X, Y

DEGREES = np.array([20, 90, 160, 45, 135, 70, 110])
HALF_BANANA = np.array([2.90, 1.09]) / 2
YELLOW, BLUE = 29, 30


def empty_arena(x=0.0, y=0.0, heading=0.0, **arguments):
    env = BananaEnv(**arguments)
    env.reset(seed=0)
    env.agent[[X, Y, HEADING]] = x, y, heading
    env.bananas[:, [X, Y]] = 1000
    return env


def place(env, banana, x, y, angle=0.0):
    env.bananas[banana, [X, Y, COS, SIN, AWAY]] = x, y, np.cos(angle), np.sin(angle), 0


def marched_rays(env):
    """(7, 5): each circle moves on by its clearance until it has none. Points are complex numbers."""
    in_play = np.flatnonzero(env.bananas[:, AWAY] == 0)
    x, y, cos, sin = env.bananas[in_play][:, [X, Y, COS, SIN]].T
    kinds = np.append(np.where(in_play < 30, 0, 2), 1)
    rays = np.zeros((7, 5))
    for ray, direction in zip(
        rays, np.exp(1j * (env.agent[HEADING] + np.radians(DEGREES - 90))), strict=True
    ):
        gone = 0.0
        while gone <= 50:
            centre = complex(*env.agent[[X, Y]]) + gone * direction
            local = (centre - (x + 1j * y)) / (cos + 1j * sin)
            outside = np.maximum(np.abs([local.real, local.imag]).T - HALF_BANANA, 0)
            gaps = np.append(np.hypot(*outside.T), 49.5 - max(abs(centre.real), abs(centre.imag))) - 0.5
            if gaps.min() < 1e-8:
                ray[[kinds[gaps.argmin()], 4]] = 1, gone / 50
                break
            gone += gaps.min()
        ray[3] = gone > 50
    return rays


def boxes_overlap(*boxes):
    """Whether some point lies within all the sides of `boxes`, each a centre, an angle and half sizes."""
    normals, bounds = [], []
    for centre, angle, halves in boxes:
        sides = angle + np.arange(4) * np.pi / 2
        outward = np.column_stack([np.cos(sides), np.sin(sides)])
        normals.append(outward)
        bounds.append(outward @ centre + np.tile(halves, 2))
    return linprog([0, 0], np.vstack(normals), np.concatenate(bounds), bounds=(None, None)).success


def test_rays_match_a_marching_oracle():
    env, seen = BananaEnv(), np.zeros(4)
    for seed in range(60):
        observation, _ = env.reset(seed=seed)
        if seed % 2:
            env.bananas[::3, AWAY] = 20
            observation, *_ = env.step(seed // 2 % 4)
        expected = marched_rays(env)
        np.testing.assert_allclose(observation[:35].reshape(7, 5), expected, atol=1e-6)
        seen += expected[:, :4].sum(axis=0)
    assert seen.min() > 20


def test_rays_worked_by_hand():
    env = empty_arena(x=-11)
    place(env, YELLOW, -1, 0)
    place(env, BLUE, 10, 0)
    env.agent[HEADING] = np.radians(-30)
    rays = env.step(LEFT)[0][:35].reshape(7, 5)
    np.testing.assert_allclose(rays[1], [1, 0, 0, 0, (10 - 1.45 - 0.5) / 50], atol=1e-6)
    assert rays[0].tolist() == [0, 0, 0, 1, 0]  # the wall is 49 / sin(70) = 52.1 away


def test_contact_matches_a_linear_program():
    rng, env, outcomes = np.random.default_rng(0), empty_arena(), []
    for _ in range(300):
        heading, angle = rng.uniform(-np.pi, np.pi, 2)
        centre = rng.uniform(-1.9, 1.9, 2)
        env.agent[HEADING] = heading - np.radians(30)
        place(env, YELLOW, *centre, angle)
        env.bananas[YELLOW, AWAY] = 4  # in play for the step's last tick alone
        outcomes.append(env.step(LEFT)[1] == 1)
        assert outcomes[-1] == boxes_overlap((np.zeros(2), heading, [0.5, 0.5]), (centre, angle, HALF_BANANA))
    assert 0.3 < np.mean(outcomes) < 0.7


def test_taken_bananas_pay_move_and_stay_out_of_play():
    env, untouched = empty_arena(yellow_reward=10, blue_reward=-3), empty_arena()
    for banana in (0, YELLOW, BLUE):
        place(env, banana, 0, 0, 1.0)
    observation, reward, *_ = env.step(FORWARD)
    assert reward == 17
    np.testing.assert_array_equal(observation, untouched.step(FORWARD)[0])
    moved = env.bananas[[0, YELLOW, BLUE]]
    assert len(np.unique(moved[:, [X, Y]])) == 6
    assert np.abs(moved[:, [X, Y]]).max() <= 45
    assert (moved[:, COS] == np.cos(1.0)).all()

    # Taken in tick 1 and away for 32, it can be taken again in tick 34, which is in step 7.
    rewards = []
    for _ in range(6):
        env.bananas[:, [X, Y]] = 1000
        env.bananas[YELLOW, [X, Y]] = env.agent[[X, Y]]
        rewards.append(env.step(LEFT)[1])
    assert rewards == [0] * 5 + [10]
    assert env.bananas[YELLOW, AWAY] == 31


@pytest.mark.parametrize(("action", "sign"), [(FORWARD, 1), (BACK, -1)])
def test_the_top_speed_is_the_fixed_point_of_a_tick(action, sign):
    env = empty_arena(heading=0.7)
    velocities = [env.step(action)[0][35:] for _ in range(25)]
    top = (0.99 * 2 - 0.2) / (1 - 0.99 * 0.85)
    assert top == pytest.approx(11.2, abs=0.05)
    np.testing.assert_allclose(velocities[-1], [0, sign * top], atol=1e-5)


@pytest.mark.parametrize(("action", "sign"), [(LEFT, 1), (RIGHT, -1)])
def test_a_turn_keeps_the_course_until_friction_stops_it(action, sign):
    env = empty_arena()
    env.step(FORWARD)
    rightward, forward = env.step(action)[0][35:]
    assert np.degrees([env.agent[HEADING], np.arctan2(rightward, forward)]) == pytest.approx([sign * 30] * 2)
    assert not [env.step(action) for _ in range(6)][-1][0][35:].any()


def test_the_agent_slides_along_a_wall_into_the_corner():
    env = empty_arena(x=45, y=30, heading=np.pi / 4)
    limit = 49.5 - np.sqrt(0.5)
    steps = [env.step(FORWARD) for _ in range(10)]
    assert env.agent[X] == pytest.approx(limit)
    assert 35 < env.agent[Y] < 45
    steps += [env.step(FORWARD) for _ in range(30)]
    assert env.agent[[X, Y]] == pytest.approx([limit, limit])
    assert not steps[-1][0][35:].any()
    assert all(step[1] == 0 and step[0] in env.observation_space for step in steps)


def collector(observation, last_action):
    """Head for the nearest yellow in sight, and turn away from what is close and bad."""
    yellow, wall, blue, _, distance = observation[:35].reshape(7, 5).T
    turn = RIGHT if last_action == RIGHT else LEFT
    if (wall[1] or blue[1]) and distance[1] < 0.08:
        return turn
    if not yellow.any():
        return FORWARD
    bearing = DEGREES[np.where(yellow, distance, np.inf).argmin()]
    wanted = FORWARD if bearing == 90 else LEFT if bearing > 90 else RIGHT
    return FORWARD if {wanted, last_action} == {LEFT, RIGHT} else wanted


def mean_score(policy):
    env, total = gym.make("fedrl/Banana-v0"), 0
    for seed in range(20):
        observation, action = env.reset(seed=seed)[0], FORWARD
        for _ in range(300):
            action = policy(observation, action)
            observation, reward, *_ = env.step(action)
            total += reward
    return total / 20


def test_a_scripted_collector_scores_and_a_random_one_does_not():
    rng = np.random.default_rng(0)
    assert mean_score(collector) > 10
    assert abs(mean_score(lambda *_: rng.integers(4))) < 1


def test_nearness_weighs_the_hits_and_changes_nothing_else():
    plain, near = BananaEnv(), BananaEnv(nearness=True)
    pairs = [(plain.reset(seed=0)[0], near.reset(seed=0)[0])]
    pairs += [(plain.step(action)[0], near.step(action)[0]) for action in [FORWARD, FORWARD, LEFT] * 20]
    for expected, observation in pairs:
        rays = expected[:-2].reshape(7, 5)
        rays[:, :3] *= 1 - rays[:, 4:]
        assert observation == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="nearness must be true or false"):
        BananaEnv(nearness="no")
