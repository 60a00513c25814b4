from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.mdps import random_model

from fedrl.tabular._kernels import backups, vectors
from fedrl.tabular._sparse import Sparse


@pytest.mark.parametrize("shift", [-9.0, 0.0, 9.0])
@pytest.mark.parametrize("size", [1, 7, 300])
def test_sums_and_extremes_are_numpys(size, shift):
    rng = np.random.default_rng(size)
    left, right = rng.normal(shift, size=size), rng.normal(size=size)
    counted = rng.random(size) < 0.7
    counted[-1] = True
    left[~counted] = 1e9

    difference, extremes = vectors.difference(left, right, counted)
    assert_array_equal(difference, left - right)
    assert extremes == (difference[counted].min(), difference[counted].max())

    total = left + right
    centred, middle = vectors.centred_sum(left, right, counted)
    assert middle == (total[counted].min() + total[counted].max()) / 2
    assert_array_equal(centred, np.where(counted, total - middle, 0.0))


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, -np.inf])
def test_an_entry_that_is_not_finite_spoils_the_extremes_only_if_it_counts(odd):
    vector = np.arange(-50.0, 50.0)
    vector[20] = odd
    assert np.isnan(vectors.extremes(vector, np.ones(100, bool))).all()
    assert vectors.extremes(vector, np.isfinite(vector)) == (-50, 49)
    assert vectors.extremes(vector, np.zeros(100, bool)) == (0, 0)


@pytest.mark.parametrize("ragged", [False, True])
def test_leaks_are_those_of_rational_arithmetic(ragged):
    mdp, gamma = random_model(0, 30, branching=12, ragged=ragged), 1 - 2.0**-50
    live = mdp.mask.any(axis=1)
    leaks, longest = backups.leaks(*Sparse.of(mdp.rows), live, gamma)
    exact = [float(1 - Fraction(gamma) * sum(map(Fraction, row[live]))) for row in mdp.rows.toarray()]
    np.testing.assert_allclose(leaks, exact, rtol=1e-15)
    assert longest == np.count_nonzero(mdp.rows.toarray(), axis=1).max()
