from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from support.mdps import (
    cycle,
    dense_system,
    dense_values,
    grid,
    model,
    random_model,
    rows_to,
    scaled,
    transitions,
)

from fedrl.tabular import _linear
from fedrl.tabular._sparse import Sparse
from fedrl.tabular.evaluation import (
    action_values,
    occupancy,
    policy_rewards,
    state_values,
    value_within_limit,
)
from fedrl.tabular.policies import deterministic, softmax, uniform

MODELS = {
    "tiny": random_model(0, 2),
    "small and ragged": random_model(1, 20, ragged=True),
    "fast mixing": random_model(2, 300),
    "ragged": random_model(3, 300, ragged=True),
    "few rows": random_model(4, 300, branching=40, rows=7, ragged=True),
    "many shared rows": random_model(5, 500, rows=160),
    "grid": grid(15, 15, 0.2),
    "corridor": grid(1, 400, 0.2),
    "cycle": cycle(300),
}


def with_restarts(mdp, chance):
    """Every row may also lead to state 0, which makes that a hub."""
    restart = rows_to(np.zeros((mdp.rows.shape[0], 1), int), chance, mdp.states)
    return replace(mdp, rows=(1 - chance) * mdp.rows + restart)


MODELS["corridor with a hub"] = with_restarts(MODELS["corridor"], 1e-5)


def random_policy(mdp):
    return softmax(np.random.default_rng(0).normal(size=mdp.mask.shape), mdp.mask)


@pytest.mark.parametrize("gamma", [0.0, 0.9, 0.9999])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_a_dense_solve(name, gamma):
    mdp, accuracy = MODELS[name], 4e-15 / (1 - gamma)
    for policy in (random_policy(mdp), deterministic(mdp.mask.argmax(axis=1), mdp.mask)):
        values = dense_values(mdp, policy, gamma)
        visits = np.linalg.solve(dense_system(mdp, policy, gamma).T, mdp.initial)
        assert np.abs(state_values(mdp, policy, gamma) - values).max() <= accuracy * np.abs(values).max()
        assert np.abs(occupancy(mdp, policy, gamma) - visits).sum() <= accuracy * visits.sum()


@pytest.mark.parametrize("factor", [0.0, 1e-200, 1e200])
@pytest.mark.parametrize("name", ["ragged", "grid"])
def test_values_scale_with_the_rewards(name, factor):
    mdp = MODELS[name]
    values = factor * state_values(mdp, uniform(mdp.mask), 0.99)
    actual = state_values(scaled(mdp, factor), uniform(mdp.mask), 0.99)
    assert_allclose(actual, values, rtol=0, atol=1e-12 * np.abs(values).max())


def test_a_long_cycle_has_its_closed_form():
    states, gamma = 20_000, 0.9999
    mdp, visits = cycle(states), gamma ** np.arange(states) / (1 - gamma**states)
    assert_allclose(occupancy(mdp, uniform(mdp.mask), gamma), visits, rtol=1e-10)
    assert_allclose(state_values(mdp, uniform(mdp.mask), gamma), np.roll(visits[::-1], 1), rtol=1e-10)


def test_entropy_adds_the_log_of_the_number_of_choices():
    mdp = model([[1.0]], [[1.0, 3.0, 0.0]], row_of=[0, 0, 0], mask=[[True, True, False]])
    assert_allclose(state_values(mdp, uniform(mdp.mask), 0.75, entropy=0.5), [4 * (2 + 0.5 * np.log(2))])
    assert_allclose(state_values(mdp, np.eye(1, 3), 0.75, entropy=0.5), [4.0])


def test_action_values_by_hand():
    mdp = model([[0.5, 0.25], [0, 1]], [[1, 2], [3, 9]], row_of=[1, 0, 0, 1], mask=[[1, 1], [1, 0]])
    assert_array_equal(action_values(mdp, np.array([8.0, 16.0]), 0.5), [[9, 6], [7, -np.inf]])


def layered_model(layers, width):
    rng, states = np.random.default_rng(0), layers * width
    successors = (np.arange(states)[:, None] // width + 1) % layers * width
    rows = rows_to(successors + rng.integers(width, size=(states, 4)), 0.25, states)
    return model(rows, rng.random((states, 1)))


@pytest.mark.parametrize(
    "mdp",
    [random_model(0, 5000), random_model(0, 5000, ragged=True), layered_model(5, 1000)],
    ids=["fast mixing", "ragged", "periodic"],
)
def test_models_whose_factors_would_fill_in_are_not_factorised(mdp, monkeypatch):
    monkeypatch.setattr(_linear, "_sparse_lu", lambda matrix: pytest.fail("factorised"))
    policy = random_policy(mdp)
    by_visits = occupancy(mdp, policy, 0.9999) @ policy_rewards(mdp, policy, 0.1)
    assert by_visits == pytest.approx(mdp.initial @ state_values(mdp, policy, 0.9999, 0.1), rel=1e-10)


def test_a_drift_with_slips_is_followed_and_not_factorised(monkeypatch):
    monkeypatch.setattr(_linear, "_sparse_lu", lambda matrix: pytest.fail("factorised"))
    mdp = grid(100, 100, 0.1)
    policy = deterministic(np.where(np.arange(mdp.states) % 100 < 99, 1, 3), mdp.mask)
    by_visits = occupancy(mdp, policy, 0.999) @ policy_rewards(mdp, policy)
    assert by_visits == pytest.approx(mdp.initial @ state_values(mdp, policy, 0.999), rel=1e-10)


def test_a_chain_with_no_cycle_is_ordered_after_even_its_least_likely_successors():
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(60)
    chain = np.tril(rng.random((60, 60)) ** 9 * (rng.random((60, 60)) < 0.1))[shuffled][:, shuffled]
    order = _linear._against_the_drift(Sparse.of(csr_array(chain)))
    assert sorted(order) == list(range(60))
    assert not np.triu(chain[order][:, order], 1).any()


def test_a_dense_row_that_all_states_share_is_not_copied():
    states = 50_000  # A copy for each state would be 2.5e9 entries.
    mdp = model(np.full((1, states), 1 / states), np.ones((states, 1)), row_of=np.zeros(states))
    assert_allclose(state_values(mdp, uniform(mdp.mask), 0.5), 2.0)


@pytest.mark.parametrize("name", ["tiny", "fast mixing"])
def test_a_policy_of_nans_has_values_of_nans(name):
    mdp = MODELS[name]
    policy = np.full(mdp.mask.shape, np.nan)
    assert np.isnan(state_values(mdp, policy, 0.9)).all()
    assert np.isnan(occupancy(mdp, policy, 0.9)).all()


@pytest.mark.parametrize("gamma", [1.0, -0.1, np.nan])
def test_gamma_is_checked(gamma):
    with pytest.raises(ValueError, match="gamma"):
        state_values(cycle(2), np.ones((2, 1)), gamma)


@pytest.mark.parametrize("limit", [1, 2, 7, 300, 10**9])
@pytest.mark.parametrize("shape", [{}, {"ragged": True}, {"rows": 6}, {"rows": 6, "ragged": True}])
def test_the_value_within_a_limit_is_the_sum_of_its_steps(shape, limit):
    mdp = replace(random_model(0, 60, **shape), time_limit=limit)
    policy = uniform(mdp.mask)
    discounted = 0.98 * np.einsum("sa,sat->st", policy, transitions(mdp))
    values = dense_values(mdp, policy, 0.98).astype(float)
    expected = mdp.initial @ (values - np.linalg.matrix_power(discounted, limit) @ values)
    assert value_within_limit(mdp, policy, 0.98) == pytest.approx(expected, rel=1e-7)


def test_a_chain_that_has_mixed_is_not_stepped_to_the_limit(monkeypatch):
    mdp, products, dot = replace(random_model(0, 60), time_limit=10**5), [], Sparse.dot
    monkeypatch.setattr(Sparse, "dot", lambda matrix, vector: products.append(1) or dot(matrix, vector))
    value_within_limit(mdp, uniform(mdp.mask), 0.9999)
    assert 0 < len(products) < 100
