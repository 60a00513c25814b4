"""The round, on agents whose gradients are known by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.aggregation import mean, median
from fedrl.algorithms.federated.participant import Participant
from fedrl.algorithms.federated.server import Server
from fedrl.algorithms.registry import STRATEGIES
from fedrl.errors import InputError, RunError
from fedrl.transport.local import Host
from fedrl.transport.messages import Call, Reply


def quadratic(curvature, peak):
    return lambda y, round_, step: (curvature * (peak - y), 1)


def federation(gradients, weights=None, corrected=True, **settings):
    names, strategy = (
        [f"site-{i}" for i in range(len(gradients))],
        STRATEGIES["fast-fedpg" if corrected else "fedavg-pg"],
    )
    settings = strategy.Settings(name="", **{"local_steps": 2, "lr": 0.1, "server_lr": 1.0, **settings})
    server = Server(strategy(settings), names, np.array(weights or [1.0] * len(names)))

    def participant(name, gradient):
        task = SimpleNamespace(gradient=lambda *a: gradient(*a[:3]), begin=lambda *_, **__: None)
        return Participant(Agent(name, task, settings.local_steps), server)

    return server, Host(dict(enumerate(map(participant, names, gradients))))


def play(server, transport, rounds, size=1):
    state, rows = server.run_rounds(transport, server.start({"parameters": np.zeros(size)}), rounds)
    return SimpleNamespace(**state.strategy), rows


def update_call(x, lr, mean_anchor):
    return Call("update", 3, {"x": x, "lr": lr, "mean_anchor": mean_anchor})


def test_the_first_local_step_reuses_the_anchor():
    steps = []

    def gradient(y, round_, step):
        steps.append(step)
        return -y if step else np.array([4.0]), 1

    agent = federation([gradient])[1].agents[0]
    agent.answer(Call("anchor", 3, {"x": np.ones(1)}))
    # y = 1 + 0.5 (4 + 2) = 4, then y = 4 + 0.5 (-4 + 2) = 3.
    assert agent.answer(update_call(np.ones(1), 0.5, np.array([6.0]))).arrays["update"] == [2.0]
    assert steps == [0, 1]


def test_the_server_applies_a_share_of_the_weighted_mean():
    agents = [quadratic(1, 4.0), quadratic(1, 8.0)]
    parts = federation(agents, [3.0, 1.0], corrected=False, local_steps=1, lr=1.0, server_lr=0.5)
    assert play(*parts, 1)[0].parameters == [2.5]


def test_the_rules_on_replies_worked_by_hand():
    replies = np.array([[1.0, 9.0], [2.0, 0.0], [4.0, 3.0], [1e9, 5.0]])
    assert median(replies, np.ones(4)).tolist() == [3, 4]
    assert median(replies, np.array([5.0, 1, 1, 1])).tolist() == [1, 9]
    assert mean(replies[:2], np.array([1.0, 3])).tolist() == [1.75, 2.25]


@pytest.mark.parametrize("corrected", [True, False])
def test_a_new_rule_is_one_function_under_any_strategy(corrected):
    def smallest(replies, weights):
        return replies.min(axis=0)

    server, host = federation([quadratic(1, peak) for peak in (2.0, 1.0, 9.0)], corrected=corrected)
    ends = [play(replace(server, rule=rule), host, 200)[0].parameters[0] for rule in (smallest, median, mean)]
    assert ends == pytest.approx([1, 2, 4])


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

    def ask(self, calls):
        [call, *_] = calls.values()
        return self.host.ask(dict.fromkeys(self.change(call, list(calls)), call))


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
    lossy = Meddling(host, lambda request, agents: agents[:2] if request.method == "update" else agents)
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


def test_a_cohort_corrected_by_all_anchors_still_finds_the_optimum():
    agents = [quadratic(curvature, peak) for curvature, peak in ((1, 0.0), (4, 1.0), (2, -1.0), (1, 4.0))]
    server, host = federation(agents, local_steps=5, fraction=0.5)
    cohorts = []

    def watch(request, asked):
        cohorts.append(tuple(asked))
        return asked

    state, rows = play(server, Meddling(host, watch), 200)
    assert state.parameters == pytest.approx(6 / 8, abs=1e-12)
    assert (set(cohorts[::2]), {len(cohort) for cohort in cohorts[1::2]}) == ({(0, 1, 2, 3)}, {2})
    assert len(set(cohorts[1::2])) == 6
    assert not any("absent" in row for row in rows)
    assert (
        abs(
            play(*federation(agents, corrected=False, local_steps=5, fraction=0.5), 200)[0].parameters - 6 / 8
        )
        > 0.01
    )


@pytest.mark.parametrize(
    ("corrected", "totals"), [(True, (2, 3 * 3 * 40, 2 * 3 * 40)), (False, (1, 3 * 40, 3 * 40))]
)
def test_exchanges_and_bytes_are_counted(corrected, totals):
    _, rows = play(*federation([quadratic(1, 1.0)] * 3, corrected=corrected), 2, size=5)
    counted = [(row["exchanges"], row["bytes_down"], row["bytes_up"]) for row in rows]
    assert counted == [totals, tuple(2 * total for total in totals)]


@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_server_optimisers_agree_with_torch(name):
    settings = {
        "server_optimizer": name,
        "server_momentum": 0.7,
        "server_lr": 0.05,
        "local_steps": 1,
        "lr": 1.0,
    }
    state, _ = play(*federation([quadratic(np.array([1.0, 3.0]), 2.0)], **settings), 20, size=2)
    x = torch.zeros(2, dtype=torch.float64)
    oracle = torch.optim.Adam([x], 0.05, (0.7, 0.99)) if name == "adam" else torch.optim.SGD([x], 0.05, 0.7)
    for _ in range(20):
        x.grad = torch.tensor([1.0, 3.0]) * (x - 2)
        oracle.step()
    assert state.parameters == pytest.approx(x.numpy(), abs=1e-9)


def test_a_restarted_agent_gives_the_same_update():
    call = update_call(np.ones(2), 0.1, np.array([1.0, -1.0]))
    undisturbed, restarted, stale = federation([quadratic(2, 5.0)] * 3, local_steps=4)[1].agents.values()
    undisturbed.answer(Call("anchor", 3, {"x": np.ones(2)}))
    stale.answer(Call("anchor", 3, {"x": np.zeros(2)}))
    reply, env_steps = undisturbed.answer(call)
    for agent in (restarted, stale, undisturbed):
        assert (agent.answer(call).arrays["update"] == reply["update"]).all()
        assert agent.answer(call).env_steps == env_steps == 3


@pytest.mark.parametrize("odd_one", [0, 1])
def test_a_reply_of_another_shape_is_dropped(odd_one):
    server, host = federation([quadratic(1, 1.0)] * 2)
    host.agents[odd_one].answer = lambda call: Reply({"gradient": np.ones(1)})
    state, rows = play(server, host, 1, size=3)
    assert (state.parameters, rows[0]["dropped"]) == (pytest.approx([0.19] * 3), [f"site-{odd_one}"])


def rounds_to_reach(goal, gradients, corrected):
    """Under the default step, along a slope that never ends. Also the agents named as outliers."""
    _, rows = play(*federation(gradients, corrected=corrected, lr=None), 200)
    reached = np.cumsum([row["update_norm"] for row in rows]) >= goal
    return np.append(reached, True).argmax(), {name for row in rows for name in row.get("outliers", ())}


def slope(size):
    return lambda y, round_, step: (np.full(1, float(size(round_, step))), 1)


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("when", [(0, 0), (5, 0), (5, 1)])
@pytest.mark.parametrize("size", [1e6, 1e30])
def test_one_outlier_costs_a_few_rounds_and_its_agent_is_named(corrected, when, size):
    steady = slope(lambda *_: 1)
    usual, nobody = rounds_to_reach(20, [steady] * 2, corrected)
    needed, named = rounds_to_reach(20, [steady, slope(lambda *at: size if at == when else 1)], corrected)
    assert (needed <= usual + 5, named, nobody) == (True, {"site-1"}, set())


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_real_change_of_scale_is_followed(corrected, factor):
    usual, _ = rounds_to_reach(20, [slope(lambda *_: 1)] * 2, corrected)
    needed, named = rounds_to_reach(20, [slope(lambda round_, _: factor if round_ > 4 else 1)] * 2, corrected)
    assert (abs(needed - usual) <= 5, named) == (True, set())
