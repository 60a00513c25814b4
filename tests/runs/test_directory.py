"""What a run directory holds, and who may write to it."""

import numpy as np
import pytest
from support.jobs import metrics, policy_bytes, random_job, result_of

import fedrl
from fedrl.storage import archive
from fedrl.storage.atomic import replacing


def test_a_run_records_itself(tmp_path):
    rows = []
    result = fedrl.train(random_job(3, rounds=40, horizon=7), tmp_path / "run", callback=rows.append)
    assert result == result_of(result.directory)
    assert (result.status, result.rounds, result.env_steps) == ("completed", 40, 40 * 3 * 10 * 32 * 7)
    assert result.gap == pytest.approx(result.optimal_value - result.value)
    assert rows == metrics(result.directory)
    assert [row["rounds"] for row in rows] == list(range(1, 41))
    assert [row["rounds"] for row in rows if "gap" in row] == list(range(2, 41, 2))
    again = fedrl.train(result.directory / "job.yaml", tmp_path / "again")
    assert policy_bytes(again.directory) == policy_bytes(result.directory)


def test_an_occupied_directory_is_refused_and_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(fedrl.InputError, match="occupied"):
            fedrl.train(random_job(), out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_a_run_has_one_writer(tmp_path):
    def intrude(row):
        fedrl.resume(tmp_path / "run")

    with pytest.raises(fedrl.InputError, match="Another process"):
        fedrl.train(random_job(), tmp_path / "run", callback=intrude)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.json", "old")]


def test_an_archive_keeps_arrays_and_values(tmp_path):
    columns = np.arange(6, dtype=np.int16).reshape(2, 3).T
    archive.save(
        tmp_path / "a", "checkpoint", {"big": 2**100, "list": [{"x": columns}, None, np.float64(0.1)]}
    )
    content = archive.load(tmp_path / "a", "checkpoint")
    np.testing.assert_array_equal(content["list"].pop(0)["x"], columns, strict=True)
    assert content == {"big": 2**100, "list": [None, 0.1]}


def test_a_newer_format_is_refused_as_such(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 99)
        archive.save(tmp_path / "policy.safetensors", "policy", {})
    with pytest.raises(fedrl.InputError, match="newer fedrl"):
        fedrl.load_policy(tmp_path)
