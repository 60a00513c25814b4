"""Which arguments are paths, and which changes a run that has begun takes."""

import shutil

import pytest
from support.jobs import bandit_job, job, write_job

import fedrl
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.job.load import dump_job, load_job
from fedrl.service.inputs import job_files


def planning(**args):
    return job("Some-v0", "value-iteration", args)


def test_a_word_is_a_path_only_if_its_name_or_the_disk_says_so(tmp_path, monkeypatch):
    for folder in ("home/east", "home/levels", "elsewhere/spiral"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("maze.txt", "loop.py"):
        (tmp_path / "home" / file).touch()
    monkeypatch.chdir(tmp_path / "elsewhere")
    texts = {
        "wind_dir": "east",
        "face_dir": "N/A",
        "spin_dir": "22.5",
        "flight_path": "spiral",
        "path": "loop",
    }
    texts |= {"a_file": "${env:DATA}/a.csv", "b_file": "s3://b/c.csv", "start_dir": 2}
    paths = {"site_dir": "east", "maps_dir": "levels", "log_dir": "new", "c_path": "maze", "d_dir": "./up"}
    loaded = load_job(write_job(tmp_path / "home", planning(**texts, **paths)))
    assert loaded.env.args == texts | {name: str(tmp_path / "home" / path) for name, path in paths.items()}
    (tmp_path / "job.yaml").write_text(dump_job(loaded))
    assert load_job(tmp_path / "job.yaml") == loaded
    sent = job_files(loaded.model_copy(update={"code": None}))["job.yaml"].decode()
    assert "wind_dir: east" in sent
    assert "maps_dir: inputs-" in sent


@pytest.mark.parametrize(
    ("old", "new"), [(0, 2), (None, 2), ("left", "right"), ("/a/left", "left"), (1, "1")]
)
def test_an_argument_that_is_no_path_cannot_change(old, new):
    begun = fixed_settings(load_job(planning(agent_start_dir=old)))
    check_same_training(begun, load_job(planning(agent_start_dir=old)))
    with pytest.raises(fedrl.InputError, match=r"env\.args\.agent_start_dir cannot change"):
        check_same_training(begun, load_job(planning(agent_start_dir=new)))


def test_the_settings_of_version_0_1_still_match():
    args = {"path": None, "agent_start_dir": None, "password": "swordfish"}
    begun = {"env": {"id": "Some-v0", "args": args}, "seeds": None, "algorithm.name": "value-iteration"}
    now = {"path": "m.npz", "agent_start_dir": 3, "password": "swordfish"}
    check_same_training(begun, load_job(planning(**now)))
    with pytest.raises(fedrl.InputError, match="password cannot change"):
        check_same_training(begun, load_job(planning(**now | {"password": "other"})))


def test_data_may_move(tmp_path):
    fedrl.train(bandit_job(tmp_path, [[0, 1]], rounds=2), tmp_path / "run")
    moved = shutil.move(tmp_path / "site-0.npz", tmp_path / "moved.npz")
    overrides = [f"agents.0.args.path={moved}", "algorithm.rounds=3"]
    assert fedrl.resume(tmp_path / "run", overrides=overrides).rounds == 3
