"""Secrets reach the user's code, and nothing that is shown."""

import json
import os
import subprocess
import traceback

import pytest
from support.faults import reserved_address
from support.jobs import FEDRL, command, job, result_of, write_job

import fedrl
from fedrl.job.load import load_job
from fedrl.masking import masked

SECRET = "zq81-plum-77x"
SOURCE = '''
import gymnasium as gym

class Vault(gym.Env):
    """Pays 1 a step, but only with the right key."""
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, api_key, fault=None, **others):
        self.key, self.fault, self.steps = api_key, fault, 0
        print("connecting with", api_key)
        if fault == "make":
            raise ValueError(f"refused {api_key!r}")

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if self.fault == "step":
            raise OSError(13, "refused", self.key)
        return 0, float(self.key[::-1] == "x77-mulp-18qz"), True, False, {}

def doubled(observation, action, next_observation, reward, login):
    return reward * (1 + (login["with"] == ["x77-mulp-18qz"[::-1]]))

def network(input_shape, outputs, licence):
    import torch
    assert licence[::-1] == "x77-mulp-18qz"
    return torch.nn.Linear(input_shape[0], outputs)

gym.register("Vault-v0", Vault)
'''


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "vault_env.py").write_text(SOURCE)
    return str(folder)


@pytest.fixture
def vault(code, monkeypatch):
    monkeypatch.setenv("VAULT_KEY", SECRET)
    monkeypatch.setattr("fedrl.masking._seen", set())

    def build(key="${env:VAULT_KEY}", **args):
        settings = job("vault_env:Vault-v0", "fast-fedpg", {"api_key": key, **args}, rounds=2)
        return {**settings, "agents": 2, "code": code, "resources": {"actors": 0}}

    return build


def holders(folder, secret=SECRET):
    return {
        file.name for file in folder.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()
    }


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"apiKey": "abc", "db_password": 1234}, {"apiKey": "***", "db_password": "***"}),
        ({"http": [{"X-Auth-Token": "t"}]}, {"http": [{"X-Auth-Token": "***"}]}),
        ({"credentials": {"user": "me"}}, {"credentials": {"user": "***"}}),
        ({"weather_key": "a81f0c2e"}, {"weather_key": "***"}),
        ({"url": "amqp://me:p@ss@host:5672/q"}, {"url": "amqp://me:***@host:5672/q"}),
        ({"url": "https://host/a?city=x&api_key=k"}, {"url": "https://host/a?city=x&api_key=***"}),
        ({"dsn": "host=a password=b"}, {"dsn": "host=a password=***"}),
    ],
)
def test_secrets_are_known_by_name_or_by_place(given, shown):
    assert masked(given) == shown


def test_look_alikes_are_shown():
    args = {
        "obs_key": "camera_0",
        "max_tokens": 64,
        "has_key": True,
        "bypass": "yes",
        "key_file": "/k/a12.pem",
    }
    args |= {
        "url": "http://host:80/a@b",
        "api_key": "${env:KEY}",
        "secret_door_reward": 5,
        "monkey": "a1b2c3",
    }
    assert masked(args) == args


def test_a_written_secret_is_in_the_job_file_alone(vault, tmp_path):
    settings = vault(SECRET, feed=f"pg://me:{SECRET}@host/db")
    settings["agents"] = [{"args": {"login": {"password": SECRET}}}]
    assert fedrl.train(settings, tmp_path / "a").eval_return == 1
    assert holders(tmp_path) == {"job.yaml"}
    assert "pg://me:***@host/db" in (tmp_path / "a/report.html").read_text()

    fedrl.train(vault("another-1"), tmp_path / "b")
    compared = fedrl.report(tmp_path / "a", tmp_path / "b", out=tmp_path / "both.html")
    assert len(compared["groups"]) == 2
    assert SECRET not in json.dumps(compared)
    assert holders(tmp_path) == holders(tmp_path, "another-1") == {"job.yaml"}
    assert fedrl.resume(tmp_path / "a", overrides=["algorithm.rounds=3"], trust=True).rounds == 3


@pytest.mark.parametrize("actors", [0, 1])
def test_a_variable_reaches_envs_and_rewards_and_is_never_stored(vault, tmp_path, actors):
    reward = {"function": "vault_env:doubled", "args": {"login": {"with": ["${env:VAULT_KEY}"]}}}
    settings = {**vault(), "agents": [{}, {"reward": reward}], "resources": {"actors": actors}}
    result = fedrl.train(settings, tmp_path)
    assert [agent["eval_return"] for agent in result.agents] == [1, 2]
    assert fedrl.evaluate(tmp_path, episodes=1, trust=True)["eval_return"] == 1.5
    assert not holders(tmp_path)


def test_a_variable_reaches_a_module_and_stays_out_of_its_policy(vault, tmp_path):
    module = {"module": "vault_env:network", "module_args": {"licence": "${env:VAULT_KEY}"}}
    fedrl.train({**vault(), "algorithm": {"name": "fast-fedpg", "rounds": 1, **module}}, tmp_path)
    assert fedrl.load_policy(tmp_path, trust=True).act(0) in (0, 1)
    assert not holders(tmp_path)


def test_other_dollars_are_text_and_a_missing_variable_is_named(vault, tmp_path, monkeypatch):
    assert fedrl.train(vault("${VAULT_KEY}"), tmp_path / "text").eval_return == 0
    monkeypatch.delenv("VAULT_KEY")
    with pytest.raises(fedrl.InputError, match="variable VAULT_KEY, which is empty or not set"):
        fedrl.train(vault(), tmp_path / "missing")


@pytest.mark.parametrize("key", [SECRET, "${env:VAULT_KEY}"])
@pytest.mark.parametrize(("fault", "seeds"), [("make", None), ("step", None), ("step", 1)])
def test_an_error_that_echoes_a_secret_is_masked(vault, tmp_path, key, fault, seeds):
    with pytest.raises((fedrl.InputError, fedrl.RunError), match=r"refused.*\*\*\*") as caught:
        fedrl.train({**vault(key, fault=fault), "seeds": seeds}, tmp_path)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert holders(tmp_path) <= ({"job.yaml"} if key == SECRET else set())


def test_the_command_masks_prints_and_tracebacks(vault, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDRL_DEBUG", "1")
    done = command("train", write_job(tmp_path, vault(fault="step")), "--out", tmp_path / "out")
    assert (done.returncode, "connecting with ***" in done.stderr) == (1, True)
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "overrides",
    [[f"env.args=[{{token: {SECRET * 9}}}]"], [f"env.args.token={SECRET}"] * 2, [f" pwd={SECRET}"]],
)
def test_a_mistake_in_the_job_shows_no_secret(vault, overrides):
    with pytest.raises(fedrl.InputError) as caught:
        load_job(vault(), overrides)
    assert SECRET not in str(caught.value)


def test_a_search_numbers_its_secrets_and_its_trials_read_variables(vault, tmp_path):
    search = {"env.args.api_key": ["wrong-key-5", "${env:VAULT_KEY}"], "env.args.fault": [None, "step"]}
    result = fedrl.tune({**vault(), "search": search, "seeds": 1, "tune": {"parallel": 1}}, tmp_path)
    assert (result.best["values"]["env.args.api_key"], result.best["score"]) == ("${env:VAULT_KEY}", 1)
    assert result_of(tmp_path)["trials"][1]["values"]["env.args.api_key"] == "*** #1"
    assert (holders(tmp_path), holders(tmp_path, "wrong-key-5")) == (set(), {"job.yaml"})


def test_a_site_reads_its_own_variable_and_goes_on_with_no_reader(vault, tmp_path, monkeypatch):
    file = write_job(tmp_path, {**vault(), "agents": 1})
    keys = fedrl.make_credentials(file, tmp_path / "keys")

    def unread(*arguments):
        process = subprocess.Popen([*FEDRL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        process.stdout.close()
        return process

    with reserved_address() as address:
        site = ["--credentials", keys["sites"]["agent-0"], "--server", address, "--out", tmp_path / "site"]
        processes = [unread("join", file, *site)]
        monkeypatch.delenv("VAULT_KEY")
        server = ["--credentials", keys["server"], "--listen", address, "--out", tmp_path / "server"]
        processes.append(unread("serve", file, *server))
        try:
            assert [process.wait(120) for process in processes] == [0, 0]
        finally:
            for process in processes:
                process.kill()
    assert result_of(tmp_path / "server")["eval_return"] == 1
    assert not holders(tmp_path)


def test_a_node_that_lacks_a_variable_is_named(cluster_address, vault, tmp_path):
    with pytest.raises(
        (fedrl.InputError, fedrl.RunError), match=f"VAULT_KEY, .* not set on {os.uname().nodename}"
    ):
        fedrl.train({**vault(), "resources": {"actors": 1}}, tmp_path, address=cluster_address)
