import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fedrl.tabular.policies import deterministic, softmax, uniform

MASK = np.array([[True, True, False], [False, False, False], [False, True, True]])


def test_softmax_ignores_invalid_actions():
    logits = np.array([[0.0, np.log(3), 99.0], [1.0, 2.0, 3.0], [np.nan, 5.0, 5.0]])
    assert_allclose(softmax(logits, MASK), [[0.25, 0.75, 0], [0, 0, 0], [0, 0.5, 0.5]])


def test_softmax_survives_huge_logits():
    logits = np.array([[1000.0, -1000.0, 0.0], [1000.0, 0.0, 0.0], [1000.0, -1000.0, -1000.0]])
    assert_array_equal(softmax(logits, MASK), [[1, 0, 0], [0, 0, 0], [0, 0.5, 0.5]])


def test_softmax_takes_any_layout_and_precision():
    logits = np.arange(9.0).reshape(3, 3)
    assert_array_equal(softmax(np.asfortranarray(logits, np.float32), MASK), softmax(logits, MASK))


def test_softmax_refuses_another_shape():
    with pytest.raises(ValueError, match="shape"):
        softmax(np.zeros((2, 3)), MASK)


def test_uniform():
    assert_array_equal(uniform(MASK), [[0.5, 0.5, 0], [0, 0, 0], [0, 0.5, 0.5]])


def test_deterministic():
    assert_array_equal(deterministic(np.array([1, 0, 2]), MASK), [[0, 1, 0], [0, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("action", [0, 3, -1])
def test_deterministic_refuses_an_invalid_action(action):
    with pytest.raises(ValueError, match=f"Action {action} is not valid in state 2"):
        deterministic(np.array([1, 0, action]), MASK)
