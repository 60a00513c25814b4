"""Federations over gRPC and TLS, on loopback."""

import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from queue import Queue
from threading import Event

import numpy as np
import pytest
from grpc_tools import protoc
from support import faults
from support.faults import ENDLESS, reserved_address, saved_position, wait_for
from support.jobs import (
    EXAMPLE,
    bandit_job,
    command,
    federation,
    metrics,
    policy_bytes,
    random_job,
    result_of,
    rewarded,
    write_job,
)
from support.strategies import Remembering

import fedrl
from fedrl.algorithms.federated.specs import inspect_env
from fedrl.core.environments import make_env
from fedrl.core.sections import AgentSpec
from fedrl.errors import Interrupted
from fedrl.job.load import load_job
from fedrl.sites.agreement import introduce
from fedrl.sites.briefing import briefed
from fedrl.sites.join import _Site
from fedrl.transport.grpc import wire_pb2
from fedrl.transport.grpc.codec import unpack
from fedrl.transport.grpc.credentials import read_credentials
from fedrl.transport.grpc.link import Link, RejoinError
from fedrl.transport.grpc.wire_pb2 import Answer, Hello, Introduction


class Federation:
    def __init__(self, job, folder, threads, address):
        self.job, self.folder, self.threads, self.address = job, folder, threads, address
        self.files = fedrl.make_credentials(job, folder / "keys")
        ports = Queue()
        self.server = threads.submit(self.serve, listening=ports.put)
        assert address.endswith(f":{ports.get(timeout=60)}")

    def serve(self, **options):
        options |= {"credentials": self.files["server"], "listen": self.address}
        return fedrl.serve(self.job, self.folder / "server", **options)

    def join(self, number, job=None, credentials=None):
        options = {
            "credentials": credentials or self.files["sites"][f"agent-{number}"],
            "server": self.address,
        }
        return self.threads.submit(
            fedrl.join, job or self.job, self.folder / f"site-{number}", patience=30, **options
        )

    def link(self, number):
        return closing(
            Link(self.address, read_credentials(self.files["sites"][f"agent-{number}"], "site"), 5)
        )

    def result(self):
        return self.server.result(timeout=120)


@contextmanager
def serving(job, folder):
    threads = ThreadPoolExecutor(10)
    with reserved_address() as address:
        yield Federation(job, folder, threads, address)
        threads.shutdown()


def shared_scores(directory, observation):
    return fedrl.load_policy(directory).scores(observation).tobytes()


@pytest.mark.parametrize(
    ("job", "observation"),
    [
        (random_job(2, {"dynamics_heterogeneity": 0.5}, rounds=5, name="fedavg-pg"), 0),
        (random_job(2, rounds=5, hidden=[8], gradient="exact", lr=0.1), 0),
        (
            federation(
                "CartPole-v1", [{"weight": 3}, {"local_steps": 2}], rounds=3, fraction=0.5, personalize=2
            ),
            np.ones(4),
        ),
    ],
)
def test_sites_end_with_the_bits_and_scores_of_one_process(tmp_path, job, observation):
    with serving(job, tmp_path) as running:
        sites = [running.join(number) for number in range(2)]
        served, reference = running.result(), fedrl.train(job, tmp_path / "reference")
    assert served.agents == [pytest.approx(row) for row in reference.agents]
    assert served.env_steps == reference.env_steps
    for directory in (served.directory, *(site.result().directory for site in sites)):
        assert shared_scores(directory, observation) == shared_scores(reference.directory, observation)
    if job["algorithm"].get("personalize"):
        own = [
            fedrl.load_policy(run, "agent-1").scores(observation)
            for run in (tmp_path / "site-1", reference.directory)
        ]
        assert (own[0] == own[1]).all()


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("fast-fedpg", None),
        ("fedsvrpg:FedSVRPGM", EXAMPLE),
        ("strategies:Remembering", Path(faults.__file__).parent),
    ],
)
def test_the_commands_end_with_the_same_bits_though_a_site_and_then_the_server_are_killed(
    tmp_path, name, code
):
    job = {
        **random_job(2, name=name, rounds=ENDLESS),
        "checkpoint": {"every": 20},
        "evaluation": {"every": 50},
    }
    job["code"] = code and str(code)
    file, out = write_job(tmp_path, job), tmp_path / "server"
    files = json.loads(command("credentials", file, "--out", tmp_path / "keys", "--json").stdout)

    with reserved_address() as address, ExitStack() as stack:

        def start(verb, credentials, *arguments):
            return stack.enter_context(faults.running(verb, file, "--credentials", credentials, *arguments))

        def start_server(*overrides):
            return start("serve", files["server"], "--listen", address, "--out", out, *overrides)

        def start_site(name):
            return start("join", files["sites"][name], "--server", address, "--out", tmp_path / name)

        def kill_later(process):
            before = saved_position(out)
            wait_for(lambda: saved_position(out) > before + 20, server)
            process.kill()
            assert process.wait() == -9

        server, sites = start_server(), [start_site(name) for name in files["sites"]]
        kill_later(sites[1])
        sites[1] = start_site("agent-1")
        kill_later(server)
        saved = saved_position(out)
        budget = f"algorithm.rounds={saved + 5}"
        server = start_server(budget)
        assert [process.wait(300) for process in (server, *sites)] == [0, 0, 0]

    whole = fedrl.train(job, tmp_path / "whole", overrides=[budget]).directory
    assert {policy_bytes(tmp_path / name) for name in ("server", *files["sites"])} == {policy_bytes(whole)}
    assert [row["update_norm"] for row in metrics(out)] == [row["update_norm"] for row in metrics(whole)]
    assert result_of(out)["resumed_from"] == saved
    with pytest.raises(fedrl.InputError, match="fedrl serve"):
        fedrl.resume(out)


@pytest.mark.parametrize(("method", "finished"), [("update", 3), ("@score", 4)])
def test_a_server_that_is_stopped_while_it_waits_repeats_no_finished_step(
    tmp_path, monkeypatch, method, finished
):
    job = {**random_job(1, rounds=6), "evaluation": {"every": 1}}
    asks, released, answer = [], Event(), _Site._answer

    def stalling(site, participant, task, reply):
        if task.method == method and (tmp_path / "server/metrics.jsonl").read_text().count("\n") == 3:
            if not released.is_set():
                asks[0]()
            released.wait(60)
        return answer(site, participant, task, reply)

    monkeypatch.setattr(_Site, "_answer", stalling)
    monkeypatch.setattr("fedrl.runs.watcher.stop_requests", lambda ask: nullcontext(asks.append(ask)))
    with serving(job, tmp_path) as running:
        running.join(0)
        assert isinstance(running.server.exception(120), Interrupted)
        released.set()
        with pytest.raises(fedrl.InputError, match="gamma"):  # and the site waits on
            running.serve(overrides=["algorithm.gamma=0.5"])
        assert running.serve().resumed_from == finished
    whole = fedrl.train(job, tmp_path / "whole").directory
    assert policy_bytes(tmp_path / "site-0") == policy_bytes(whole)
    assert [row["rounds"] for row in metrics(tmp_path / "server")] == [1, 2, 3, 4, 5, 6]


def test_sites_hear_that_the_run_has_failed(tmp_path):
    job = federation("support.probes:Echo-v0", [rewarded("troubled", flag="", trouble="nan")] * 2, rounds=2)
    with serving(job, tmp_path) as running:
        for site in [running.join(0), running.join(1)]:
            with pytest.raises(fedrl.RunError, match=r"run on the server .* has failed"):
                site.result()
    assert "not finite" in str(running.server.exception())


def test_each_kind_of_refusal_is_clear_and_the_federation_goes_on(tmp_path, monkeypatch):
    job = random_job(2, rounds=3)
    strangers = fedrl.make_credentials(job, tmp_path / "other")["sites"]["agent-1"]
    monkeypatch.setattr("fedrl.transport.grpc.gateway.LIMITS", [("grpc.max_receive_message_length", 10_000)])
    with serving(job, tmp_path) as running:
        own = read_credentials(running.files["sites"]["agent-1"], "site")
        (tmp_path / "guess.json").write_text(json.dumps({**own, "token": "guess"}))
        with pytest.raises(fedrl.InputError, match="token is not one"):
            running.join(1, credentials=tmp_path / "guess.json").result()
        with pytest.raises(fedrl.InputError, match="certificate"):
            running.join(1, credentials=strangers).result()

        spaces = introduce(*inspect_env(load_job(job), AgentSpec(), network=False), with_dynamics=True)
        with running.link(0) as first, running.link(1) as link:
            with pytest.raises(fedrl.InputError, match="protocol 1, and the server 2"):
                link.call("Greet", Hello(protocol=1))
            with pytest.raises(fedrl.InputError, match="malformed"):
                link.call("Join", Introduction(actions=4))
            first.call("Join", spaces)
            for args, message in (({"states": 11}, "0 to 10"), ({"actions": 5}, "actions 0 to 4")):
                with pytest.raises(fedrl.InputError, match=f"agent-1 cannot share.*{message}"):
                    running.join(1, random_job(2, args)).result()

            session = link.call("Join", spaces).id
            while not (task := link.call("Poll", Answer(session=session))).id:
                pass
            right = {"session": session, "task": task.id, "round": task.round, "arrays": task.arrays}
            for wrong, message in (
                ({"arrays": task.arrays[:-8]}, "malformed"),
                ({"round": 7}, "round 7, and it is round 0"),
                ({"task": 99}, "never set"),
                ({"arrays": bytes(20_000)}, "larger than max"),
            ):
                with pytest.raises(fedrl.InputError, match=message):
                    link.call("Poll", Answer(**right | wrong))
            link.call("Join", spaces)
            with pytest.raises(fedrl.InputError, match="Another process has joined"):
                link.call("Poll", Answer(**right))

        running.join(0), running.join(1)
        assert policy_bytes(running.result().directory) == policy_bytes(
            fedrl.train(job, tmp_path / "alone").directory
        )


def test_a_quorum_begins_without_a_site_and_goes_on_past_a_slow_one(tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    agents = [{}, {}, rewarded("troubled", flag=str(flag), trouble="hang"), {}]
    job = federation("support.probes:Echo-v0", agents, gamma=0.5, rounds=300, timeout=1)
    with serving(job, tmp_path) as running:
        sites = [running.join(number) for number in range(3)]
        while not (tmp_path / "server/result.json").exists() or len(rows := running_rows(tmp_path)) < 3:
            time.sleep(0.01)
        flag.unlink()
        absences = [agent["absent_rounds"] for agent in running.result().agents]
    assert {"agent-2", "agent-3"} <= set(rows[2]["absent"])
    assert 3 <= absences[2] < absences[3] == 300
    assert sites[0].result().eval_return == 10


def test_a_site_that_is_slow_to_the_end_still_gets_the_policy(tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    job = federation(
        "support.probes:Echo-v0",
        [{}, rewarded("troubled", flag=str(flag), trouble="hang")],
        rounds=2,
        timeout=3,
        name="fedavg-pg",
    )
    with serving(job, tmp_path) as running:
        _, slow = running.join(0), running.join(1)
        wait_for((tmp_path / "server/report.html").exists)
        flag.unlink()
    assert (running.result().unscored, slow.result().algorithm) == (["agent-1"], "fedavg-pg")
    assert policy_bytes(slow.result().directory) == policy_bytes(running.result().directory)


def test_a_finished_run_is_left_alone_until_its_budget_grows(tmp_path):
    job = random_job(1, rounds=2)
    with serving(job, tmp_path) as running:
        running.join(0).result()
        first = running.result()
        assert running.serve() == first
        site = running.join(0, random_job(1, rounds=4))
        assert running.serve(overrides=["algorithm.rounds=4"]).resumed_from == 2
    assert policy_bytes(site.result().directory) == policy_bytes(
        fedrl.train(random_job(1, rounds=4), tmp_path / "whole").directory
    )
    with pytest.raises(fedrl.InputError, match="local directory"):
        fedrl.serve(job, "s3://bucket/run", credentials=running.files["server"])


def running_rows(folder):
    return [json.loads(line) for line in (folder / "server/metrics.jsonl").read_text().split("\n")[:-1]]


def test_no_reward_trajectory_or_name_of_code_crosses_the_wire(tmp_path, monkeypatch):
    sent, received, call = [], [], Link.call

    def tapped(self, name, message):
        sent.append(message)
        received.append(call(self, name, message))
        return received[-1]

    monkeypatch.setattr(Link, "call", tapped)
    site_job = {"env": {"id": "fedrl/RandomMDP-v0", "args": {"task": 5}}}
    server_job = {"agents": 1, "algorithm": {"name": "fast-fedpg", "rounds": 4}, "evaluation": {"every": 0}}
    with serving(server_job, tmp_path) as running:
        running.join(0, site_job).result()
    model = make_env(load_job({**random_job(), **site_job})).unwrapped.model
    wire = b"".join(message.SerializeToString() for message in sent)
    for secret in (*model.rewards.ravel(), *model.rows.data):
        assert secret.tobytes() not in wire
    assert b"Random" not in wire

    # 14,688 steps go into each gradient, and all that leaves is one vector of 40 numbers, or two scores.
    answers = [message for message in sent if isinstance(message, Answer) and message.task]
    sizes = [sum(map(np.size, unpack(answer.arrays).values())) for answer in answers]
    assert sizes == [40] * 8 + [1] * 3 + [0, 2]
    assert [field.name for field in Answer.DESCRIPTOR.fields] == [
        "session",
        "task",
        "round",
        "arrays",
        "env_steps",
        "lost",
    ]
    assert "Random" not in (tmp_path / "server/job.yaml").read_text()
    [briefing] = [message.briefing for message in received if getattr(message, "briefing", "")]
    assert set(re.findall(r': "(.*?)"', briefing)) == {"fast-fedpg", "relu", "sampled", "sgd", "mean"}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("gamma", 7, "gamma should be less than 1"),
        ("name", "os:system", "Name your copy"),
        ("module", "os:system", None),
    ],
)
def test_a_site_validates_the_servers_settings_and_takes_no_code(tmp_path, monkeypatch, key, value, message):
    def reckless(text, *arguments):
        told = json.loads(text)
        told["algorithm"][key] = value
        return briefed(json.dumps(told), *arguments)

    with serving(random_job(1, rounds=1), tmp_path) as running:
        with (
            monkeypatch.context() as patch,
            pytest.raises(fedrl.InputError, match=message) if message else nullcontext(),
        ):
            patch.setattr(sys.modules["fedrl.sites.join"], "briefed", reckless)
            running.join(0, {"env": running.job["env"]}).result()
        if message:
            running.join(0)
        assert running.result().rounds == 1
    assert "os:system" not in (tmp_path / "site-0/job.yaml").read_text()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (
            {"algorithm": {"name": "fast-fedpg", "gamma": 0.5}},
            "algorithm.gamma: 0.5, and the server's has 0.9",
        ),
        ({"algorithm": {"name": "fast-fedpg", "rounds": 2}}, "algorithm.rounds: 2, and the server's has 3"),
        ({"algorithm": {"name": "fedavg-pg"}}, "algorithm.name must be"),
        ({"stop": {"seconds": 5}}, "stop.seconds: 5.0, and the server's has null"),
        ({"agents": [{"local_steps": 2}]}, "local_steps: 2"),
    ],
)
def test_a_sites_own_keys_are_honoured_or_refused(tmp_path, section, message):
    job = random_job(1, rounds=3)
    with serving(job, tmp_path) as running:
        with pytest.raises(fedrl.InputError, match=message):
            running.join(0, {"env": job["env"], **section}).result()
        agreeable = {"env": job["env"], "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "rounds": 4}}
        assert running.join(0, agreeable).result().rounds == 3


def test_a_site_that_is_back_with_other_rewards_is_named(tmp_path, monkeypatch, caplog):
    job = bandit_job(tmp_path, [(1, 0)], rounds=2)
    monkeypatch.chdir(tmp_path)
    with serving(job, tmp_path) as running:

        def join():  # with no directory named
            site = {"env": job["env"], "agents": job["agents"]}
            options = {"credentials": running.files["sites"]["agent-0"], "server": running.address}
            return running.threads.submit(fedrl.join, site, **options)

        assert "changed_files" not in join().result()
        assert "changed_sites" not in running.result()
        bandit_job(tmp_path, [(0, 1)])
        site = join()
        assert running.serve(overrides=["algorithm.rounds=4"]).changed_sites == ["agent-0"]
    assert site.result().changed_files == [str(tmp_path / "site-0.npz")]
    assert "site-0.npz changed" in caplog.text


@pytest.mark.parametrize(("difference", "shared"), [(1e-10, True), (1e-3, False)])
def test_train_and_serve_agree_on_shared_dynamics(tmp_path, difference, shared):
    job = bandit_job(tmp_path, [(1, 0), (0, 1)], rounds=3)
    for agent, stay in zip(job["agents"], (0.3, 0.3 + difference), strict=True):
        transitions = np.broadcast_to([stay, 1 - stay], (2, 3, 2))
        np.savez(agent["args"]["path"], transitions=transitions, rewards=np.eye(2, 3), initial=[1.0, 0])
    with serving(job, tmp_path) as running:
        running.join(0), running.join(1)
    runs = running.result().directory, fedrl.train(job, tmp_path / "whole").directory
    assert [load_job(run / "job.yaml").algorithm.exploring_starts for run in runs] == [shared, shared]
    assert policy_bytes(runs[0]) == policy_bytes(runs[1])


def test_a_site_names_a_strategy_itself_and_its_memory_stays_there(tmp_path, monkeypatch):
    sent, call = [], Link.call
    monkeypatch.setattr(
        Link, "call", lambda self, name, message: sent.append(message) or call(self, name, message)
    )
    job = {
        **random_job(1, name="support.strategies:Remembering", rounds=3, note="ours"),
        "checkpoint": {"every": 1},
    }
    with serving(job, tmp_path) as running:
        for algorithm, message in (
            ({}, "Name your copy"),
            ({"algorithm": {"name": job["algorithm"]["name"]}}, "algorithm.note must be"),
        ):
            with pytest.raises(fedrl.InputError, match=message):
                running.join(0, {"env": job["env"], **algorithm}).result()
        running.join(0).result()
    secret = np.float64(Remembering.SECRET).tobytes()
    assert all(secret not in message.SerializeToString() for message in sent)
    stored = {
        side: b"".join(map(Path.read_bytes, (tmp_path / side / "checkpoints").iterdir()))
        for side in ("server", "site-0")
    }
    assert (secret in stored["site-0"], secret in stored["server"]) == (True, False)


def test_a_site_keeps_its_memory_from_a_server_that_has_begun_another_run(tmp_path):
    job = random_job(1, name="support.strategies:Demanding", rounds=2, needed=1.0)
    own = {"env": job["env"], "algorithm": {"name": job["algorithm"]["name"]}}  # the server sends `needed`
    with serving(job, tmp_path) as running:
        running.join(0, own).result(), running.result()
        (tmp_path / "site-0/policy.safetensors").unlink()  # as in mid-run
        kept, options = (
            list((tmp_path / "site-0/checkpoints").iterdir()),
            {"credentials": running.files["server"]},
        )
        other = running.threads.submit(fedrl.serve, job, tmp_path / "typo", listen=running.address, **options)
        with pytest.raises(fedrl.InputError, match="memory of another run"):
            running.join(0, own).result()
        fedrl.join(
            own, tmp_path / "new", credentials=running.files["sites"]["agent-0"], server=running.address
        )
    assert other.result().rounds == 2
    assert list((tmp_path / "site-0/checkpoints").iterdir()) == kept != []


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("when", ["in round 3", "at the farewell"])
def test_a_site_with_a_memory_survives_a_new_session(tmp_path, monkeypatch, caplog, when, timeout):
    job = random_job(2, name="support.strategies:Remembering", rounds=4, personalize=1, timeout=timeout)
    job["checkpoint"], call, cuts = {"every": 2}, Link.call, [when]

    def cut_once(link, name, message):
        if cuts == ["in round 3"] and name == "Poll" and message.round == 2:
            raise RejoinError(cuts.pop())
        return call(link, name, message)

    def forgetful(site, participant, task, reply, answer=_Site._answer):
        answer(site, participant, task, reply)
        if when == "at the farewell" and task.method == "@conclude" and not task.leave:
            participant.agent.kept, site._concluded = None, b""

    monkeypatch.setattr(Link, "call", cut_once)
    monkeypatch.setattr(_Site, "_answer", forgetful)
    with serving(job, tmp_path) as running:
        sites = [running.join(0), running.join(1)]
    assert [site.result().rounds for site in sites] == [4, 4]
    assert [row["rounds"] for row in metrics(running.result().directory)] == [1, 2, 3, 4]
    if timeout and when == "in round 3":
        assert "goes on with its memory of round 2" in caplog.text
    else:
        whole = fedrl.train(job, tmp_path / "whole", overrides=["algorithm.timeout=null"]).directory
        assert shared_scores(tmp_path / "site-1", 0) == shared_scores(whole, 0)


def test_credentials_are_private_and_the_server_holds_no_token(tmp_path):
    files = fedrl.make_credentials(random_job(2), tmp_path / "keys", hosts=["fed.example"])
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "keys").iterdir()} == {0o600}
    tokens = {read_credentials(file, "site")["token"] for file in files["sites"].values()}
    assert len(tokens) == 2
    assert not any(token in Path(files["server"]).read_text() for token in tokens)
    with pytest.raises(fedrl.InputError, match="occupied"):
        fedrl.make_credentials(random_job(2), tmp_path / "keys")
    with pytest.raises(fedrl.InputError, match="not a server's file"):
        fedrl.serve(random_job(2), tmp_path / "run", credentials=files["sites"]["agent-0"])


def test_the_generated_code_is_that_of_the_proto_file(tmp_path):
    root = Path(fedrl.__file__).parents[1]
    assert (
        protoc.main(["protoc", f"-I{root}", f"--python_out={tmp_path}", "fedrl/transport/grpc/wire.proto"])
        == 0
    )
    assert (tmp_path / "fedrl/transport/grpc/wire_pb2.py").read_text() == Path(wire_pb2.__file__).read_text()
