"""What the embedded Ray promises while it runs. One program, `tour`, gathers most of the evidence."""

import signal
from pathlib import Path

import pytest

from fedrl.errors import InputError, RunError
from fedrl.runtime.embedded import private_head
from fedrl.runtime.session import session


@pytest.fixture(scope="module")
def tour(shared_account):
    shared_account.record()
    settings_for_a_cluster = {
        "RAY_ADDRESS": "127.0.0.1:1",
        "RAY_AUTH_MODE": "disabled",
        "RAY_AUTH_TOKEN": "old",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    }
    return shared_account.run("tour", shared_account.write_modules(), **settings_for_a_cluster)


def test_every_socket_is_on_loopback(tour):
    assert {host.removeprefix("::ffff:") for host in tour["hosts"]} == {"127.0.0.1"}


def test_a_fresh_token_guards_each_start(tour):
    assert "token is missing or wrong" in tour["stranger"]
    assert len({tour["token"], tour["second_token"], "old"}) == 3
    assert not [command for command in tour["commands"] if tour["token"] in command]


def test_nothing_outside_is_contacted(tour, shared_account):
    recorded = shared_account.recorded()
    assert f"process {tour['pids'][0]}" in recorded
    assert not [entry for entry in recorded if entry.startswith(("look-up", "outside"))]


def test_the_recorder_sees_what_stock_ray_would_ask(account):
    account.record()
    account.run("recorder_control")
    assert {"look-up metadata", "look-up route", "loopback"} <= account.recorded()


def test_no_process_or_file_is_left(tour, shared_account):
    assert tour["children"] == 0
    assert shared_account.leftovers() == []


def test_a_killed_actor_restarts_in_silence(tour):
    assert len(set(tour["pids"])) == 2


def test_actors_import_the_users_modules_and_have_one_thread(tour):
    assert tour["actor"] == {"modules": ["file", "package"], "threads": [1]}


def test_the_raylet_is_content_without_its_dashboard_agent(tour):
    """A raylet that misses an agent says so at once, but serves for another 10 s."""
    assert tour["raylet_errors"] == ""


def test_runtime_environments_work(tour):
    assert tour["runtime_env"] == "red"


def test_it_starts_again_from_another_thread(tour):
    assert tour["second"] == "answer"


def test_environment_and_handlers_are_restored(tour):
    assert tour["restored"]


def test_an_inner_session_uses_the_running_ray(tour):
    assert tour["nested"] == [None, None]
    assert tour["in_actor"] == [None, True]
    assert "cannot join 127.0.0.1:1" in tour["conflict"]


@pytest.mark.parametrize(("thread", "times"), [("main", 2), ("other", 1)])
def test_signals_reach_the_users_handlers_and_spare_the_actors(account, thread, times):
    expected = [signal.SIGINT] * times + [signal.SIGTERM] * times
    assert account.run("own_handlers", thread) == {"same_actor": True, "received": expected}


def test_a_missing_module_is_refused():
    with pytest.raises(InputError, match=r"absent\.py"), session(modules=[Path("absent.py")]):
        pytest.fail("the session started")


def test_a_failed_start_gives_its_cause(tmp_path, monkeypatch):
    (tmp_path / "ray.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RunError, match="a broken installation"), private_head():
        pytest.fail("the node started")
