"""Lost actors are named and replaced, and a wait for a slow one can be stopped."""

import os
import time

import pytest
import ray
from ray.exceptions import RayError

from fedrl import stopping
from fedrl.errors import Interrupted, RunError
from fedrl.runtime import waiting
from fedrl.runtime.pool import ActorPool
from fedrl.runtime.session import session


@pytest.fixture(scope="module")
def worker():
    class Worker:  # local, so that it travels by value
        def __init__(self, number):
            self.number = 12 // number

        def call(self, function=lambda: None):
            function()
            return self.number

    with session():
        yield Worker


@pytest.fixture
def pool(worker):
    pool = ActorPool(limit=2)
    for number, label in enumerate(("the first", "the second"), 1):
        pool.start(label, worker, (number,), num_cpus=0)
    yield pool
    pool.close()


def failure(actor, function):
    with pytest.raises(RayError) as caught:
        ray.get(actor.call.remote(function))
    return caught.value


def test_a_lost_actor_is_named_and_replaced_until_it_is_lost_too_often(pool, caplog):
    def crash():
        return pool.recover(failure(pool.actors[1], lambda: os._exit(1)), "in round 7")

    first = pool.actors[0]
    assert crash() == [1]
    assert "Lost the second in round 7. Ray says: The actor died" in caplog.text
    assert pool.actors[0] is first
    assert waiting.get({actor.call.remote(): "" for actor in pool.actors}) == [12, 6]
    pool.succeeded()
    assert crash() == [1]
    with pytest.raises(RunError, match="Lost the second in round 7, 2 times in a row"):
        crash()


def test_an_actors_own_exception_is_raised_as_it_is(pool, worker):
    with pytest.raises(KeyError) as caught:
        pool.recover(failure(pool.actors[0], lambda: {}["absent"]))
    assert type(caught.value) is KeyError
    pool.start("the third", worker, (0,), num_cpus=0)
    with pytest.raises(RunError, match=r"(?s)Could not start the third.*ZeroDivisionError"):
        pool.replace_lost({})


def test_a_busy_actor_is_named_and_holds_up_neither_a_replacement_nor_a_stop(pool, caplog, monkeypatch):
    hung = pool.actors[0].call.remote(lambda: time.sleep(3600))
    crash = pool.actors[1].call.remote(lambda: os._exit(1))
    with pytest.raises(RayError) as caught:
        waiting.get({hung: "the first", crash: "the second"})
    assert pool.recover(caught.value, patience=0.3) == [1]

    calls = {hung: "the first", ray.put(0): "the second"}
    monkeypatch.setattr(stopping, "QUIET_SECONDS", 0)
    with stopping.stoppable(lambda: "Waiting for the first." in caplog.text), pytest.raises(Interrupted):
        waiting.get(calls)
