"""Joining a running cluster by its address."""

import socket

import pytest

from fedrl.errors import InputError
from fedrl.runtime import cluster as cluster_module
from fedrl.runtime.session import session


@pytest.fixture
def deaf_socket():
    """A port of our own that refuses connections, until `listen` is called."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


def address_of(reserved):
    return "{}:{}".format(*reserved.getsockname())


def test_the_argument_wins_and_ignored_modules_are_sent_with_their_siblings(account, cluster, deaf_socket):
    code = account.write_modules()
    (account.home / ".ray").mkdir()
    (account.home / ".ray" / "auth_token").write_text(cluster.token)
    assert account.run("join", cluster.address, code, RAY_ADDRESS=address_of(deaf_socket)) == {
        "address": cluster.address,
        "actor": {"modules": ["file", "package"], "threads": [1]},
        "restored": True,
    }


def test_the_users_own_ray_is_used_and_left_running(account, cluster):
    seen = account.run("own_ray", cluster.address, RAY_AUTH_TOKEN=cluster.token)
    assert seen["embedded"] != seen["used"] == cluster.address
    assert seen["still_running"]


def test_auto_follows_ray_address(cluster_address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster_address)
    assert cluster_module.joinable("auto") == cluster_address


@pytest.mark.parametrize("variables", [{}, {"RAY_AUTH_TOKEN": "a guess"}], ids=["missing", "wrong"])
def test_a_bad_token_is_refused(account, cluster, variables):
    assert "RAY_AUTH_TOKEN" in account.run("refusal", cluster.address, **variables)


def test_an_unreachable_cluster_is_refused(account, deaf_socket):
    assert "cannot be reached" in account.run("refusal", address_of(deaf_socket))


def test_a_silent_server_is_given_up(deaf_socket, monkeypatch):
    deaf_socket.listen()
    monkeypatch.setenv("RAY_AUTH_TOKEN", "any")
    monkeypatch.setattr(cluster_module, "_PROBE_SECONDS", 0.3)
    with pytest.raises(InputError, match="no answer"):
        cluster_module.joinable(address_of(deaf_socket))


@pytest.mark.parametrize(
    "address",
    ["", "local", ":1", "localhost:x", "localhost:99999", "http://localhost:1", "ray://localhost:1", "[::1"],
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"), session(address):
        pytest.fail("the session started")
