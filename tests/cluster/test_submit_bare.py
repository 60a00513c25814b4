"""A cluster that has fedrl's dependencies, but not fedrl."""

import json
import os
import shutil
import subprocess
import sys

from support.jobs import command
from support.projects import write_project

from fedrl.runtime.local import LocalCluster

# The nodes themselves are started by fedrl, so it is hidden only from workers and from jobs.
HIDE = """
import sys
from importlib.machinery import PathFinder


class OnlyIfSent:
    def find_spec(name, path=None, target=None):
        if name in ("fedrl", "fedrl_envs"):
            spec = PathFinder.find_spec(name)
            if spec is None or "runtime_resources" not in str(spec.origin):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)


if any(word.endswith(("default_worker.py", "carry-out")) for word in sys.orig_argv):
    sys.meta_path.insert(0, OnlyIfSent)
"""


def test_a_job_brings_fedrl_along_and_its_run_outlives_the_cache(tmp_path, monkeypatch):
    (tmp_path / "hide").mkdir()
    (tmp_path / "hide" / "sitecustomize.py").write_text(HIDE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hide"), prepend=os.pathsep)
    monkeypatch.setenv("FEDRL_RUNS", str(tmp_path / "runs"))
    monkeypatch.chdir(tmp_path)
    hidden = subprocess.run([sys.executable, "-m", "fedrl", "carry-out"], capture_output=True, text=True)
    assert "No module named 'fedrl'" in hidden.stderr

    with LocalCluster(workers=0, cpus=2) as nodes:
        options = {"env": os.environ | nodes.variables | {"RAY_API_SERVER_ADDRESS": nodes.dashboard_url}}
        done = command("submit", write_project(tmp_path / "project"), "--json", **options)

    assert done.returncode == 0, done.stderr
    shutil.rmtree(tmp_path / "project")
    run = tmp_path / "runs" / json.loads(done.stdout)["job_id"]
    resumed = command("resume", run, "algorithm.rounds=22", "resources.actors=0", "--trust", "--json")
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["resumed_from"] == 20
