"""The round, on agents whose gradients are known by hand."""

import numpy as np
import pytest

from fedrl.errors import RunError
from fedrl.federated.agent import Agent, Host
from fedrl.federated.messages import AnchorRequest, Replies, UpdateRequest
from fedrl.federated.rules import local_update, server_step
from fedrl.federated.server import Server, ServerState


def quadratic(curvature, peak):
    return lambda y, round_, step: (curvature * (peak - y), 1)


def federation(estimators, weights=None, corrected=True, local_steps=2, lr=0.1):
    names = [f"site-{index}" for index in range(len(estimators))]
    server = Server(names, np.array(weights or [1.0] * len(names)), corrected, local_steps, lr, 1.0)
    return server, Host({index: Agent(estimate, local_steps) for index, estimate in enumerate(estimators)})


def play(server, agents, rounds, size=1):
    return server.play(ServerState.start(np.zeros(size)), agents, rounds)


def test_the_first_local_step_reuses_the_anchor():
    steps = []

    def gradient(y, step):
        steps.append(step)
        return -y

    # y = 1 + 0.5 (4 + 2) = 4, then y = 4 + 0.5 (-4 + 2) = 3.
    assert local_update(np.ones(1), np.array([4.0]), np.array([2.0]), gradient, 0.5, 2) == [2.0]
    assert steps == [1]


def test_the_server_applies_a_share_of_the_weighted_mean():
    assert server_step(np.ones(1), np.array([[4.0], [8.0]]), np.array([3.0, 1.0]), 0.5) == [3.5]


def test_the_correction_finds_the_weighted_optimum_where_fedavg_drifts():
    agents, weights = [quadratic(1, 0.0), quadratic(4, 1.0)], [3.0, 1.0]
    optimum = 4 / 7  # 3 (0 - y) + 4 (1 - y) = 0
    corrected, _ = play(*federation(agents, weights, local_steps=10), 100)
    drifted, _ = play(*federation(agents, weights, local_steps=10, corrected=False), 100)
    assert corrected.parameters == pytest.approx(optimum, abs=1e-12)
    assert abs(drifted.parameters - optimum) > 0.2


class Meddling:
    def __init__(self, host, change):
        self.host, self.change = host, change

    def ask(self, request, agents):
        return self.host.ask(request, self.change(request, list(agents)))


def test_the_order_of_arrival_does_not_change_a_bit():
    rng = np.random.default_rng(0)
    server, host = federation([quadratic(rng.random(50), rng.normal(size=50)) for _ in range(7)], lr=None)
    shuffled = Meddling(host, lambda request, agents: rng.permutation(agents).tolist())
    assert (
        play(server, shuffled, 5, 50)[0].parameters.tobytes()
        == play(server, host, 5, 50)[0].parameters.tobytes()
    )


def test_an_agent_lost_between_the_phases_stays_in_the_anchor_and_leaves_the_mean():
    server, host = federation([quadratic(1, 1.0), quadratic(2, 1.0), quadratic(9, 1.0)], [1.0, 3.0, 4.0])
    lossy = Meddling(
        host, lambda request, agents: agents[:2] if isinstance(request, UpdateRequest) else agents
    )
    state, rows = play(server, lossy, 1)
    # The mean anchor is (1 + 6 + 36) / 8. Two steps of 0.1 move an agent of curvature c by 0.1 a (2 - 0.1 c).
    assert state.parameters == pytest.approx(0.1 * 43 / 8 * (1.9 * 1 + 1.8 * 3) / 4)
    assert rows[0]["dropped"] == ["site-2"]


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("lr", [0.1, None])
def test_an_agent_that_returns_nan_is_named_and_left_out(corrected, lr):
    healthy = [quadratic(1, 1.0), quadratic(2, 3.0)]
    state, rows = play(*federation([*healthy, quadratic(np.nan, 0.0)], corrected=corrected, lr=lr), 5)
    assert state.parameters == play(*federation(healthy, corrected=corrected, lr=lr), 5)[0].parameters
    assert all(row["dropped"] == ["site-2"] for row in rows)


def test_a_round_with_no_finite_reply_fails():
    with pytest.raises(RunError, match=r"round 1 \(site-0\)"):
        play(*federation([quadratic(np.inf, 1.0)]), 1)


def test_a_restarted_agent_gives_the_same_update():
    anchor_request, x = AnchorRequest(3, np.ones(2)), np.ones(2)
    request = UpdateRequest(3, x, 0.1, np.array([1.0, -1.0]))
    undisturbed, restarted, stale = (Agent(quadratic(2, 5.0), 4) for _ in range(3))
    undisturbed.answer(anchor_request)
    stale.answer(AnchorRequest(3, np.zeros(2)))
    update, env_steps = undisturbed.answer(request)
    for agent in (restarted, stale, undisturbed):
        assert (agent.answer(request)[0] == update).all()
        assert agent.answer(request)[1] == env_steps == 3


def test_the_server_is_sent_one_vector_an_agent_and_a_count():
    _, host = federation([quadratic(1, 1.0)] * 3)
    assert Replies._fields == ("agents", "vectors", "env_steps")
    assert host.ask(AnchorRequest(0, np.zeros(5)), [0, 2]).vectors.shape == (2, 5)
