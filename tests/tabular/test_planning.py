from dataclasses import replace
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from support.mdps import (
    brute_force,
    cycle,
    dense_system,
    dense_values,
    frozen,
    grid,
    model,
    random_model,
    scaled,
)

from fedrl.tabular.chain import Chain
from fedrl.tabular.evaluation import action_values, state_values
from fedrl.tabular.planning import (
    PolicyIteration,
    ToleranceError,
    ValueIteration,
    optimal_values,
    policy_iteration,
    value_iteration,
)
from fedrl.tabular.policies import deterministic, softmax
from fedrl_envs.models import model_of

solvers = pytest.mark.parametrize("solve", [value_iteration, policy_iteration])
planners = pytest.mark.parametrize("kind", [ValueIteration, PolicyIteration])


def small_case(seed):
    rng = np.random.default_rng(seed)
    states, actions, branching = rng.integers(1, [6, 4, 4])
    mdp = random_model(seed, states, actions, branching, rows=rng.choice([0, 3]), ragged=seed % 2)
    if seed % 3 == 0:
        mdp = replace(mdp, rewards=mdp.rewards.round())
    scale = rng.choice([1e-9, 1.0, 1e9])
    return scaled(mdp, scale), rng.choice([0.0, 0.5, 0.99, 0.9999]), scale


def assert_bounds_hold(mdp, gamma, solution, optimum):
    assert np.abs(solution.values - optimum).max() <= solution.error_bound
    achieved = dense_values(mdp, deterministic(solution.actions, mdp.mask), gamma)
    assert (optimum - achieved).max() <= solution.loss_bound


@pytest.mark.parametrize("seed", range(60))
def test_every_step_is_within_its_bounds_of_brute_force(seed):
    mdp, gamma, scale = small_case(seed)
    optimum, tolerance = brute_force(mdp, gamma), 1e-10 * scale / (1 - gamma)
    for planner in (ValueIteration(mdp, gamma, tolerance), PolicyIteration(mdp, gamma, tolerance)):
        while not planner.done:
            assert_bounds_hold(mdp, gamma, planner.solution, optimum)
            planner.step()
        assert_bounds_hold(mdp, gamma, planner.solution, optimum)
        assert max(planner.solution.error_bound, planner.solution.loss_bound) <= tolerance
    error = np.abs(optimal_values(mdp, gamma) - optimum).max()
    assert error <= 2e-15 * max(np.abs(optimum).max(), scale) / (1 - gamma)


@solvers
@pytest.mark.parametrize(
    "mdp",
    [
        random_model(0, 300),
        random_model(1, 300, branching=1),
        random_model(2, 300, ragged=True),
        random_model(3, 300, branching=50, rows=9),
        grid(14, 14, 0.2),
    ],
    ids=["fast mixing", "deterministic", "ragged", "few rows", "grid"],
)
@pytest.mark.parametrize("gamma", [0.9, 0.9999])
def test_larger_models_meet_the_bellman_equation(solve, mdp, gamma):
    optimum = optimal_values(mdp, gamma)
    best = np.where(mdp.mask.any(axis=1), action_values(mdp, optimum, gamma).max(axis=1), 0.0)
    assert_allclose(best, optimum, rtol=0, atol=1e-14 * np.abs(optimum).max())
    solution = solve(mdp, gamma, 1e-6)
    assert_bounds_hold(mdp, gamma, solution, optimum)
    assert solution.loss_bound <= 1e-6


@solvers
def test_frozen_lake(solve):
    mdp = model_of(gym.make("FrozenLake-v1"))
    assert mdp.initial @ solve(mdp, 0.99, 1e-10).values == pytest.approx(0.542025932, abs=1e-9)


@solvers
@pytest.mark.parametrize("gamma", [0.3, 0.9999])
def test_the_tightest_bound_holds_in_rational_arithmetic(solve, gamma):
    # The three stored probabilities fall short of 1 by 6e-17, which at gamma 0.9999 moves the value by 6e-9.
    mdp = model([[1 / 3] * 3], [[1.0]] * 3, row_of=[0, 0, 0])
    with pytest.raises(ToleranceError) as caught:
        solve(mdp, gamma, 0.0)
    solution = caught.value.solution
    exact = 1 / (1 - Fraction(gamma) * 3 * Fraction(1 / 3))
    assert abs(Fraction(solution.values[0]) - exact) <= solution.error_bound < 1e-10


@solvers
def test_a_periodic_model_is_solved_at_gamma_near_one(solve):
    gamma = 0.9999
    solution = solve(cycle(2), gamma, 1e-9)
    assert_allclose(solution.values, np.array([1, gamma]) / ((1 - gamma) * (1 + gamma)), rtol=0, atol=1e-9)


@solvers
@pytest.mark.parametrize("seed", range(20))
def test_an_unreachable_tolerance_is_refused_with_one_that_can_be_reached(solve, seed):
    mdp, gamma = random_model(seed, 6 + 10 * seed, branching=1 + seed % 3, ragged=seed % 2), 0.9999
    with pytest.raises(ToleranceError, match=r"1e-20 cannot be proved .* Ask for \de-\d+ or more") as caught:
        solve(mdp, gamma, 1e-20)
    assert solve(mdp, gamma, caught.value.reachable).loss_bound <= caught.value.reachable < 1e-5


def test_a_huge_penalty_on_an_unused_action_costs_no_accuracy():
    mdp = model([[1.0]], [[1.0, -1e30]], row_of=[0, 0])
    assert policy_iteration(mdp, 0.5, 1e-12).values == pytest.approx([2.0], abs=1e-12)


@solvers
@pytest.mark.parametrize("branching", [1, 4])
def test_actions_tied_up_to_rounding_do_not_cycle(solve, branching):
    mdp, gamma = random_model(0, 200, branching=branching), 0.99
    values = np.random.default_rng(1).normal(size=mdp.states)
    tied = replace(mdp, rewards=values[:, None] - gamma * (mdp.rows @ values)[mdp.row_of])
    with pytest.raises(ToleranceError) as caught:
        solve(tied, gamma, 0.0)
    assert caught.value.solution.iterations < 40
    assert_allclose(caught.value.solution.values, values, rtol=0, atol=1e-11)


@solvers
def test_exact_ties_go_to_the_first_valid_action(solve):
    mdp = model([[1.0]], [[0.0, 1.0, 1.0]], row_of=[0, 0, 0], mask=[[False, True, True]])
    assert_array_equal(solve(mdp, 0.9, 1e-9).actions, [1])


def test_a_reward_crosses_a_long_corridor_in_few_iterations():
    states, gamma = 2000, 0.9999
    solution = policy_iteration(grid(1, states, 0.0), gamma, 1e-6)
    assert_allclose(solution.values, gamma ** np.arange(states)[::-1] / (1 - gamma), rtol=0, atol=1e-6)
    assert solution.iterations < 20


@solvers
@pytest.mark.parametrize("slip", [0.2, 0.6])
def test_a_reward_crosses_a_slippery_corridor_in_few_iterations(solve, slip):
    solution = solve(grid(1, 20_000, slip), 0.9999, 1e-6)
    assert (solution.actions == 1).all()
    assert solution.iterations < 40


def test_loose_evaluations_do_not_overshoot_where_mixing_is_slow():
    assert policy_iteration(grid(1, 20_000, 0.3), 0.999, 1e-6).iterations <= 5


@pytest.mark.parametrize("gamma", [0.0, 0.9, 0.9999])
@pytest.mark.parametrize("ragged", [False, True])
def test_an_estimate_is_near_its_goal_where_the_chain_mixes_fast(gamma, ragged):
    mdp = random_model(0, 400, actions=1, branching=5, ragged=ragged)
    rewards = mdp.rewards[:, 0].copy()
    values = Chain.of_actions(mdp, np.zeros(400, np.int32), gamma).estimate(rewards, 1e-8)
    assert_allclose(dense_system(mdp, 1.0 * mdp.mask, gamma) @ values, rewards, rtol=0, atol=3e-8)


def test_there_is_no_estimate_where_the_chain_mixes_slowly():
    chain = Chain.of_actions(grid(20, 20, 1.0), np.zeros(400, np.int32), 0.9999)
    assert chain.estimate(np.arange(400.0), 1e-8) is None


def test_the_soft_optimum_of_one_state_has_its_closed_form():
    mdp = model([[1.0]], [[1.0, 2.0, 0.0]], row_of=[0, 0, 0], mask=[[True, True, False]])
    assert_allclose(optimal_values(mdp, 0.75, 0.5), [4 * 0.5 * np.log(np.exp(2) + np.exp(4))], rtol=1e-14)


@pytest.mark.parametrize("entropy", [1e-3, 0.3, 50.0])
@pytest.mark.parametrize("mdp", [random_model(0, 8, ragged=True), random_model(1, 200), grid(12, 12, 0.1)])
def test_the_soft_optimum_meets_the_soft_bellman_equation(mdp, entropy):
    gamma, live = 0.99, mdp.mask.any(axis=1)
    optimum = optimal_values(mdp, gamma, entropy)
    soft_best = entropy * logsumexp(action_values(mdp, optimum, gamma)[live] / entropy, axis=1)
    assert_allclose(soft_best, optimum[live], rtol=0, atol=1e-14 * np.abs(optimum).max())
    assert not optimum[~live].any()

    solution = policy_iteration(mdp, gamma, 1e-3, entropy)
    assert np.abs(solution.values - optimum).max() <= solution.error_bound <= 1e-3
    policy = softmax(action_values(mdp, solution.values, gamma) / entropy, mdp.mask)
    assert (optimum - state_values(mdp, policy, gamma, entropy)).max() <= solution.loss_bound


@pytest.mark.parametrize("factor", [0.0, 1e-250, 1e250])
@pytest.mark.parametrize("entropy", [0.0, 0.1])
def test_the_optimum_scales_with_the_rewards(factor, entropy):
    mdp = random_model(0, 200)
    expected = factor * optimal_values(mdp, 0.999, entropy)
    assert_allclose(optimal_values(scaled(mdp, factor), 0.999, factor * entropy), expected, rtol=1e-13)


@planners
@pytest.mark.parametrize(
    "mdp", [random_model(0, 200, branching=1), random_model(0, 2000), frozen(grid(13, 13, 0.2))]
)
def test_resuming_after_every_step_gives_identical_bits(kind, mdp):
    whole, planner = kind(mdp, 0.999, 1e-7).solve(), kind(mdp, 0.999, 1e-7)
    while not planner.done:
        planner.step()
        state, planner = planner.get_state(), kind(mdp, 0.999, 1e-7)
        planner.set_state(state)
    assert whole.iterations > 3
    np.testing.assert_equal(vars(planner.solution), vars(whole))


def test_another_models_state_is_refused():
    with pytest.raises(ValueError, match="number of states"):
        ValueIteration(cycle(2), 0.9, 1e-6).set_state(ValueIteration(cycle(3), 0.9, 1e-6).get_state())


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((1.0, 1e-6), "gamma"), ((0.9, np.nan), "tolerance"), ((0.9, 1.0, -1.0), "entropy")],
)
def test_arguments_are_checked(arguments, name):
    with pytest.raises(ValueError, match=name):
        policy_iteration(cycle(2), *arguments)


def test_values_beyond_float64_are_refused():
    with pytest.raises(OverflowError, match="too large"):
        optimal_values(scaled(cycle(2), 1e308), 0.99)
