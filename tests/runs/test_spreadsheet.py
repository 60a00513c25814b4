import csv
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

from fedrl.storage.spreadsheet import write_csv, write_solution
from fedrl_envs.build import from_arrays

MODEL = from_arrays(np.full((4, 2, 4), 0.25), np.zeros((4, 2)), mask=[[1, 1], [1, 1], [0, 0], [1, 1]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.csv"


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_file_is_what_excel_expects(path):
    write_csv(path, ["état", "b"], [['a "b", c', None]])
    assert path.read_bytes() == '\ufeffétat,b\r\n"a ""b"", c",\r\n'.encode()


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "-A1", "@SUM(A1)", "\tx", "\rx", " \tx", "  =1", "\xa0=1", "\uff1d1"]
)
def test_a_formula_becomes_text_in_header_and_rows(path, text):
    write_csv(path, [text], [[text]])
    assert read(path) == [["'" + text]] * 2


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (-3, "-3"),
        (np.int64(-3), "-3"),
        (np.float32(-1e-7), "-1e-07"),
        (-0.1 - 0.2, "-0.30000000000000004"),
        ("-1", "-1"),
        (-np.inf, "'-inf"),
        ("a-b=c", "a-b=c"),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_cells(path, value, cell):
    write_csv(path, ["x"], [[value]])
    assert read(path)[1] == [cell]


def test_a_failed_write_leaves_the_old_file(path):
    write_csv(path, ["old"], [])
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ["new"], ([1 / n] for n in (1, 0)))
    assert read(path) == [["old"]]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("labels", "space", "states", "actions"),
    [
        ({}, Discrete(4, start=-2), ["-2", "-1", "0", "1"], ["0", "-1", "", "0"]),
        ({}, MultiDiscrete([2, 2], start=[0, 5]), ["[0 5]", "[0 6]", "[1 5]", "[1 6]"], ["0", "-1", "", "0"]),
        (
            {"state_labels": ["-1", "NA", "end", "=x"], "action_labels": ["wait", "+5"]},
            Discrete(4),
            ["-1", "NA", "end", "'=x"],
            ["'+5", "wait", "", "'+5"],
        ),
    ],
)
def test_a_solution_is_in_the_users_terms(path, labels, space, states, actions):
    model = replace(MODEL, **labels)
    write_solution(path, model, space, Discrete(2, start=-1), np.array([1, 0, 0, 1]), [-1.5, 2, 0, 3])
    rows = zip(states, actions, ["-1.5", "2.0", "0.0", "3.0"], strict=True)
    assert read(path) == [["state", "action", "value"], *map(list, rows)]
