"""What reports say, and the command that writes them."""

import json
import shutil
import sys

import pytest
from support.jobs import job, result_of
from support.reports import HOSTILE, Document
from typer.testing import CliRunner

import fedrl
from fedrl.cli.results import app
from fedrl.reports import build
from fedrl.reports.picture import picture_of
from fedrl.text import number


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def moves(directory):
    [(_, tiles)] = picture_of(directory, result_of(directory)).boards
    return [[tile.move.name if tile.move else tile.style for tile in row] for row in tiles]


def test_a_federation_leaves_its_report(runs):
    page, result = Document.of(runs / "federation"), result_of(runs / "federation")
    expected = {"Gap to the optimum", "Each agent's value", "Policy", number(result["gap"]), *HOSTILE}
    assert expected <= set(page.texts)
    assert page.has("16 exchanges")
    assert page.has("gradient: exact")


def test_seeds_leave_a_report_each_and_one_for_all(runs):
    assert "3 seeds" in Document.of(runs / "fast-fedpg").texts
    assert Document.of(runs / "fast-fedpg").has("95% interval")
    assert Document.of(runs / "fast-fedpg" / "seed-2").has("seed: 2")


def test_a_search_shows_both_scores_the_ranking_and_each_parameter(runs):
    page = Document.of(runs / "search")
    assert {"9.25 ± 0.5", "8.125 ± 0.25", "algorithm.lr", "failed", "Policy", *HOSTILE} <= set(page.texts)
    assert sum(tag == "circle" for tag, _ in page.elements) == 2 * (8 + 1)


def test_the_pictures_show_the_moves_that_the_policy_makes(tmp_path):
    grid = job("fedrl/GridWorld-v0", "policy-iteration", {"map": "..G .## ...", "slip": 0})
    lake = job("FrozenLake-v1", "policy-iteration", {"desc": ["SFF", "HHF", "GFF"], "is_slippery": False})
    fedrl.train(grid, out=tmp_path / "grid")
    fedrl.train(lake, out=tmp_path / "lake")
    assert moves(tmp_path / "grid")[0][:2] == ["right", "right"]
    assert moves(tmp_path / "grid")[1:] == [["up", "wall", "wall"], ["up", "left", "left"]]
    assert moves(tmp_path / "lake") == [
        ["right", "right", "down"],
        ["hazard", "hazard", "down"],
        ["goal", "left", "left"],
    ]


def test_a_scheduler_is_drawn_with_user_1_on_the_rows(runs):
    picture = picture_of(runs / "planner", result_of(runs / "planner"))
    marks = {
        board.title: [[tile.move.mark for tile in row] for row in tiles] for board, tiles in picture.boards
    }
    assert marks["SNR 1 and 0"] == [["·"] * 3, ["1"] * 3, ["1"] * 3]
    assert marks["SNR 2 and 2"][2] == ["1", "1+2", "1+2"]


@pytest.mark.parametrize(
    ("args", "boards"), [({"users": 1}, 3), ({"channel": "shared"}, 3), ({"users": 3}, 9)]
)
def test_other_cells_are_drawn_too(tmp_path, args, boards):
    result = fedrl.train(job("fedrl/Scheduling-v0", "policy-iteration", args), out=tmp_path)
    assert len(picture_of(tmp_path, result).boards) == boards


def test_a_comparison_groups_seeds_and_shows_exchanges(runs, tmp_path):
    directories = [
        *sorted((runs / "fast-fedpg").glob("seed-*")),
        runs / "fedavg-pg",
        runs / "fedavg-pg/seed-0",
    ]
    arguments = ["report", *map(str, directories), "--out", str(tmp_path / "c.html")]
    fast, fedavg = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["groups"]
    assert (fast["label"], fast["seeds"], fast["exchanges"]) == ("fast-fedpg", [0, 1, 2], 8)
    assert (fedavg["label"], fedavg["seeds"], fedavg["exchanges"]) == ("fedavg-pg", [0, 1, 2], 5)
    assert fast["value"] == pytest.approx(result_of(runs / "fast-fedpg")["value"])
    assert fast["value_interval"][0] < fast["value"] < fast["value_interval"][1]
    assert Document.of(tmp_path / "c.html").texts.count("exchanges") == 3  # a column, and two charts
    assert "fedavg-pg (3 seeds)" in CliRunner().invoke(app, arguments).stdout


def test_labels_name_what_differs_and_else_the_directory(runs, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "again")
    rewrite(shutil.copytree(run, tmp_path / "other") / "job.yaml", "local_steps: 10", "local_steps: 3")
    written = fedrl.report("run", "again", "other")
    labels = [group["label"] for group in written["groups"]]
    assert labels == ["local_steps=10 (run)", "local_steps=10 (again)", "local_steps=3"]
    assert written["file"] == str(tmp_path / "comparison.html")
    mixed = fedrl.report("run", runs / "planner")["groups"]
    assert [group["label"] for group in mixed] == [
        "fedrl/GridWorld-v0, fast-fedpg",
        "fedrl/Scheduling-v0, policy-iteration",
    ]


@pytest.mark.parametrize("status", ["running", "interrupted", "failed", None])
def test_an_unfinished_run_shows_its_latest_figures(run, status):
    result = result_of(run)
    (run / "result.json").unlink()
    (run / "policy.safetensors").unlink()
    if status:
        kept = {key: result[key] for key in ("format", "algorithm", "env", "train_seconds")}
        (run / "result.json").write_text(json.dumps({**kept, "status": status}))
    assert fedrl.report(run)["groups"][0]["gap"] == result["gap"]
    assert Document.of(run).has("This run ")
    assert "Gap to the optimum" in Document.of(run).texts


def test_many_rows_and_agents_give_a_small_file(run):
    agents = [{"name": f"a{index}", "value": index} for index in range(1000)]
    (run / "result.json").write_text(json.dumps(result_of(run) | {"agents": agents}))
    with (run / "metrics.jsonl").open("w") as file:
        for n in range(1, 100_001):
            scores = (
                f', "agent_values": {[None, *range(999)]}'.replace("None", "null") if n % 200 == 0 else ""
            )
            file.write(f'{{"rounds": {n}, "gap": {1 / n}{scores}}}\n')
    fedrl.report(run)
    assert (run / "report.html").stat().st_size < 80_000
    assert Document.of(run).has("range of 1,000 agents")
    assert Document.of(run).has("And 975 more")


def test_a_report_imports_nothing_that_a_run_names(run, monkeypatch):
    (run / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(run)
    for file in ("job.yaml", "result.json"):
        rewrite(run / file, "fedrl/GridWorld-v0", "planted:fedrl/GridWorld-v0")
        fedrl.report(run)
        assert "planted" not in sys.modules
        assert "Policy" not in Document.of(run).texts


def test_a_fault_in_the_report_leaves_the_run_whole(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(build, "render", lambda page: 1 / 0)
    assert fedrl.train("scheduling-pi", out=tmp_path).status == result_of(tmp_path)["status"] == "completed"
    assert "has no report (ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("job.yaml", None, "is not a run directory"),
        ("result.json", "{", "result.json of .* is damaged"),
        ("result.json", "[]", "not as fedrl writes them"),
        ("result.json", '{"format": 2}', "from a newer fedrl"),
        ("metrics.jsonl", '{"gap": }\n', "metrics.jsonl of .* is damaged"),
    ],
)
def test_a_damaged_run_is_refused_with_its_cause(run, file, content, cause):
    (run / file).unlink()
    if content:
        (run / file).write_text(content)
    with pytest.raises(fedrl.InputError, match=cause):
        fedrl.report(run)


@pytest.mark.parametrize("out", ["result.json", "missing/report.html"])
def test_a_bad_out_is_refused(run, out):
    outcome = CliRunner().invoke(app, ["report", str(run), "--out", str(run / out)])
    assert (outcome.exit_code, "--out should be an .html file" in outcome.stderr) == (2, True)
