import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs import model_of


def model(**arguments):
    return model_of(gym.make("fedrl/GridWorld-v0", **arguments))


def test_walls_slip_and_rewards_on_a_small_map():
    grid = model(map=["S0", "a#"], slip=0.2, hazard_reward=-3)
    from_start = [[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.9, 0, 0.1]]
    np.testing.assert_allclose(grid.rows.toarray()[grid.row_of[0]], from_start)
    np.testing.assert_allclose(grid.rewards[0], [0.1, 0.5, -2.3, -0.3])
    np.testing.assert_array_equal(grid.initial, [1, 0, 0])


@pytest.mark.parametrize(
    ("task", "pays"),
    [(0, [1, 0, -1, 0, 1, -1, 0.5]), (1, [0, 1, 0, -1, 1, -1, 0.5]), (1001, [0, 1, 0, -1, 1, -1, 0.5])],
)
def test_task_picks_goals_and_hazards(task, pays):
    pushing_up = model(map="01abGX+", slip=0, task=task).rewards[:, 0]
    np.testing.assert_array_equal(pushing_up, pays)


def test_no_agent_alone_finds_the_best_policy_for_the_default_federation():
    tasks = [model(task=task) for task in range(8)]
    grid = tasks[0]
    assert all(task.rows is grid.rows for task in tasks)
    mean = np.mean([task.rewards for task in tasks], axis=0)
    transitions, states = grid.rows.toarray()[grid.row_of], np.arange(grid.states)

    def best_policy(rewards):
        q = rewards
        for _ in range(200):
            q = rewards + 0.9 * transitions @ q.max(axis=1)
        return q.argmax(axis=1)

    def mean_value(policy):
        system = np.eye(grid.states) - 0.9 * transitions[states, policy]
        return grid.initial @ np.linalg.solve(system, mean[states, policy])

    selfish = [best_policy(task.rewards) for task in tasks]
    assert len({policy.tobytes() for policy in selfish}) == 8
    assert max(map(mean_value, selfish)) < 0.5 * mean_value(best_policy(mean))
    assert set(best_policy(mean)) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"map": "G.. .."}, "row 2 has 2 cells, but row 1 has 3"),
        ({"map": "G?"}, r"row 1 has '\?'"),
        ({"map": "S.#"}, "no goal"),
        ({"map": "1.2"}, "no goal for task 0"),
        ({"map": "0.b"}, "no goal for task 1"),
        ({"map": ""}, "map must be text"),
        ({"map": [1, 2]}, "map must be text"),
        ({"slip": 2}, "slip must be a finite number from 0 to 1"),
        ({"task": -1}, "task must be an integer of at least 0"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        model(**arguments)
