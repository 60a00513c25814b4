"""A command whose output nobody reads any more."""

import subprocess

import pytest
from support.jobs import FEDRL, job, result_of, write_job

NOISY = """
import os, subprocess, time
import gymnasium as gym

class Noisy(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        print("first", flush=True)
        while not os.path.exists("reader-left"):
            time.sleep(0.01)
        return 0, {}

    def step(self, action):
        print("from Python")
        os.write(1, b"from native code" * 9000)
        subprocess.run("echo from a child >&2", shell=True, check=True)
        return 0, 1.0, True, False, {}

gym.register("Noisy-v0", Noisy)
"""


@pytest.mark.parametrize(("override", "status"), [("seed=0", 0), ("env.args.unknown=1", 2)])
def test_the_run_goes_on_and_its_status_is_its_own(tmp_path, override, status):
    (tmp_path / "noisy.py").write_text(NOISY)
    write_job(tmp_path, job("noisy:Noisy-v0", "q-learning", steps=20))
    arguments = [*FEDRL, "train", "job.yaml", override, "--out", "run"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        if status == 0:
            assert process.stdout.readline()
        process.stdout.close()
        (tmp_path / "reader-left").touch()
    assert process.returncode == status
    assert status or result_of(tmp_path / "run")["status"] == "completed"
