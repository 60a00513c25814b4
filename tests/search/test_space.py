"""What a search checks and computes before and beside Tune."""

import pytest
from support.jobs import job, random_job, write_job

import fedrl
from fedrl.job.load import dump_job, load_job
from fedrl.search.objective import Objective
from fedrl.search.space import Space


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({}, "no `search` section"),
        ({"search": {"algorithm.lrr": [1]}}, "Did you mean algorithm.lr"),
        ({"search": {"algorithm.gamma": {"range": [0.5, 1]}}}, "algorithm.gamma=1: .*less than 1"),
        ({"search": {"algorithm.rounds": {"range": [1, 9]}}}, "integer: true"),
        (
            {"search": {"env.args.states": [9, 3], "env.args.branching": [2, 5]}},
            "states=3, env.args.branching=5",
        ),
        ({"search": {"algorithm.lr": {"range": [0, 1], "log": True}}}, "above 0"),
        ({"search": {"algorithm.lr": {"grid": [1], "choice": [1]}}}, "one of grid"),
        ({"search": {"seed": [1, 2]}}, "Set `seeds`"),
        ({"search": {"algorithm.gamma": [0.5, 0.9]}}, "cannot be compared"),
        ({"search": {"algorithm.lr": {"choice": [1]}}, "tune": {"method": "grid"}}, "not a grid"),
        ({"search": {"algorithm.lr": [1]}, "tune": {"objective": "steps"}}, "threshold"),
        ({"search": {"algorithm.lr": [1]}, "tune": {"metric": "eval_return"}}, "measure: gap, value"),
        ({"search": {"env.args.states": [5]}, "tune": {"scheduler": "pbt"}}, "pbt cannot change"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(tmp_path, monkeypatch, sections, message):
    monkeypatch.delattr("fedrl.search.search.session")
    with pytest.raises(fedrl.InputError, match=message):
        fedrl.tune({**random_job(), **sections}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_train_refuses_a_search(tmp_path):
    with pytest.raises(fedrl.InputError, match="fedrl tune"):
        fedrl.train({**random_job(), "search": {"algorithm.lr": [1]}}, tmp_path)


def test_a_random_search_goes_through_its_grids_and_a_larger_one_begins_alike():
    search = {"algorithm.local_steps": [1, 2], "algorithm.batch_size": {"range": [2, 4], "integer": True}}
    few, many = (Space(load_job({**random_job(), "search": search, "tune": {"trials": n}})) for n in (4, 60))
    assert few.points() == many.points()[:4]
    jobs = [many.job_at(point).algorithm for point in many.points()]
    assert sorted((one.local_steps, one.batch_size) for one in jobs) == [
        (h, b) for h in (1, 2) for b in (2, 3, 4)
    ]


def test_a_search_can_be_overridden_extends_a_preset_and_reads_back(tmp_path):
    search = {
        "algorithm.lr": [1, 2],
        "env.args.map_file": ["a.txt"],
        "rule": {"cases": {"x": {"env.id": "mine:A-v0"}}},
    }
    file = write_job(tmp_path, {"extends": "demo", "algorithm": {"rounds": 7}, "search": search})
    loaded = load_job(file, ["search.algorithm.lr={choice: [3]}"])
    assert (loaded.algorithm.gamma, loaded.algorithm.rounds, loaded.modules) == (0.95, 7, ["mine"])
    assert loaded.search["algorithm.lr"].choice == [3]
    assert loaded.search["env.args.map_file"].grid == [str(tmp_path / "a.txt")]
    file.write_text(dump_job(loaded))
    assert load_job(file) == loaded


def test_a_trial_follows_its_own_budget_and_algorithm():
    space = Space(
        load_job(
            {
                **job("CartPole-v1", "dqn"),
                "search": {"algorithm.steps": [500, 900], "algorithm.name": ["dqn", "rllib-dqn"]},
            }
        )
    )
    schedules = {(o.job.algorithm.name, o.job.algorithm.lr_steps) for o in space.check()}
    assert schedules == {(name, steps) for name in ("dqn", "rllib-dqn") for steps in (500, 900)}


def test_a_setting_that_is_given_holds_for_every_algorithm(tmp_path):
    both = {**job("FrozenLake-v1", "dqn", steps=100_000), "search": {"algorithm.name": ["dqn", "q-learning"]}}
    (tmp_path / "job.yaml").write_text(dump_job(load_job(both)))
    assert Space(load_job(tmp_path / "job.yaml")).job_at({"algorithm.name": 1}).algorithm.steps == 100_000


def test_the_objectives_by_hand():
    curves, finals = (
        [[(10, 1.0), (20, 5.0)], [(10, 3.0), (20, 3.0)]],
        [{"value": 4.0, "budget_left": 0.5}, {"value": 2.0}],
    )
    assert Objective("final", "value", None).aggregate(curves, finals)["seed_scores"] == [4, 2]
    assert Objective("final", "value", None).aggregate(curves, [None, None])["score"] == 4
    assert Objective("area", "value", None).aggregate(curves, finals)["seed_scores"] == [4, 3]
    assert Objective("area", "gap", None).aggregate(curves, finals)["merit"] == -3.5
    both, one, none = (Objective("steps", "value", bar).aggregate(curves, finals) for bar in (3, 5, 6))
    assert (both["score"], one["score"], one["seed_scores"]) == (15, None, [20, None])
    assert both["merit"] > one["merit"] > none["merit"]


@pytest.mark.parametrize("name", ["grid", "choice", "range", "log", "cases", "integer"])
@pytest.mark.parametrize("section", ["env.args", "agents.0.args", "agents.0.reward.args", "env.args.map"])
def test_an_argument_may_be_named_like_a_kind_of_dimension(tmp_path, section, name):
    base = {
        **random_job([{"reward": "mine:f"}], {"map": {name: 1}}),
        "search": {"algorithm.lr": {"grid": [1]}},
    }
    for text, field in (("[4,8]", "grid"), ("{choice: [4,8]}", "choice")):
        loaded = load_job(base, [f"search.{section}.{name}={text}"])
        assert list(loaded.search) == ["algorithm.lr", f"{section}.{name}"]
        assert getattr(loaded.search[f"{section}.{name}"], field) == [4, 8]
        (tmp_path / "job.yaml").write_text(dump_job(loaded))
        assert load_job(tmp_path / "job.yaml") == loaded


def test_whole_sections_of_arguments_can_be_searched():
    space = Space(
        load_job({**random_job(), "search": {"env.args": {"grid": [{"states": 4}, {"actions": 2}]}}})
    )
    assert space.job_at({"env.args": 1}).env.args == {"actions": 2}


def test_searched_text_is_a_module_only_where_a_job_names_code():
    search = {
        "env.args.opens": ["09:00", "a:b"],
        "agents": [[{"name": "site:a", "args": {"at": "c:d"}, "reward": "rewards:f"}]],
        "rule": {"cases": {"e:f": {"env.id": "envs:A-v0"}}},
    }
    assert load_job({**random_job(), "search": search}).modules == ["rewards", "envs"]
