"""A signal is heeded between env steps and in an env that hangs, and an env's exit is a failure."""

import json
import logging
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest
from support import stalling
from support.faults import running, saved_position, wait_for
from support.jobs import command, federation, job, metrics, policy_bytes, result_of, write_job

import fedrl
from fedrl import stopping
from fedrl.errors import Interrupted

ENV = "support.stalling:Stalling-v0"
EVALUATION = {"every": 1000, "episodes": 4, "final_episodes": 4}
JOBS = {
    "q-learning": {**job(ENV, "q-learning", steps=2000), "evaluation": EVALUATION},
    "dqn": {**job(ENV, "dqn", steps=2000, hidden=[8], learning_starts=50), "evaluation": EVALUATION},
    "federation": {**federation(ENV, 2, rounds=4, hidden=[4]), "evaluation": {**EVALUATION, "every": 2}},
}


@pytest.fixture
def plan(monkeypatch):
    def set_plan(text):
        stalling.calls.clear()
        monkeypatch.setenv("STALLING", text)

    set_plan("")
    return set_plan


def assert_resumes_as_undisturbed(settings, out, plan):
    assert result_of(out)["status"] == "interrupted"
    plan("")
    resumed, whole = fedrl.resume(out, trust=True), fedrl.train(settings, out.with_name("whole"))
    assert policy_bytes(out) == policy_bytes(whole.directory)
    assert metrics(out) == metrics(whole.directory)
    assert resumed.eval_return == whole.eval_return


@pytest.mark.parametrize("name", ["q-learning", "dqn"])
@pytest.mark.parametrize(
    ("step", "position"),
    [(333, 333), (1000, 1000), (1007, 1000), (1020, 1000), (2027, 2000), (2047, 2000)],
    ids=["training", "before evaluation", "evaluation", "after evaluation", "last evaluation", "scoring"],
)
def test_a_signal_stops_a_learner_before_its_next_env_step(tmp_path, plan, name, step, position):
    plan(f"step {step} signal")
    with pytest.raises(Interrupted, match=f"Stopped at env step {position}. Go on with: fedrl resume"):
        fedrl.train(JOBS[name], tmp_path / "run")
    assert (stalling.calls["step"], saved_position(tmp_path / "run")) == (step, position)
    assert_resumes_as_undisturbed(JOBS[name], tmp_path / "run", plan)


@pytest.mark.parametrize("name", ["fast-fedpg", "support.strategies:Remembering"])
@pytest.mark.parametrize("share", [0.4, 0.99], ids=["training", "scoring"])
def test_a_signal_stops_a_federation_before_its_next_env_step(tmp_path, plan, monkeypatch, share, name):
    monkeypatch.setattr("fedrl.algorithms.federated.federation._SAVING_SHARE", 1)
    settings = {**JOBS["federation"], "algorithm": {**JOBS["federation"]["algorithm"], "name": name}}
    fedrl.train(settings, tmp_path / "counted")
    step = min(int(stalling.calls["step"] * share), stalling.calls["step"] - 2)
    plan(f"step {step} signal")
    with pytest.raises(Interrupted):
        fedrl.train(settings, tmp_path / "run")
    assert (stalling.calls["step"], saved_position(tmp_path / "run") > 0) == (step, True)
    assert_resumes_as_undisturbed(settings, tmp_path / "run", plan)


@pytest.mark.parametrize("name", ["q-learning", "dqn"])
@pytest.mark.parametrize("call", ["step 333", "reset 50", "step 1007"])
def test_a_signal_breaks_out_of_an_env_that_hangs(tmp_path, plan, monkeypatch, caplog, name, call):
    monkeypatch.setattr(stopping, "_GRACE_SECONDS", 0)
    plan(f"{call} signal hang")
    with pytest.raises(Interrupted):
        fedrl.train(JOBS[name], tmp_path / "run")
    assert saved_position(tmp_path / "run") > 200
    assert_resumes_as_undisturbed(JOBS[name], tmp_path / "run", plan)
    assert "does not follow" not in caplog.text


def test_a_finished_run_keeps_its_result_if_a_resume_is_stopped(tmp_path, plan):
    result = fedrl.train(JOBS["q-learning"], tmp_path)
    plan("step 3 signal")
    with pytest.raises(Interrupted):
        fedrl.resume(tmp_path, trust=True)
    assert result_of(tmp_path) == result


def test_a_hang_is_reported_with_the_name_of_its_agent(monkeypatch, caplog):
    monkeypatch.setattr(stopping, "QUIET_SECONDS", 0)

    class Stuck(gym.Env):
        def reset(env):  # whatever it calls itself
            time.sleep(1000)

    env = Stuck()
    with (
        stopping.stoppable(lambda: bool(caplog.records)),
        pytest.raises(Interrupted),
        stopping.waiting_for("agent-1"),
    ):
        env.reset()
    assert caplog.record_tuples[0][1:] == (
        logging.WARNING,
        "Waiting for agent-1: its reset has not returned.",
    )


def test_a_stop_is_for_its_own_thread_only():
    with stopping.stoppable() as stop, ThreadPoolExecutor(1) as pool:
        stop.ask()
        assert pool.submit(stopping.check_stop).exception() is None
        with pytest.raises(Interrupted):
            stopping.check_stop()


@pytest.mark.parametrize(
    ("verb", "more"), [("train", "seeds=2"), ("tune", "search.algorithm.epsilon=[0.1,0.2]")]
)
def test_a_signal_ends_seeds_and_trials_that_hang(tmp_path, plan, verb, more):
    plan(f"step 333 {tmp_path}/hanging hang")
    file, out = write_job(tmp_path, JOBS["q-learning"]), tmp_path / "run"
    with running(verb, file, more, f"code={Path(stalling.__file__).parents[1]}", "--out", out) as process:
        wait_for((tmp_path / "hanging").exists, process)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 130
    assert result_of(out)["status"] == "interrupted"
    if verb == "train":
        assert max(map(saved_position, out.glob("seed-*"))) == 332
    else:
        assert {record["status"] for record in json.loads((out / "trials.json").read_text())["records"]} <= {
            "unfinished",
            "waiting",
        }
        plan("")
        resumed, whole = fedrl.resume(out, trust=True), fedrl.tune(out / "job.yaml", tmp_path / "whole")
        assert [row["seed_scores"] for row in resumed.trials] == [row["seed_scores"] for row in whole.trials]


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("call", ["init 1", "reset 1", "reset 9", "step 30"])
def test_an_exit_in_the_env_fails_the_run(tmp_path, plan, name, call):
    plan(f"{call} exit")
    with pytest.raises(fedrl.RunError, match=r"sys.exit\(0\) at .*stalling.py"):
        fedrl.train(JOBS[name], tmp_path)
    assert result_of(tmp_path)["status"] == "failed"
    assert "sys.exit(0)" in result_of(tmp_path)["error"]


def test_an_exit_in_the_env_fails_its_seed_only(tmp_path, plan):
    plan("step 30 exit")
    with pytest.raises(fedrl.RunError, match=r"1 of 2 seeds.*sys.exit\(0\)"):
        fedrl.train(JOBS["q-learning"], tmp_path, overrides=["seeds=2", "resources.actors=0"])
    assert [row["status"] for row in result_of(tmp_path)["seeds"]] == ["failed", "completed"]


def test_an_exit_in_the_env_fails_an_evaluation(tmp_path, plan):
    fedrl.train(JOBS["q-learning"], tmp_path)
    plan("step 2 exit")
    with pytest.raises(fedrl.RunError, match=r"sys.exit\(0\)"):
        fedrl.evaluate(tmp_path, trust=True)


def test_an_exit_at_import_fails_the_command(tmp_path):
    (tmp_path / "leaving.py").write_text("exit()\n")
    done = command("train", write_job(tmp_path, job("leaving:Foo-v0", "dqn")), "--out", tmp_path / "run")
    assert (done.returncode, result_of(tmp_path / "run")["status"]) == (1, "failed")
    assert "leaving.py:1" in done.stderr


@pytest.mark.parametrize(("module", "kept"), [("ray.worker", False), ("fedrl.runs", False), ("own", True)])
def test_the_watch_keeps_none_of_rays_handles_alive(module, kept):
    """One that it freed while Ray shut down would abort the process."""
    names = {"__name__": module, "look": lambda: stopping._env_calls(sys._getframe()), "ref": weakref.ref}
    exec(
        "def call(make):\n handle = make()\n seen = ref(handle)\n look()\n del handle\n return seen()", names
    )
    assert (names["call"](set) is not None) == (kept and sys.version_info < (3, 13))
