"""cluster/local.py, run as a user would."""

import json
import os
import stat
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

SCRIPT = Path(__file__).parents[2] / "cluster" / "local.py"


@pytest.fixture
def local(tmp_path):
    (tmp_path / "home").mkdir()
    bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}

    def run(*arguments, state="state", **variables):
        command = [sys.executable, SCRIPT, *arguments, "--dir", tmp_path / state]
        env = bare | {"HOME": str(tmp_path / "home")} | variables
        return subprocess.run(command, env=env, capture_output=True, text=True)

    yield run
    for state in ("joined", "state"):
        run("stop", state=state)


def jobs_api_status(url, token):
    request = urllib.request.Request(f"{url}/api/jobs/", headers={"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def family(nodes):
    supervisors = [psutil.Process(node["pid"]) for node in nodes]
    return supervisors + [
        child for supervisor in supervisors for child in supervisor.children(recursive=True)
    ]


def test_a_cluster_is_private_and_leaves_nothing_behind(local, tmp_path):
    started = local("start", "--workers", "1", "--cpus", "1")
    assert (started.returncode, started.stderr) == (0, "")
    facts = json.loads(local("status", "--json").stdout)
    token_file = Path(facts["token_file"])
    token, processes = token_file.read_text(), family(facts["nodes"])

    assert [(node["role"], node["running"]) for node in facts["nodes"]] == [("head", True), ("worker", True)]
    assert all(fact in started.stdout for fact in (facts["address"], facts["jobs_url"], str(token_file)))
    assert token not in started.stdout
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert [jobs_api_status(facts["jobs_url"], key) for key in (token, "wrong")] == [200, 403]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "UsageStatsHead" not in Path(facts["nodes"][0]["logs"], "dashboard.log").read_text()
    assert local("start").returncode == 2

    joining = ("start", "--workers", "1", "--join", facts["address"], "--json")
    joined = json.loads(local(*joining, state="joined", RAY_AUTH_TOKEN=token).stdout)
    [worker] = joined["nodes"]
    assert worker["address"] == facts["address"]
    assert local("stop", state="joined").returncode == 0
    assert local("status").returncode == 0

    assert local("stop").returncode == 0
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert not any(Path(node["logs"]).exists() for node in [*facts["nodes"], worker])
    assert not token_file.exists()
    assert list((tmp_path / "home").iterdir()) == []
    assert local("status").returncode == 1


def test_stop_spares_a_process_that_has_taken_a_supervisors_number(local, tmp_path):
    (tmp_path / "state").mkdir()
    waiting = [sys.executable, "-c", "input()", "fedrl.runtime.head"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE) as other:
        record = {"role": "head", "pid": other.pid, "born": -100}
        (tmp_path / "state" / "ray-node-000.json").write_text(json.dumps(record))
        assert json.loads(local("stop", "--json").stdout) == {"stopped": 0}
        other.communicate(b"\n")
    assert other.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", "-1"], "whole number"),
        (["--port", "99999"], "Cannot listen"),
        (["--join", "127.0.0.1:1"], "RAY_AUTH_TOKEN"),
    ],
)
def test_a_bad_start_is_refused(local, arguments, message):
    done = local("start", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
