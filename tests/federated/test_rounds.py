"""The round, on agents whose gradients are known by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fedrl.algorithms.federated.agent import Agent, Host
from fedrl.algorithms.federated.messages import AnchorRequest, Replies, UpdateRequest
from fedrl.algorithms.federated.rules import local_update, server_step, weighted_mean
from fedrl.algorithms.federated.server import Server
from fedrl.errors import InputError, RunError


def quadratic(curvature, peak):
    return lambda y, round_, step: (curvature * (peak - y), 1)


def federation(estimators, weights=None, corrected=True, local_steps=2, lr=0.1):
    names = [f"site-{index}" for index in range(len(estimators))]
    server = Server(names, np.array(weights or [1.0] * len(names)), corrected, local_steps, lr, 1.0)
    return server, Host({index: Agent(estimate, local_steps) for index, estimate in enumerate(estimators)})


def play(server, agents, rounds, size=1):
    return server.play(server.start(np.zeros(size)), agents, rounds)


def test_the_first_local_step_reuses_the_anchor():
    steps = []

    def gradient(y, step):
        steps.append(step)
        return -y

    # y = 1 + 0.5 (4 + 2) = 4, then y = 4 + 0.5 (-4 + 2) = 3.
    assert local_update(np.ones(1), np.array([4.0]), np.array([2.0]), gradient, 0.5, 2) == [2.0]
    assert steps == [1]


def test_the_server_applies_a_share_of_the_weighted_mean():
    assert server_step(np.ones(1), weighted_mean(np.array([[4.0], [8.0]]), np.array([3.0, 1.0])), 0.5) == [
        3.5
    ]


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
    assert rows[0]["absent"] == ["site-2"]


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("lr", [0.1, None])
def test_an_agent_that_returns_nan_is_named_and_left_out(corrected, lr):
    healthy = [quadratic(1, 1.0), quadratic(2, 3.0)]
    state, rows = play(*federation([*healthy, quadratic(np.nan, 0.0)], corrected=corrected, lr=lr), 5)
    assert state.parameters == play(*federation(healthy, corrected=corrected, lr=lr), 5)[0].parameters
    assert all(row["dropped"] == ["site-2"] for row in rows)


def test_a_round_with_no_finite_reply_fails():
    with pytest.raises(RunError, match=r"round 1 \(site-0\)"):
        play(*federation([quadratic(1e300, 1.0)], lr=1e300), 1)
    with pytest.raises(InputError, match=r"not finite \(site-0\)"):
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


def test_a_cohort_corrected_by_all_anchors_still_finds_the_optimum():
    agents = [quadratic(curvature, peak) for curvature, peak in ((1, 0.0), (4, 1.0), (2, -1.0), (1, 4.0))]
    server, host = federation(agents, local_steps=5)
    cohorts = []

    def watch(request, asked):
        cohorts.append(tuple(asked))
        return asked

    state, rows = play(replace(server, fraction=0.5), Meddling(host, watch), 200)
    assert state.parameters == pytest.approx(6 / 8, abs=1e-12)
    assert (set(cohorts[::2]), {len(cohort) for cohort in cohorts[1::2]}) == ({(0, 1, 2, 3)}, {2})
    assert len(set(cohorts[1::2])) == 6
    assert not any("absent" in row for row in rows)
    assert abs(play(replace(server, fraction=0.5, corrected=False), host, 200)[0].parameters - 6 / 8) > 0.01


@pytest.mark.parametrize(
    ("corrected", "totals"), [(True, (2, 3 * 3 * 40, 2 * 3 * 40)), (False, (1, 3 * 40, 3 * 40))]
)
def test_exchanges_and_bytes_are_counted(corrected, totals):
    _, rows = play(*federation([quadratic(1, 1.0)] * 3, corrected=corrected), 2, size=5)
    counted = [(row["exchanges"], row["bytes_down"], row["bytes_up"]) for row in rows]
    assert counted == [totals, tuple(2 * total for total in totals)]


@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_server_optimisers_agree_with_torch(name):
    server, host = federation([quadratic(np.array([1.0, 3.0]), 2.0)], local_steps=1, lr=1.0)
    state, _ = play(replace(server, optimizer=name, momentum=0.7, server_lr=0.05), host, 20, size=2)
    x = torch.zeros(2, dtype=torch.float64)
    oracle = torch.optim.Adam([x], 0.05, (0.7, 0.99)) if name == "adam" else torch.optim.SGD([x], 0.05, 0.7)
    for _ in range(20):
        x.grad = torch.tensor([1.0, 3.0]) * (x - 2)
        oracle.step()
    assert state.parameters == pytest.approx(x.numpy(), abs=1e-9)
