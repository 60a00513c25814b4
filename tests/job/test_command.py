"""The command's own work: arguments, output and exit status. Training is replaced by a stand-in."""

import json
import logging
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import fedrl
from fedrl.cli.commands import app
from fedrl.cli.summary import print_summary
from fedrl.errors import InputError, Interrupted, RunError
from fedrl.job import presets
from fedrl.job.load import load_job
from fedrl.reports.tables import row_table


class Result(dict):
    directory = Path("runs/my run")


RESULT = Result(
    stopped_by="gap",
    algorithm="fast-fedpg",
    env="Some-v0",
    train_seconds=1.5,
    rounds=1000,
    value=4.25,
    gap_closed=0.99996,
    agents=[{"name": f"[red]:smile:\x1b{i}", "weight": 0.02, "value": 1.0} for i in range(50)],
)


def run(*arguments, **env):
    plain = {"FEDRL_DEBUG": None, "FORCE_COLOR": None, "TTY_COMPATIBLE": None, "TTY_INTERACTIVE": None}
    return CliRunner().invoke(app, arguments, env=plain | env)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    seen = []

    def stand_in(*arguments, progress, **options):
        seen.append((*arguments, options))
        print("noise from an env")
        logging.getLogger("fedrl.agents").warning("%s was dropped", "[bold]b")
        for position in range(1, 1001):
            progress(
                SimpleNamespace(
                    position=position, budget=1000, unit="round", metrics={"gap": 0.5}, share=None
                )
            )
        return RESULT

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(fedrl), "train", stand_in)
    monkeypatch.setitem(vars(fedrl), "resume", stand_in)
    return seen


def fail_with(monkeypatch, error):
    def stand_in(*arguments, **options):
        raise error

    monkeypatch.setitem(vars(fedrl), "train", stand_in)


def test_overrides_without_a_job_change_the_demo(calls):
    assert run("train", "seed=3", "--out", "here", "agents=2").exit_code == 0
    assert calls == [(load_job("demo", ["seed=3", "agents=2"]), "here", {"address": None})]


def test_a_file_named_like_an_override_is_a_job(calls):
    Path("lr=0.1.yaml").write_text(presets.read("demo"))
    assert run("train", "lr=0.1.yaml").exit_code == 0
    assert calls[0][0] == load_job("demo")


def test_resume_passes_its_arguments_on(calls):
    assert run("resume", "a", "algorithm.rounds=9", "--trust", "--address", "auto").exit_code == 0
    assert calls == [("a", {"overrides": ["algorithm.rounds=9"], "address": "auto", "trust": True})]


def test_json_is_alone_on_stdout_and_progress_is_a_few_lines(calls):
    done = run("train", "--json")
    assert json.loads(done.stdout) == {**RESULT, "directory": "runs/my run"}
    lines = done.stderr.splitlines()
    assert lines[:2] == ["noise from an env", "Warning: [bold]b was dropped"]
    assert lines[-1] == "round 1,000/1,000  gap 0.5"
    assert len(lines) == 8


def test_a_terminal_gets_a_bar(calls):
    done = run("train", "--json", TTY_COMPATIBLE="1", TTY_INTERACTIVE="1", TERM="xterm")
    assert json.loads(done.stdout)["rounds"] == 1000
    assert "━" in done.stderr
    assert "[bold]b was dropped" in done.stderr


def test_the_summary_is_short_and_keeps_text_as_text(calls):
    summary = run("train").stdout
    for part in "stopped by: gap", "1,000 rounds", "99.9%", r"[red]:smile:\x1b0", "38 more", "'runs/my run'":
        assert part in summary
    assert len(summary.splitlines()) < 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train algorithm.local_step=5", "algorithm.local_steps"),
        ("train seed=1 seed=2", "seed is given twice"),
        ("train missing.yaml", "missing.yaml"),
        ("train demo demo", "not an override"),
        ("presets dmeo", "Did you mean demo?"),
    ],
)
def test_bad_input_is_one_line_and_starts_nothing(calls, arguments, message):
    done = run(*arguments.split())
    assert (done.exit_code, done.stdout, calls) == (2, "", [])
    [line] = done.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("no such env"), 2, "Error: no such env"),
        (RunError("all agents lost"), 1, "Error: all agents lost"),
        (OSError("disk\nfull"), 1, "Error: OSError: disk full"),
        (RuntimeError('in step\n  File "env.py", line 3\nKeyError: 7'), 1, "RuntimeError: KeyError: 7"),
        (Interrupted("Go on with: fedrl resume a"), 130, "Go on with: fedrl resume a"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_failure_is_one_line_and_a_status(monkeypatch, error, status, message):
    fail_with(monkeypatch, error)
    done = run("train", "--json")
    assert (done.exit_code, done.stdout) == (status, "")
    [line] = done.stderr.splitlines()
    assert message in line


def test_debugging_shows_the_traceback(monkeypatch):
    fail_with(monkeypatch, ZeroDivisionError())
    assert "Traceback" in run("train", FEDRL_DEBUG="1").stderr


def test_presets_are_listed_and_printed():
    assert presets.describe("demo") in run("presets").stdout
    assert [entry["name"] for entry in json.loads(run("presets", "--json").stdout)] == presets.names()
    assert run("presets", "demo").stdout == presets.read("demo")
    assert load_job(json.loads(run("presets", "demo", "--json").stdout)) == load_job("demo")


def test_version():
    assert run("--version").stdout == f"fedrl {fedrl.__version__}\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fedrl", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "resume" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "ray", "rich", "torch"}


def test_scores_of_zero_are_shown_and_counts_of_zero_are_not(calls, monkeypatch):
    rows = [{"name": name, "eval_return": 0.0, "absent_rounds": 0} for name in "ab"]
    monkeypatch.setitem(RESULT, "agents", rows)
    monkeypatch.setitem(RESULT, "seeds", [{"seed": 7, "gap": 0.0, "success_rate": 0.0, "env_steps": 0}])
    lines = [line.split() for line in run("train").stdout.splitlines()]
    for line in ["agent", "return"], ["b", "0"], ["seed", "gap", "success"], ["7", "0", "0.0%"]:
        assert line in lines
    assert row_table("agent", rows)[:2] == (["agent", "return"], [["a", "0"], ["b", "0"]])


def test_the_longest_label_is_set_apart_from_its_figure(capsys):
    result = {"status": "completed", "algorithm": "dqn", "env": "Lake-v0", "train_seconds": 1.0}
    print_summary(result | {"value": 3.0, "greedy_value": 4.5}, "run")
    shown = capsys.readouterr().out
    assert "  value        3\n  greedy value 4.5 " in shown
