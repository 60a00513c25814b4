import pytest

import fedrl
from fedrl.errors import InputError

HEADER = "state,action,next_state,probability,reward"
ROWS = ["low,wait,low,1,0", "low,work,high,1,1", "high,wait,high,1,3", "high,work,low,1,0"]


def train(folder, north, south):
    folder.mkdir(exist_ok=True)
    agents = []
    for name, rows in (("north", north), ("south", south)):
        (folder / f"{name}.csv").write_text("\n".join([HEADER, *rows]))
        agents.append({"name": name, "args": {"path": str(folder / f"{name}.csv")}})
    job = {
        "env": {"id": "fedrl/Tabular-v0"},
        "agents": agents,
        "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "gradient": "exact", "rounds": 5},
        "resources": {"actors": 0},
    }
    fedrl.train(job, out=folder / "run")
    policy = fedrl.load_policy(folder / "run")
    return [policy.probabilities(state).tolist() for state in range(2)]


def test_files_in_another_order_line_up(tmp_path):
    high, low = train(tmp_path / "reversed", ROWS, ROWS[::-1])
    assert [high, low] == train(tmp_path / "same", ROWS, ROWS)
    assert high[0] > 0.5 > low[0]


@pytest.mark.parametrize(
    ("south", "cause"),
    [
        (
            [r.replace("low", "poor") for r in ROWS],
            "states, but only south has 'poor', and only north has 'low'",
        ),
        ([*ROWS, "low,quit,low,1,0"], "actions, but only south has 'quit'"),
        (ROWS[:-1], "south and north differ on action work in state high"),
    ],
)
def test_agents_with_other_labels_are_refused_by_name(tmp_path, south, cause):
    with pytest.raises(InputError, match=cause):
        train(tmp_path, ROWS, south)
