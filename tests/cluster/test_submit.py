"""`fedrl submit` and `fedrl jobs`, on a head and two workers."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.jobs import EXAMPLE, command, metrics, policy_bytes, result_of
from support.projects import FEDERATION, write_project

import fedrl
from fedrl.errors import InputError
from fedrl.job.document import parse
from fedrl.service.client import Client
from fedrl.service.jobs import RemoteJob, list_jobs
from fedrl.service.pull import pull

EVALUATE = """
import sys
import fedrl
from fedrl.core.environments import make_env
from fedrl.job.load import load_job

env = make_env(load_job(sys.argv[1] + "/job.yaml"))
print(env.step(fedrl.load_policy(sys.argv[1]).act(env.reset()[0]))[1])
"""
IN_PROCESS = {**FEDERATION, "resources": {"actors": 0}}


@pytest.fixture(autouse=True)
def url(three_nodes, tmp_path, monkeypatch):
    for name, value in three_nodes.variables.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return three_nodes.dashboard_url


def reply(url, *arguments):
    done = command(*arguments, "--address", url, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pulled(url, job_id, out):
    return pull(RemoteJob(Client(url), job_id), out)


def reward_of(run):
    """Of the run's policy, on the env that the run's job.yaml makes in a new process."""
    done = subprocess.run([sys.executable, "-c", EVALUATE, run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


def test_a_federation_runs_with_only_what_it_needs_and_comes_back(url, three_nodes, tmp_path, monkeypatch):
    project, witness = tmp_path / "project", tmp_path / "witness"
    odd = f"$(touch {tmp_path}/a) `touch {tmp_path}/b`; 'c' \"d\" ${{RAY_AUTH_TOKEN}}"
    job = write_project(project, data="data/$HOME 'prices'; x.txt", witness=str(witness))
    witness.mkdir()
    (project / "runs").mkdir()
    (project / "runs" / "old.bin").touch()
    remote = tmp_path / "run $(echo x); 'y'"
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:1")

    result = reply(url, "submit", job, f"env.args.label={json.dumps(odd)}", "--out", remote)

    assert (result["status"], result["rounds"], result["directory"]) == ("completed", 20, str(remote))
    seen = [file.read_text().split("\n") for file in witness.iterdir()]
    assert {label for _, label in seen} == {odd}
    assert not {"a", "b"} & {entry.name for entry in tmp_path.iterdir()}
    nodes = {
        library.partition("runtime_resources")[0] for library, _ in seen if "runtime_resources" in library
    }
    assert len(nodes) > 1

    job_id, run = result["job_id"], tmp_path / "run"
    assert reply(url, "jobs", "pull", job_id, "--out", run)["directory"] == str(run)
    sent = {file.name for file in run.glob("inputs-*/**/*") if file.is_file()}
    assert sent == {"market.py", "prices.py", "$HOME 'prices'; x.txt"}
    assert parse((run / "job.yaml").read_text())["env"]["args"]["path"].startswith("inputs-")
    assert reply(url, "jobs", "status", job_id)["result"]["rounds"] == 20
    rows = {row["job_id"]: row["status"] for row in reply(url, "jobs", "list")}
    assert rows[job_id] == "completed"
    assert not [other for other in rows if other.startswith("pull-")]
    log = reply(url, "jobs", "logs", job_id)["logs"]
    assert "round 20/20" in log

    stored = b"".join(file.read_bytes() for file in run.rglob("*") if file.is_file())
    everything = Client(url).call("GET", "/api/jobs/")
    assert three_nodes.token not in log + json.dumps(everything) + stored.decode("latin-1")
    shutil.rmtree(project)
    shutil.rmtree(remote)
    assert reward_of(run.rename(tmp_path / "moved")) == 1
    with pytest.raises(fedrl.RunError, match="There is no run at"):
        pulled(url, job_id, run)
    assert not run.exists()


def test_dqn_samples_on_a_remote_runner(url, tmp_path):
    algorithm = {"name": "dqn", "steps": 1500, "learning_starts": 100, "hidden": [16], "lr": 0.01}
    (witness := tmp_path / "witness").mkdir()
    job = {"algorithm": algorithm, "resources": {"env_runners": 1}}
    file = write_project(tmp_path / "project", job, witness=str(witness))

    done = command("submit", file, "--address", url, "--out", tmp_path / "remote")

    assert done.returncode == 0, done.stderr
    assert "Trained dqn on market:Market-v0" in done.stdout
    assert sum("runtime_resources" in file.read_text() for file in witness.iterdir()) == 2
    assert reward_of(pulled(url, done.stdout.partition("jobs pull ")[2].split()[0], tmp_path / "run")) == 1


def test_a_search_over_data_files_comes_back_with_its_winner(url, tmp_path):
    search = {"seeds": 1, "search": {"env.args.path": ["data/prices.txt", "../outside.txt"]}}
    job = write_project(tmp_path / "project", {**IN_PROCESS, **search})
    (tmp_path / "outside.txt").write_text("3 0 0")

    result = reply(url, "submit", job, "--out", tmp_path / "remote")

    assert result["trial_counts"] == {"completed": 2}
    run = pulled(url, result["job_id"], tmp_path / "run")
    (tmp_path / "outside.txt").unlink()
    assert reward_of(run / "best") == 3


def test_seeds_from_python_and_a_large_run(url, tmp_path):
    lines, remote = [], tmp_path / "remote"
    overrides = ["seeds=2", "algorithm.rounds=3"]

    result = fedrl.submit("demo", url, overrides=overrides, out=remote, echo=lines.append)

    assert [seed["status"] for seed in result.seeds] == ["completed", "completed"]
    assert f"Run directory: {remote}" in lines
    (remote / "large.bin").write_bytes(large := os.urandom(2**20) * 101)
    run = pulled(url, result.job_id, tmp_path / "run")
    assert (run / "large.bin").read_bytes() == large
    assert policy_bytes(run / "seed-1") == policy_bytes(remote / "seed-1")
    with pytest.raises(InputError, match="occupied"):
        pulled(url, result.job_id, run)


def test_a_stopped_job_goes_on_to_the_same_bits_here_and_there(url, tmp_path):
    job, remote = write_project(tmp_path / "project", IN_PROCESS), tmp_path / "remote"
    endless = ["algorithm.rounds=100_000_000", "evaluation.every=0"]
    job_id = reply(url, "submit", job, *endless, "--out", remote, "--detach")["job_id"]
    with pytest.raises(InputError, match="under way"):
        RemoteJob(Client(url), job_id).resumed()

    assert reply(url, "jobs", "stop", job_id)["status"] == "stopped"

    assert command("jobs", "logs", job_id, "--follow", "--address", url).returncode == 130
    run = pulled(url, job_id, tmp_path / "run")
    assert result_of(run)["status"] == "interrupted"
    rounds = result_of(run)["rounds"]
    more = f"algorithm.rounds={rounds + 5}"
    shutil.rmtree(job.parent)
    here = command("resume", run, more, "--trust")
    assert here.returncode == 0, here.stderr
    there = reply(url, "jobs", "resume", job_id, more)
    assert (there["resumed_from"], there["rounds"]) == (rounds, rounds + 5)
    assert metrics(run)[-1]["rounds"] == rounds + 5
    assert list(fedrl.load_policy(run).probabilities(0)) == list(fedrl.load_policy(remote).probabilities(0))


def test_a_failure_on_the_cluster_has_the_jobs_own_status(url, tmp_path):
    job = write_project(tmp_path / "project", IN_PROCESS, label="refuse")

    done = command("submit", job, "--address", url, "--out", tmp_path / "remote")

    assert done.returncode == 2
    assert done.stderr.count("the market is closed here") == 1
    assert list_jobs(Client(url))[-1]["status"] == "failed"
    assert not (tmp_path / "remote").exists()


@pytest.mark.parametrize(("token", "message"), [("wrong-token", "refused the token"), ("", "needs a token")])
def test_a_bad_token_is_named_and_not_shown(url, tmp_path, monkeypatch, token, message):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)

    done = command("jobs", "list", "--address", url)

    assert done.returncode == 2
    assert message in done.stderr
    assert "wrong-token" not in done.stderr


@pytest.mark.parametrize("job_id", ["missing", "../version"])
def test_an_unknown_id_is_refused(url, job_id):
    with pytest.raises(InputError, match="jobs list"):
        RemoteJob(Client(url), job_id).status()


def test_a_strategy_of_the_users_own_is_sent_and_gives_the_same_bits(url, tmp_path):
    short = ["algorithm.rounds=3", "resources.actors=2"]
    result = reply(url, "submit", EXAMPLE / "job.yaml", *short, "--out", tmp_path / "remote")
    here = fedrl.train(EXAMPLE / "job.yaml", tmp_path / "here", overrides=[short[0], "resources.actors=0"])
    pulled(url, result["job_id"], tmp_path / "run")
    assert policy_bytes(tmp_path / "run") == policy_bytes(here.directory)
