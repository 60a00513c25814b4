"""The driver or its disk fails, and `fedrl resume` goes on to the same bits."""

import resource
import shutil
import subprocess

import pytest
from support import faults
from support.jobs import FEDRL, command, metrics, policy_bytes, random_job, result_of, write_job

import fedrl
from fedrl.runs import clock

JOB = {**random_job(2, rounds=400), "evaluation": {"every": 50}, "checkpoint": {"every": 20}}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return fedrl.train(JOB, tmp_path_factory.mktemp("undisturbed")).directory


def assert_resumes(directory, reference):
    resumed = fedrl.resume(directory)
    assert (policy_bytes(directory), metrics(directory)) == (policy_bytes(reference), metrics(reference))
    return resumed.resumed_from


def assert_one_message(done, cause):
    [message] = [line for line in done.stderr.splitlines() if not line.startswith("round")]
    assert done.returncode == 1
    assert message.startswith("Error: Cannot write")
    assert cause in message
    assert "fedrl resume" in message


def test_dqn_has_the_same_bits_after_sigkill(tmp_path):
    outcome = faults.disturb_dqn(tmp_path, kills=1, seed=0)
    assert (len(outcome.recoveries), outcome.differences) == (1, [])


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, undisturbed):
    disk = tmp_path / "disk"
    disk.mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=64k tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode:
        pytest.skip("needs a mount namespace")
    script = f'{mount} && "$@"; status=$?; cp -a disk/run run; exit $status'
    train = [*FEDRL, "train", write_job(tmp_path, JOB), "--out", disk / "run"]
    done = subprocess.run([*private, script, "sh", *train], cwd=tmp_path, capture_output=True, text=True)
    assert_one_message(done, "No space left on device")
    assert 0 < assert_resumes(tmp_path / "run", undisturbed) < 400


def test_a_file_size_limit_keeps_the_last_checkpoint(tmp_path, undisturbed):
    limit = (undisturbed / "metrics.jsonl").stat().st_size // 2
    out = tmp_path / "run"
    done = command(
        *("train", write_job(tmp_path, JOB), "--out", out),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert_one_message(done, "File too large")
    assert result_of(out)["status"] == "failed"
    assert 0 < assert_resumes(out, undisturbed) < 400


def test_a_run_killed_before_its_job_was_written_is_not_in_the_way(tmp_path):
    for name, text in {".lock": "", "metrics.jsonl": "", ".job.yaml.draft": "env:"}.items():
        (tmp_path / name).write_text(text)
    assert fedrl.train(JOB, tmp_path, overrides=["algorithm.rounds=2"]).status == "completed"


def test_someone_elses_metrics_are_in_the_way(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("{}\n")
    with pytest.raises(fedrl.InputError, match="occupied"):
        fedrl.train(JOB, tmp_path)


def test_a_run_killed_in_its_first_checkpoint_starts_again(tmp_path, undisturbed):
    for name in ("job.yaml", "metrics.jsonl"):
        shutil.copy(undisturbed / name, tmp_path)
    torn = tmp_path / "checkpoints" / ".000000000000007.safetensors.draft"
    torn.parent.mkdir()
    torn.write_bytes(b"half")
    assert assert_resumes(tmp_path, undisturbed) == 0
    assert not torn.exists()


@pytest.mark.parametrize(
    ("seconds", "cost", "wait"), [(None, 0.01, 10), (None, 2, 400), (None, 60, 600), (3, 2, 3)]
)
def test_slow_checkpoints_are_spaced_out_by_default(monkeypatch, seconds, cost, wait):
    now = 0.0
    monkeypatch.setattr(clock, "monotonic", lambda: now)
    schedule = clock.CheckpointClock(seconds)
    with schedule.saving():
        now += cost
    now += wait - 0.1
    assert not schedule.due()
    now += 0.2
    assert schedule.due()
