"""The sockets between the parameter server and its hosts."""

import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedrl.algorithms.federated.lines import Wire

LARGE = np.arange(10**6)


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        near.settimeout(0.01)
        yield near, far


def dead():
    raise LookupError("The host is dead.")


def test_messages_larger_than_the_buffer_arrive_whole_and_in_order(ends):
    near, far = map(Wire, ends)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: [far.send(far.receive()) for _ in range(2)])
        for message in (LARGE, LARGE[:3]):
            near.send(message)
            assert np.array_equal(near.receive(), message)


def test_an_open_socket_that_nobody_serves_blocks_neither_way(ends):
    near, far = ends
    with pytest.raises(LookupError):
        Wire(near, dead).send(LARGE)
    far.sendall(pickle.dumps(LARGE)[:1000])
    with pytest.raises(LookupError):
        Wire(near, dead).receive()


@pytest.mark.parametrize("sent", [0, 1000])
def test_a_closed_end_gives_none_even_in_mid_message(ends, sent):
    near, far = ends
    far.sendall(pickle.dumps(LARGE)[:sent])
    far.close()
    Wire(near).send("unheard")
    assert Wire(near).receive() is None
