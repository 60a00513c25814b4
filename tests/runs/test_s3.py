"""Runs on S3, against moto's server on loopback."""

import http.client
import os
import pickle
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
import pytest
from support.jobs import FEDRL, command, metrics, policy_bytes, random_job, result_of, write_job

import fedrl
from fedrl.job.load import dump_job, load_job
from fedrl.storage import lease, staging
from fedrl.storage.directory import RunDirectory
from fedrl.storage.lease import Lease
from fedrl.storage.location import put_file, readable
from fedrl.storage.mirror import Mirror
from fedrl.storage.s3 import Prefix, StorageError

JOB = {**random_job(2, rounds=30), "evaluation": {"every": 10}, "checkpoint": {"every": 10}}
SECRET = "a-secret-that-must-not-show"
SERVER = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module", autouse=True)
def port():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if re.match(r"(?i)aws_|.*_proxy$", name)]:
            patch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
            port = int(server.stdout.readline())
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            boto3.Session().client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="runs")
            yield port


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which runs are staged."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def uri():
    return f"s3://runs/{secrets.token_hex(4)}/a run"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return fedrl.train(JOB, tmp_path_factory.mktemp("whole")).directory


def assert_same_run(location, reference):
    with readable(location) as run:
        assert policy_bytes(run) == policy_bytes(reference)
        assert metrics(run) == metrics(reference)
        assert result_of(run)["status"] == "completed"


def test_train_resume_load_and_add_a_file(uri, whole, temporary):
    assert fedrl.train(JOB, uri + "/", overrides=["algorithm.rounds=20"]).directory == uri
    with pytest.raises(fedrl.InputError, match=f"{uri} is occupied.*fedrl resume"):
        fedrl.train(JOB, uri)
    assert fedrl.resume(uri, overrides=["algorithm.rounds=30"]).resumed_from == 20
    assert_same_run(uri, whole)
    assert sorted(int(Path(name).stem) for name in Prefix(f"{uri}/checkpoints").files()) == [20, 30]
    for address in (uri, f"{uri}/policy.safetensors"):
        assert (fedrl.load_policy(address).scores(0) == fedrl.load_policy(whole).scores(0)).all()

    assert put_file(uri, "report.html", b"<p>") == f"{uri}/report.html"
    with readable(uri) as run:
        assert (run / "report.html").read_bytes() == b"<p>"
        assert not (run / "checkpoints").exists()
    assert not [name for name in Prefix(uri).files() if name.startswith(".")]
    assert not list(temporary.glob("fedrl-*"))


def test_a_local_run_is_read_and_added_to_in_place(tmp_path):
    assert put_file(tmp_path, "report.html", b"<p>").read_bytes() == b"<p>"
    with readable(str(tmp_path)) as run:
        assert run == tmp_path


def test_seeds_are_uploaded_and_more_can_be_added(uri, whole):
    fedrl.train({**JOB, "seeds": 1}, uri)
    assert len(fedrl.resume(uri, overrides=["seeds=2"]).seeds) == 2
    assert_same_run(f"{uri}/seed-0", whole)
    assert "seed-1/policy.safetensors" in Prefix(uri).files()


def test_the_copy_can_be_resumed_after_any_request(uri, tmp_path, whole):
    """Each state that the server passes through is what a kill at that moment would leave."""
    objects, states, folder = {}, [], tmp_path / "run"

    class Recorder:
        def write(self, name, content):
            objects[name] = content
            states.append(dict(objects))

        def delete(self, name):
            del objects[name]
            states.append(dict(objects))

    mirror = Mirror(folder, Recorder(), lambda: None)
    fedrl.train(JOB, folder, callback=lambda row: row["rounds"] > 5 and mirror.push())
    mirror.push()
    assert len(states) > 10
    for number, state in enumerate(states):
        prefix = Prefix(f"{uri}/{number}")
        for name, content in state.items():
            prefix.write(name, content)
        newest = max((int(Path(name).stem) for name in state if name.startswith("checkpoints/")), default=0)
        assert fedrl.resume(prefix.uri).resumed_from == newest
        assert_same_run(prefix.uri, whole)


def test_a_killed_command_holds_its_run_until_it_dies(uri, tmp_path, temporary):
    job = write_job(tmp_path, {**JOB, "checkpoint": {"seconds": 0.01}})
    arguments = [*FEDRL, "train", job, "algorithm.rounds=1e9", "--out", uri]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        try:
            while "policy.safetensors" not in Prefix(uri).files():
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.1)
            with pytest.raises(fedrl.InputError, match=f"Another process is writing to {uri}"):
                fedrl.resume(uri)
        finally:
            process.kill()
    reached = max(int(Path(name).stem) for name in Prefix(f"{uri}/checkpoints").files())
    budget = f"algorithm.rounds={reached + 5}"
    resumed = command("resume", uri, budget)
    assert f"resumed from {reached:,}" in resumed.stdout
    assert f"Saved in '{uri}'" in resumed.stdout
    assert_same_run(uri, fedrl.train(job, tmp_path / "whole", overrides=[budget]).directory)
    assert not list(temporary.glob("fedrl-*"))


def test_a_lease_from_another_machine_holds_while_it_is_renewed(uri, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr(lease, "_alive_here", lambda name: None)
    with Lease.held(Prefix(uri)) as first:
        with pytest.raises(fedrl.InputError, match="Another process"), Lease.held(Prefix(uri)):
            pass
        first.check()


def test_a_silent_holder_loses_its_lease_and_finds_out(uri, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr(lease, "_alive_here", lambda name: None)
    monkeypatch.setattr(Lease, "_keep", lambda self, ended: None)
    with Lease.held(Prefix(uri)) as first, Lease.held(Prefix(uri)) as second:
        with pytest.raises(fedrl.RunError, match="taken over"):
            first.check()
        second.check()


@pytest.mark.parametrize("rounds", [30, 10**9])
def test_a_failed_upload_fails_the_run_and_loses_nothing(uri, tmp_path, monkeypatch, rounds):
    def fail(*_):
        raise StorageError("The server is gone.")

    monkeypatch.setattr(staging, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(staging, "SECONDS_BETWEEN_UPLOADS", 0.01)
    monkeypatch.setattr(Mirror, "_send", fail)
    rows = []
    with pytest.raises(fedrl.RunError, match="The server is gone") as failure:
        fedrl.train(JOB, uri, overrides=[f"algorithm.rounds={rounds}"], callback=rows.append)
    kept = Path(re.search(r"kept in (.*), and", str(failure.value))[1])
    resumed = fedrl.resume(kept, overrides=[f"algorithm.rounds={rows[-1]['rounds'] + 1}"])
    assert resumed.resumed_from == rows[-1]["rounds"]


def test_a_short_outage_is_ridden_out(uri, whole, monkeypatch):
    write, failures = Prefix.write, [StorageError("Busy.")] * 2

    def flaky(prefix, name, content):
        if name == "policy.safetensors" and failures:
            raise failures.pop()
        write(prefix, name, content)

    monkeypatch.setattr(staging, "SECONDS_BETWEEN_UPLOADS", 0.01)
    monkeypatch.setattr(Prefix, "write", flaky)
    fedrl.train(JOB, uri)
    assert not failures
    assert_same_run(uri, whole)


def test_a_search_keeps_its_checkpoints_on_the_server(uri):
    tune = {"stages": 2, "scheduler": "asha"}  # which hears of each stage, however short
    search = {"search": {"algorithm.lr": [0.5]}, "tune": tune, "checkpoint": {"seconds": 1e-6}}
    stored = {}

    def look(trial):
        prefix = Prefix(f"{uri}/tune")
        for name in prefix.files():
            with prefix.filesystem.open_input_stream(f"{prefix.path}/{name}") as file:
                stored[name] = file.read()

    result = fedrl.tune({**JOB, **search, "seeds": 1}, uri, callback=look)
    assert result.directory == uri
    assert any(name.endswith("trial.safetensors") for name in stored)
    for form in (SECRET, SECRET.encode().hex()):
        assert not any(form.encode() in content for content in stored.values())
    assert not Prefix(f"{uri}/tune").files()
    assert {"trials.csv", "best/.origin"} <= Prefix(uri).files().keys()
    assert fedrl.load_policy(f"{uri}/best").probabilities(0).sum() == pytest.approx(1)


def test_the_file_system_pickles_without_credentials(uri):
    prefix = Prefix(uri)
    prefix.write("file", b"content")
    pickled = pickle.dumps(prefix.filesystem)
    assert SECRET.encode() not in pickled
    assert pickle.loads(pickled).get_file_info(f"{prefix.path}/file").size == 7


def test_messages_name_the_address(uri, tmp_path, caplog):
    with pytest.raises(fedrl.InputError, match=f"no policy at {uri}/policy.safetensors"):
        fedrl.load_policy(uri)
    with pytest.raises(fedrl.InputError, match=f"{uri} is not a run directory"):
        fedrl.resume(uri)
    with RunDirectory.create(tmp_path / "run") as run:
        run.begin(dump_job(load_job(JOB)), 0)
    put_file(uri, "job.yaml", run.job_file.read_bytes())
    put_file(uri, "checkpoints/5.safetensors", b"torn")
    fedrl.resume(uri)
    assert f"{uri}/checkpoints/5.safetensors is damaged" in caplog.text


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("s3://missing/run", "Create the bucket"),
        (f"s3://tester:{SECRET}@runs/a", "no credentials"),
        (f"s3://runs/a?secret_key={SECRET}", "no credentials"),
        ("s3://runs/../a", "s3://BUCKET/PATH"),
        (Path("s3://runs/a"), "s3://BUCKET/PATH"),
        ("gs://runs/a", "not at gs://"),
    ],
)
def test_a_bad_address_is_refused(address, message):
    with pytest.raises(fedrl.InputError, match=message) as failure:
        fedrl.train(JOB, address)
    assert SECRET not in str(failure.value)


def test_an_unreachable_endpoint_is_named(uri, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(fedrl.InputError, match=f"{endpoint}.*Check AWS_ENDPOINT_URL"):
            fedrl.train(JOB, uri)


def test_a_wrong_key_is_named_but_not_shown(uri, port):
    def requests_before_checking_keys(count):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/moto-api/reset-auth", count, {"Content-Type": "text/plain"})
        connection.getresponse().close()

    requests_before_checking_keys("0")
    try:
        with pytest.raises(fedrl.InputError, match="Check AWS_ACCESS_KEY_ID") as failure:
            fedrl.train(JOB, uri)
    finally:
        requests_before_checking_keys("inf")
    assert SECRET not in str(failure.value)


def test_a_report_is_uploaded_with_the_run_and_can_be_written_again(uri):
    fedrl.train(JOB, uri)
    with readable(uri) as folder:
        uploaded = (folder / "report.html").read_bytes()
    put_file(uri, "report.html", b"stale")
    assert fedrl.report(uri)["file"] == f"{uri}/report.html"
    with readable(uri) as folder:
        assert (folder / "report.html").read_bytes() == uploaded
