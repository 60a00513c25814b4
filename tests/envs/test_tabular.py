import zipfile

import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs import build, model_of

P = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0.5, 0.5, 0], [1, 0, 0]], [[0, 0, 1], [0.25, 0, 0.75]]])
R = np.array([[1.0, 2], [3, -4], [5, 6]])


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def dense(model):
    return model.rows.toarray()[model.row_of]


@pytest.fixture
def load(tmp_path):
    def load(layout="sas", **changes):
        arrays = {"transitions": P, "rewards": R} | changes
        np.savez(tmp_path / "plant.npz", **{name: a for name, a in arrays.items() if a is not None})
        return gym.make("fedrl/Tabular-v0", path=tmp_path / "plant.npz", layout=layout)

    return load


def test_identical_rows_are_stored_once(load):
    model = model_of(load())
    assert model.rows.shape == (4, 3)
    assert (model.rows.indices.dtype, model.rows.indptr.dtype, model.row_of.dtype) == (np.int32,) * 3
    np.testing.assert_array_equal(dense(model), P)
    np.testing.assert_array_equal(model.rewards, R)
    np.testing.assert_allclose(model.initial, 1 / 3)


@pytest.mark.parametrize("clashing", [False, True])
def test_rows_that_differ_in_one_bit_stay_apart(load, monkeypatch, clashing):
    if clashing:
        monkeypatch.setattr(build, "_hashes", lambda rows: np.zeros(rows.shape[0], np.uint64))
    rng = np.random.default_rng(0)
    kinds = np.array([np.roll([0.5 + bit, 0.5 - bit, 0, 0], by) for bit in (0, 2.0**-53) for by in range(4)])
    transitions = kinds[rng.permutation(40).reshape(4, 10) % 8]
    model = model_of(load(transitions=transitions, rewards=np.zeros((4, 10))))
    np.testing.assert_array_equal(dense(model), transitions)
    assert model.rows.shape[0] == (36 if clashing else 8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_divided_out(load, dtype):
    model = model_of(load(transitions=changed(P, (1, 1), 0.333).astype(dtype), initial=[0.333] * 3))
    np.testing.assert_allclose(dense(model)[1, 1], 1 / 3, rtol=1e-14)
    np.testing.assert_allclose(model.initial, 1 / 3, rtol=1e-14)


@pytest.mark.parametrize("actions", [2, 3])
def test_layout_decides_even_when_both_fit(load, actions):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(3), size=(3, actions)), rng.random((3, actions, 3))
    plain = model_of(load(transitions=transitions, rewards=rewards))
    swapped = model_of(load("ass", transitions=transitions.swapaxes(0, 1), rewards=rewards.swapaxes(0, 1)))
    for model in (plain, swapped):
        np.testing.assert_allclose(dense(model), transitions)
        np.testing.assert_allclose(model.rewards, (transitions * rewards).sum(axis=2))
    pair_rewards = load("ass", transitions=transitions.swapaxes(0, 1), rewards=rewards[..., 0])
    np.testing.assert_array_equal(model_of(pair_rewards).rewards, rewards[..., 0])


def test_a_step_pays_for_the_transition_that_happened(load):
    rewards = np.where(P > 0, np.arange(18.0).reshape(P.shape), -np.inf)
    env = load(rewards=rewards, initial=[0, 1, 0])
    seen = set()
    for seed in range(20):
        env.reset(seed=seed)
        seen.add(env.step(0)[:2])
    assert seen == {(0, 6), (1, 7)}
    assert model_of(env).rewards[1, 0] == 6.5


@pytest.mark.parametrize(
    "arrays",
    [
        {"rewards": changed(R, (0, 1), -np.inf)},
        {"rewards": changed(R[..., None].repeat(3, axis=2), (0, 1), -np.inf)},
        {"mask": [[1, 0], [1, 1], [1, 1]], "rewards": changed(R, (0, 1), np.nan)},
    ],
)
def test_an_invalid_action_stays_put_and_pays_the_worst_reward(load, arrays):
    env = load(transitions=changed(P, (0, 1), np.nan), initial=[1, 0, 0], **arrays)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 0]
    assert env.step(1)[:4] == (0, -4, False, False)
    assert model_of(env).rewards[0, 1] == 0


def test_a_state_with_no_valid_action_is_terminal(load):
    env = load(mask=[[1, 1], [1, 1], [0, 0]], initial=[1, 0, 0])
    env.reset(seed=0)
    assert env.step(1)[:3] == (2, 2, True)
    assert env.step(1)[:3] == (2, 0, True)
    with pytest.raises(ValueError, match="action -1 is not in"):
        env.step(-1)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"transitions": changed(P, (2, 1), [0.5, 0.3, 0])}, "state 2, action 1: .* sum to 0.8, not 1"),
        ({"transitions": changed(P, (2, 1), [0.99, 0, 0])}, "state 2, action 1: .* sum to 0.99, not 1"),
        ({"transitions": changed(P, (2, 1), 0)}, "state 2, action 1: .* mask the action"),
        ({"transitions": changed(P, (1, 0), [1.5, -0.5, 0])}, "state 1, action 0, next state 1: .* -0.5"),
        ({"transitions": changed(P, (1, 0, 2), np.nan)}, "state 1, action 0, next state 2: .* nan"),
        ({"transitions": changed(P, (1, 0, 2), np.inf)}, "state 1, action 0: .* sum to inf"),
        ({"transitions": P.swapaxes(0, 1)}, "set layout: ass"),
        ({"layout": "ass"}, "set layout: sas"),
        ({"transitions": P[0]}, r"transitions has shape \(2, 3\)"),
        ({"transitions": np.zeros((0, 2, 0))}, r"transitions has shape \(0, 2, 0\)"),
        ({"transitions": P.astype(object)}, "transitions must be a dense array of numbers"),
        ({"transitions": P.astype(str)}, "transitions must hold real numbers"),
        ({"rewards": changed(R, (2, 0), np.nan)}, "state 2, action 0: the reward is nan"),
        ({"rewards": changed(R, (2, 0), np.inf)}, "state 2, action 0: the reward is inf"),
        ({"rewards": changed(P, (2, 0, 1), np.nan)}, "state 2, action 0, next state 1: the reward is nan"),
        ({"rewards": R.T}, r"rewards has shape \(2, 3\), but must have \(3, 2\)"),
        ({"rewards": None}, "'rewards' is missing"),
        ({"rewards": None, "reward": R}, "unknown array 'reward' .did you mean 'rewards'"),
        ({"start": [1, 0, 0]}, "unknown array 'start'"),
        ({"initial": [0.5, 0.3, 0]}, "initial sums to 0.8"),
        ({"initial": [2, -1, 0]}, "state 1: initial must be a probability"),
        ({"initial": 0}, r"initial has shape \(\)"),
        ({"mask": R}, "state 0, action 1: mask must be true or false"),
        ({"mask": [1, 1]}, r"mask has shape \(2,\)"),
        ({"mask": np.zeros((3, 2))}, "no state has a valid action"),
    ],
)
def test_a_wrong_array_is_refused_with_the_file_and_the_cause(load, arrays, cause):
    with pytest.raises(ValueError, match=rf"plant\.npz: .*{cause}"):
        load(**arrays)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not an .npz"),
        (lambda data: b"state,action\n", "not an .npz"),
        (lambda data: data[:200], "not an .npz"),
        (lambda data: data.replace(R.tobytes(), (-R).tobytes()), "the file is damaged"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, cause):
    path = tmp_path / "plant.npz"
    np.savez(path, transitions=P, rewards=R)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"plant\.npz: {cause}"):
        gym.make("fedrl/Tabular-v0", path=path)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((10**6, 4, 10**6), "4,000,000,000,000 entries"), ((1, 10**8, 1), "100,000,000 pairs")],
)
def test_an_oversized_array_is_refused_from_its_header_alone(tmp_path, shape, cause):
    with zipfile.ZipFile(tmp_path / "plant.npz", "w") as archive:
        for name in ("transitions", "rewards"):
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "<f8", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match=f"{cause}, and the limit is"):
        gym.make("fedrl/Tabular-v0", path=tmp_path / "plant.npz")


def test_the_initial_argument_overrides_the_file(tmp_path):
    np.savez(tmp_path / "plant.npz", transitions=P, rewards=R, initial=[1, 0, 0])
    env = gym.make("fedrl/Tabular-v0", path=tmp_path / "plant.npz", initial=2)
    assert model_of(env).initial.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "missing .* 'path'"),
        ({"path": 3}, "path must name"),
        ({"path": "plant.xlsx"}, "save the sheet as"),
        ({"path": "plant.csv", "layout": "ass"}, "layout applies only to .npz"),
        ({"path": "absent.csv"}, "absent.csv: No such file"),
        ({"path": "absent.npz"}, "absent.npz: No such file"),
        ({"path": "absent.npz", "layout": "ssa"}, "layout must be 'sas' or 'ass'"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make("fedrl/Tabular-v0", **arguments)


@pytest.mark.parametrize(
    ("actions", "layout", "told"), [(3, None, 1), (3, "sas", 0), (3, "ass", 0), (2, None, 0)]
)
def test_a_layout_that_the_shape_leaves_open_is_stated(tmp_path, caplog, actions, layout, told):
    np.savez(
        tmp_path / "cube.npz", transitions=np.full((3, actions, 3), 1 / 3), rewards=np.ones((3, actions))
    )
    gym.make("fedrl/Tabular-v0", path=tmp_path / "cube.npz", layout=layout)
    assert caplog.text.count("cube.npz: read with layout: sas, as (states, actions, states)") == told
