"""What a client sends, refuses and unpacks. A small server stands in for the cluster."""

import io
import json
import os
import platform
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import numpy as np
import pytest
from support.jobs import bandit_job, command, write_job
from support.projects import write_project

import fedrl
from fedrl.core.environments import make_env
from fedrl.core.finite_models import finite_model
from fedrl.errors import InputError, RunError
from fedrl.job.document import parse
from fedrl.job.load import load_job
from fedrl.service import client, packages
from fedrl.service.client import Client
from fedrl.service.inputs import job_files
from fedrl.service.pull import unpack
from fedrl.user_code import module_files, user_modules

INPUTS = "inputs-0123456789abcdef"


class Dashboard(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.add(self.headers["Authorization"])
        replies = {
            "/api/version": {"ray_version": self.server.ray},
            "/api/v0/cluster_metadata": {"data": {"pythonVersion": self.server.python}},
        }
        self.reply(200 if self.path in replies else 404, replies.get(self.path))

    def do_PUT(self):
        self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, {})

    do_POST = do_PUT

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def dashboard():
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        server.ray, server.python = version("ray"), platform.python_version()
        server.url, server.received, server.tokens = f"http://127.0.0.1:{server.server_port}", [], set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": ["env.id=Missing-v0"]}, "no env is registered"),
        ({"overrides": ["search.algorithm.gamma=[0.5, 2]"]}, "algorithm.gamma=2"),
        ({"pip": ["--index-url=x"]}, "one requirement"),
        ({"pip": ["a\nb"]}, "one requirement"),
        ({"pip": ["a==${RAY_AUTH_TOKEN}"]}, "one requirement"),
        ({"out": "s3://key:secret@bucket/run"}, "credentials"),
    ],
)
def test_a_mistake_is_found_before_anything_is_sent(dashboard, options, message):
    with pytest.raises(InputError, match=message):
        fedrl.submit("demo", dashboard.url, **options)
    assert not dashboard.received


@pytest.mark.parametrize(("name", "release"), [("Ray", "2.9.3"), ("Python", "3.9.1")])
def test_a_version_that_cannot_work_is_named(dashboard, name, release):
    setattr(dashboard, name.lower(), release)
    with pytest.raises(InputError, match=f"The cluster has {name} {release}"):
        fedrl.submit("demo", dashboard.url)


def test_the_request_has_pip_packages_and_no_token(dashboard, tmp_path, caplog):
    dashboard.python = "3.99.0"
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray" / "auth_token").write_text("from-the-file\n")

    result = fedrl.submit("demo", dashboard.url, pip=["pygame>=2; os_name == 'posix'"], detach=True)

    request = json.loads(dashboard.received[-1])
    assert request["submission_id"] == result.job_id
    assert request["runtime_env"]["pip"]["packages"] == ["pygame>=2; os_name == 'posix'"]
    assert dashboard.tokens == {"Bearer from-the-file"}
    assert b"from-the-file" not in dashboard.received[-1]
    assert "The cluster has Python 3.99.0" in caplog.text


@pytest.mark.parametrize("limit", ["_MOST_ZIPPED", "_MOST_UNZIPPED"])
def test_too_much_data_is_refused_with_the_largest_file(dashboard, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(packages, limit, 2**20)
    job = bandit_job(tmp_path, [[1, 0]])
    job["agents"].append({"args": {"path": str(tmp_path / "large.npz")}})
    rewards = np.random.default_rng(0).random((1, 300_000))
    np.savez(tmp_path / "large.npz", transitions=np.ones((1, 300_000, 1)), rewards=rewards)
    del job["agents"][0]
    with pytest.raises(InputError, match=r"limit is 1 MiB. The largest is .*large.npz"):
        fedrl.submit(job, dashboard.url)
    assert not dashboard.received


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "no answer in time")])
def test_a_closed_or_silent_port_is_reported(monkeypatch, listens, cause):
    monkeypatch.setattr(client, "_GREETING_SECONDS", 0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with pytest.raises(InputError, match=f"Cannot reach .*{cause}"):
            Client(f"127.0.0.1:{port.getsockname()[1]}")


@pytest.mark.parametrize(
    "address", [None, "ray://127.0.0.1:1", "http://me:secret@127.0.0.1:1", "127.0.0.1:x"]
)
def test_an_address_is_a_plain_url(address):
    with pytest.raises(InputError, match="--address needs the URL") as failure:
        Client(address)
    assert "secret" not in str(failure.value)


def test_modules_are_followed_through_their_imports(tmp_path):
    sources = {
        "entry.py": "import json, numpy, fedrl\nfrom kit import part\nregister(entry_point='named:Env')",
        "kit/__init__.py": "from . import part",
        "kit/part.py": "def late():\n    import lazy.deep\n    importlib.import_module('dynamic')",
        "kit/table.csv": "",
        "lazy/deep.py": "import entry",
        "named.py": "",
        "dynamic.py": "",
    }
    others = [
        "unused.py",
        "numpy/notes.py",
        "lazy/big.bin",
        "kit/.env",
        "kit/run/job.yaml",
        "kit/run/metrics.jsonl",
    ]
    for name, text in (sources | dict.fromkeys(others, "")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    job = load_job({"env": {"id": "entry:Env-v0"}, "algorithm": {"name": "dqn"}, "code": str(tmp_path)})
    assert set(module_files(user_modules(job))) == set(sources)


def test_files_of_one_name_stay_apart_and_directories_go_whole(tmp_path):
    file = write_project(tmp_path / "project", other_file="../prices.txt", maps_dir="maps")
    (tmp_path / "prices.txt").write_text("other")
    (tmp_path / "project" / "maps").mkdir()
    (tmp_path / "project" / "maps" / "a.txt").write_text("map")

    files = job_files(load_job(file))

    args = parse(files["job.yaml"])["env"]["args"]
    places = args["path"], args["other_file"], f"{args['maps_dir']}/a.txt"
    assert [files[place].read_text() for place in places] == ["0 0.25 1", "other", "map"]


def test_a_worker_finds_data_in_its_own_copy_of_the_inputs(tmp_path, monkeypatch):
    (tmp_path / INPUTS).mkdir()
    job = load_job(bandit_job(tmp_path / INPUTS, [[7, 0]]))
    monkeypatch.syspath_prepend(tmp_path)
    env = make_env(job, {"path": f"{tmp_path}/on-the-head/{INPUTS}/site-0.npz"})
    assert finite_model(env).rewards.max() == 7


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("{folder}/outside", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_an_archive_holds_only_files_of_its_own(tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(folder=tmp_path))
    member.type, member.linkname = kind, "../outside"
    with tarfile.open(tmp_path / "run.tar", "w") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(RunError, match="unsafe entry"):
        unpack(tmp_path / "run.tar", tmp_path / "run")
    assert [entry.name for entry in tmp_path.iterdir()] == ["run.tar"]


def test_a_pulled_policy_imports_its_network_from_the_run(tmp_path):
    code = tmp_path / "cache" / INPUTS / "code"
    code.mkdir(parents=True)
    (code / "sent_net.py").write_text(
        "from torch.nn import Linear\nNet = lambda shape, size: Linear(4, size)"
    )
    algorithm = {"name": "dqn", "steps": 10, "module": "sent_net:Net"}
    job = {"env": {"id": "CartPole-v1"}, "algorithm": algorithm, "code": str(code)}
    assert command("train", write_job(tmp_path, job), "--out", tmp_path / "run").returncode == 0
    code.parent.rename(tmp_path / "run" / INPUTS)

    assert fedrl.load_policy(tmp_path / "run", trust=True).scorer.code == str(
        tmp_path / "run" / INPUTS / "code"
    )
