"""A run that is stopped in any way goes on to the same bits."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from support.jobs import (
    FEDRL,
    bandit_job,
    command,
    job,
    metrics,
    policy_bytes,
    random_job,
    result_of,
    write_job,
)

import fedrl

JOB = {**random_job(rounds=40), "evaluation": {"every": 10}, "checkpoint": {"every": 10}}


def assert_same_run(directory, reference):
    assert policy_bytes(directory) == policy_bytes(reference)
    assert metrics(directory) == metrics(reference)


@pytest.mark.parametrize("name", ["fast-fedpg", "fedavg-pg", "local-pg"])
def test_raising_the_budget_gives_the_longer_run(tmp_path, name):
    whole = fedrl.train(JOB, tmp_path / "whole", overrides=[f"algorithm.name={name}"])
    fedrl.train(JOB, tmp_path / "part", overrides=[f"algorithm.name={name}", "algorithm.rounds=20"])
    resumed = fedrl.resume(tmp_path / "part", overrides=["algorithm.rounds=40"])
    assert_same_run(resumed.directory, whole.directory)
    assert (resumed.resumed_from, resumed.rounds, resumed.env_steps) == (20, 40, whole.env_steps)


@pytest.mark.parametrize(
    ("number", "actors"), [(signal.SIGINT, "auto"), (signal.SIGTERM, 0), (signal.SIGKILL, 0)]
)
def test_a_signalled_command_resumes(tmp_path, number, actors):
    checkpoint = {"seconds": 0.01} if number == signal.SIGKILL else {}
    settings = {**random_job(rounds=10**9), "evaluation": {"every": 10}, "checkpoint": checkpoint}
    out = tmp_path / "run"
    arguments = [*FEDRL, "train", write_job(tmp_path, settings), f"resources.actors={actors}", "--out", out]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert process.stderr.readline().startswith("round")
            while checkpoint and not (out / "policy.safetensors").exists():
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.02)
        finally:
            os.killpg(process.pid, number)
        message = process.stderr.read()
    if number != signal.SIGKILL:
        assert process.returncode == 130
        assert "fedrl resume" in message
        assert result_of(out)["status"] == "interrupted"

    reached = max(int(file.stem) for file in out.glob("checkpoints/[0-9]*.safetensors"))
    rest = [f"algorithm.rounds={reached + 15}", "resources.actors=0"]
    assert fedrl.resume(out, overrides=rest).resumed_from == reached > 0
    assert_same_run(out, fedrl.train(settings, tmp_path / "whole", overrides=rest).directory)


def files_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.*") if path.name != ".lock"}


def test_a_damaged_checkpoint_falls_back_and_the_later_result_is_kept(tmp_path, caplog):
    whole, run = (fedrl.train(JOB, tmp_path / name).directory for name in ("whole", "run"))
    newer = max((run / "checkpoints").iterdir())
    newer.write_bytes(newer.read_bytes()[:-1] + b"\x55")
    assert fedrl.resume(run, overrides=["algorithm.rounds=35"]).resumed_from == 30
    assert caplog.text.count("is damaged") == 1
    assert_same_run(run / "before-resume-40", whole)
    assert result_of(run / "before-resume-40")["gap"] == result_of(whole)["gap"]
    fedrl.resume(run, overrides=["algorithm.rounds=40"])
    assert policy_bytes(run) == policy_bytes(whole)


@pytest.mark.parametrize("seeds", ["null", 2])
def test_a_run_with_no_whole_checkpoint_is_refused_and_untouched(tmp_path, seeds):
    fedrl.train(JOB, tmp_path, overrides=[f"seeds={seeds}"])
    for file in tmp_path.glob("seed-1/checkpoints/*" if seeds == 2 else "checkpoints/*"):
        file.write_bytes(file.read_bytes()[:100])
    before = files_of(tmp_path)
    with pytest.raises(fedrl.InputError, match="no whole checkpoint"):
        fedrl.resume(tmp_path, overrides=["algorithm.rounds=50"])
    assert files_of(tmp_path) == before


def test_seeds_refuse_a_budget_that_they_have_passed(tmp_path):
    before = files_of(fedrl.train(JOB, tmp_path, overrides=["seeds=2"]).directory)
    with pytest.raises(fedrl.InputError, match="already at 40"):
        fedrl.resume(tmp_path, overrides=["algorithm.rounds=5"])
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("tear", ["cut", "added"])
def test_a_torn_line_of_metrics_is_dropped(tmp_path, caplog, tear):
    whole = fedrl.train(JOB, tmp_path / "whole").directory
    run = fedrl.train(JOB, tmp_path / "run", overrides=["algorithm.rounds=20"]).directory
    text = (run / "metrics.jsonl").read_text()
    (run / "metrics.jsonl").write_text(text[:-9] if tear == "cut" else text + '{"rounds": 2')
    (run / "report.html").unlink()
    fedrl.resume(run, overrides=["algorithm.rounds=40"])
    assert metrics(run) == [row for row in metrics(whole) if row["rounds"] != 20 or tear == "added"]
    assert ("lost its end" in caplog.text) == (tear == "cut")
    assert (run / "report.html").exists()


def test_a_fault_in_the_callback_loses_no_training(tmp_path):
    def callback(row):
        if row["rounds"] == 25:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fedrl.train(JOB, tmp_path / "run", callback=callback)
    assert result_of(tmp_path / "run")["status"] == "failed"
    assert fedrl.resume(tmp_path / "run").resumed_from >= 25


def test_a_run_that_met_its_target_stays_stopped(tmp_path):
    first = fedrl.train(JOB, tmp_path / "run", overrides=["stop.gap=0.5"])
    assert first.stopped_by == "gap"
    assert first.gap <= 0.5
    assert fedrl.resume(first.directory).rounds == first.rounds < 40
    assert fedrl.resume(first.directory, overrides=["stop.gap=null"]).rounds == 40


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1", "seed cannot"),
        ("algorithm.lr=1", "algorithm.lr cannot"),
        ("algorithm.rounds=5", "already at 40"),
    ],
)
def test_resume_refuses_another_training(tmp_path, override, message):
    run = fedrl.train(JOB, tmp_path / "run").directory
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    with pytest.raises(fedrl.InputError, match=message):
        fedrl.resume(run, overrides=[override])
    assert {path: path.read_bytes() for path in run.rglob("*.*")} == before


def test_resume_notices_an_edited_job_file(tmp_path):
    file = fedrl.train(JOB, tmp_path).directory / "job.yaml"
    file.write_text(file.read_text().replace("gamma: 0.9", "gamma: 0.5"))
    with pytest.raises(fedrl.InputError, match="gamma cannot"):
        fedrl.resume(tmp_path)


def test_resume_keeps_a_policy_whose_checkpoints_are_gone(tmp_path):
    shutil.rmtree(fedrl.train(JOB, tmp_path).directory / "checkpoints")
    with pytest.raises(fedrl.InputError, match="overwrite"):
        fedrl.resume(tmp_path, overrides=["algorithm.rounds=2"])


def test_resume_follows_a_data_file_that_has_moved(tmp_path):
    run = fedrl.train(bandit_job(tmp_path, [(1, 0)], rounds=2), tmp_path / "run").directory
    moved = (tmp_path / "site-0.npz").rename(tmp_path / "moved.npz")
    assert fedrl.resume(run, overrides=[f"agents.0.args.path={moved}", "algorithm.rounds=3"]).rounds == 3


@pytest.mark.parametrize(
    "more",
    [{}, {"seeds": 2}, {"seeds": 1, "search": {"algorithm.lr": [0.1, 0.2]}}],
    ids=["run", "seeds", "search"],
)
def test_resume_refuses_a_changed_model(tmp_path, more):
    begin = fedrl.tune if "search" in more else fedrl.train
    run = begin(bandit_job(tmp_path, [(1, 0)], rounds=2) | more, tmp_path / "run").directory
    shutil.rmtree(run / "fresh", ignore_errors=True)  # as when a search is stopped among its trials
    np.savez(tmp_path / "site-0.npz", transitions=np.ones((1, 2, 1)), rewards=[[0.0, 1.0]])
    before = files_of(run)
    with pytest.raises(fedrl.InputError, match="data has changed"):
        fedrl.resume(run, overrides=["seeds=3"] * (more == {"seeds": 2}))
    assert files_of(run) == before


PRICED = """
import gymnasium
from support.probes import Constant

def make(price_file):
    return Constant(reward=open(price_file).read())

gymnasium.register(__name__ + "-v0", make, max_episode_steps=3)
"""


@pytest.mark.parametrize("changed", ["code", "data"])
@pytest.mark.parametrize("seeds", ["null", 2])
def test_a_changed_file_is_named_in_every_later_result(tmp_path, monkeypatch, caplog, changed, seeds):
    monkeypatch.syspath_prepend(tmp_path)
    name = f"priced_{changed}_{seeds}"
    code, data = tmp_path / f"{name}.py", tmp_path / "price.txt"
    code.write_text(PRICED), data.write_text("1")
    file = write_job(tmp_path, job(f"{name}:{name}-v0", "q-learning", {"price_file": "price.txt"}, steps=9))
    run = fedrl.train(file, tmp_path / "run", overrides=[f"seeds={seeds}", "resources.actors=0"]).directory
    data = data.rename(tmp_path / "moved.txt")
    assert "changed_files" not in fedrl.resume(run, overrides=[f"env.args.price_file={data}"], trust=True)
    assert "changed since" not in caplog.text

    expected = code.name if changed == "code" else str(data)
    code.write_text(PRICED + "\n") if changed == "code" else data.write_text("2")
    assert fedrl.resume(run, overrides=["algorithm.steps=12"], trust=True).changed_files == [expected]
    assert f"{expected} changed since" in caplog.text
    assert fedrl.resume(run, overrides=["algorithm.steps=15"], trust=True).changed_files == [expected]


def test_resume_asks_before_importing_the_runs_modules(tmp_path):
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium\nprint('imported')\n"
        "gymnasium.register('Foo-v0', 'fedrl_envs.random_mdp:RandomMDPEnv')\n"
    )
    file = write_job(tmp_path, {**random_job(2, rounds=2), "env": {"id": "my_envs:Foo-v0"}})
    assert command("train", file, "resources.actors=1", "--out", tmp_path / "run").returncode == 0
    refused = command("resume", tmp_path / "run")
    assert refused.returncode == 2
    assert "my_envs" in refused.stderr
    assert "imported" not in refused.stderr + refused.stdout
    assert command("resume", tmp_path / "run", "resources.actors=0", "--trust").returncode == 0
