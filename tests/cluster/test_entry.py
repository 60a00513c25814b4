"""What a submitted job does on the head before it trains. No cluster is needed for that."""

from contextlib import nullcontext

import pytest
from support.jobs import bandit_job

from fedrl.errors import InputError
from fedrl.job.load import load_job
from fedrl.service import entry
from fedrl.service.inputs import job_files
from fedrl.service.order import ORDER_FILE, Order
from fedrl.storage.directory import RunDirectory


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Where the order in the working directory wants its run."""
    files = job_files(load_job(bandit_job(tmp_path, [[1, 0]], rounds=2)))
    for place, source in {**files, ORDER_FILE: Order("begin", str(tmp_path / "run")).encoded()}.items():
        (file := tmp_path / "sent" / place).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(source if isinstance(source, bytes) else source.read_bytes())
    monkeypatch.chdir(tmp_path / "sent")
    monkeypatch.setattr(entry, "_as_driver", lambda folder: nullcontext())
    return tmp_path / "run"


def test_the_inputs_are_whole_before_there_is_a_run_to_resume(run, tmp_path, monkeypatch):
    begin, kept = RunDirectory.begin, []

    def looking(*arguments):
        kept.extend(file.read_bytes() for file in run.glob("inputs-*/**/*.npz"))
        begin(*arguments)

    monkeypatch.setattr(RunDirectory, "begin", looking)
    entry.carry_out(lambda progress: None)
    assert kept == [(tmp_path / "site-0.npz").read_bytes()]


def test_a_job_that_cannot_begin_leaves_no_inputs(run, tmp_path):
    next(tmp_path.glob("sent/**/*.npz")).write_text("damaged")
    with pytest.raises(InputError, match="site-0"):
        entry.carry_out(lambda progress: None)
    assert not run.exists()


def test_another_runs_inputs_are_left_alone(run):
    (theirs := run / "inputs-0123456789abcdef").mkdir(parents=True)
    (theirs / "data").touch()
    (run / "job.yaml").touch()
    with pytest.raises(InputError, match="occupied"):
        entry.carry_out(lambda progress: None)
    assert sorted(entry.name for entry in run.rglob("*")) == ["data", theirs.name, "job.yaml"]
