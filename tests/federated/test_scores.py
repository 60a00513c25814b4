"""The score that a federation reports is that of the policy which its user gets."""

import numpy as np
import pytest
from support.jobs import federation, metrics

import fedrl
from fedrl.core.evaluator import Evaluator
from fedrl.core.sections import Evaluation

LOCKS = federation("support.cues:Lock-v0", [{"args": {"key": key}} for key in (0, 1)], rounds=20, hidden=[4])
HEADER = "state,action,next_state,probability,reward\n"


def tables(folder, *texts, args=None, **settings):
    for index, text in enumerate(texts):
        (folder / f"{index}.csv").write_text(HEADER + text.replace(" ", "\n"))
    agents = [{"args": {"path": str(folder / f"{index}.csv")}} for index in range(len(texts))]
    return federation("fedrl/Tabular-v0", agents, args, **settings)


def test_a_policy_that_must_be_random_is_scored_stopped_on_and_played_that_way(tmp_path):
    result = fedrl.train({**LOCKS, "evaluation": {"episodes": 200}, "stop": {"eval_return": -3}}, tmp_path)
    assert (result.deterministic, result.stopped_by) == (False, "eval_return")
    assert result.eval_return == pytest.approx(-2, abs=0.3)
    assert metrics(tmp_path)[-1]["greedy_return"] == -30.5
    assert fedrl.evaluate(tmp_path, trust=True)["eval_return"] == pytest.approx(-2, abs=0.3)
    policy = fedrl.load_policy(tmp_path)
    assert {policy.act(0) for _ in range(100)} == {0, 1}
    assert len({policy.act(0, deterministic=True) for _ in range(100)}) == 1


def test_each_agent_alone_or_personalised_plays_its_own_key(tmp_path):
    for name, settings in (("alone", ["algorithm.name=local-pg"]), ("own", ["algorithm.personalize=20"])):
        fedrl.train(LOCKS, tmp_path / name, overrides=settings)
        policies = [fedrl.load_policy(tmp_path / name, agent) for agent in (0, 1)]
        assert [(policy.deterministic, policy.act(0)) for policy in policies] == [(True, 0), (True, 1)]


def test_a_table_keeps_the_value_of_its_probabilities_and_is_played_the_better_way(tmp_path):
    opposed = "in,a,out,1,4 in,b,in,1,-1", "in,a,in,1,-1 in,b,out,1,4"
    random = fedrl.train(tables(tmp_path, *opposed, args={"initial": "in"}, gamma=0.99), tmp_path / "coin")
    assert (random.deterministic, random.value) == (False, pytest.approx(1.5 / 0.505, abs=0.02))
    assert random.greedy_value == pytest.approx((4 - 100) / 2)
    assert fedrl.evaluate(tmp_path / "coin", episodes=400)["eval_return"] == pytest.approx(3, abs=0.3)

    agreed = fedrl.train(tables(tmp_path, opposed[0], args={"initial": "in"}, rounds=2), tmp_path / "agreed")
    assert (agreed.deterministic, agreed.greedy_value) == (True, pytest.approx(4))
    assert agreed.value < 3.9


def test_the_best_policy_is_saved_and_scored_on_fresh_episodes(tmp_path):
    unsteady = federation("CartPole-v1", 2, rounds=11, server_lr=0.3, server_optimizer="adam", batch_size=2)
    unsteady["evaluation"] = {"every": 1, "episodes": 3}
    returns = [row["eval_return"] for row in metrics(fedrl.train(unsteady, tmp_path / "long").directory)]
    last = max(i for i in range(1, 11) if returns[i] < max(returns[:i])) + 1  # which differs between CPUs
    result = fedrl.train(unsteady, tmp_path / "run", overrides=[f"algorithm.rounds={last}"])
    assert returns[result.policy_from - 1] == max(returns[:last]) > returns[last - 1]
    earlier = [f"algorithm.rounds={result.policy_from}", "evaluation.every=0"]
    then = fedrl.load_policy(fedrl.train(unsteady, tmp_path / "then", overrides=earlier).directory)
    assert (fedrl.load_policy(tmp_path / "run").scores(np.ones(4)) == then.scores(np.ones(4))).all()


def test_the_evaluator_chooses_on_some_episodes_and_reports_on_others():
    present = {"number": 0}

    def score(snapshot, deterministic, episodes):
        chosen_by = (-37, -756, -91)[(snapshot or present)["number"]] - 5 * deterministic
        return {"eval_return": chosen_by + 0.5 * (episodes.stream == "report")}

    evaluator, evaluation = Evaluator(score, present.copy, stochastic=True), Evaluation(every=1)
    for present["number"] in range(3):
        evaluator.evaluate(evaluation, present["number"] + 1)
    expected = {"eval_return": -36.5, "policy_from": 1, "deterministic": False, "eval_episodes": 10}
    assert evaluator.summary(evaluation, 3) == expected


@pytest.mark.parametrize("gradient", ["sampled", "exact"])
@pytest.mark.parametrize(
    "penalised",
    [
        "low,cheat,high,1,-1e9 high,cheat,high,1,-1e9",
        "low,cheat,jail,1,9 jail,rest,low,1,-1e12",
        "high,cheat,low,1,-1e6",
    ],
)
def test_a_huge_penalty_leaves_the_rest_to_be_learnt(tmp_path, gradient, penalised):
    rows = f"low,rest,low,1,2 low,move,high,1,0 high,rest,high,1,6 high,move,low,1,0 {penalised}"
    result = fedrl.train(
        tables(tmp_path, rows, rows, args={"initial": "low"}, gamma=0.9, gradient=gradient), tmp_path / "run"
    )
    assert (result.optimal_value, result.value) == (pytest.approx(54), pytest.approx(54, abs=0.5))


@pytest.mark.parametrize("name", ["fast-fedpg", "fedavg-pg"])
@pytest.mark.parametrize("size", [1e9, 1e30])
def test_one_wild_reward_is_named_and_learning_goes_on(tmp_path, caplog, name, size):
    (once := tmp_path / "once").touch()
    wild = {
        "name": "wild",
        "reward": {"function": "support.probes:spikes", "args": {"flag": str(once), "size": size}},
    }
    result = fedrl.train(
        federation("support.cues:Signal-v0", [{}, wild], name=name, gamma=0.5, rounds=25), tmp_path / "run"
    )
    assert result.eval_return >= 7.8
    assert "wild's reply in round" in caplog.text


@pytest.mark.parametrize("name", ["fast-fedpg", "local-pg"])
def test_the_value_within_the_time_limit_is_reported_where_it_differs(tmp_path, name):
    chain, args = "a,go,b,1,0 b,go,c,1,0 c,go,c,1,1", {"initial": "a", "max_episode_steps": 2}
    result = fedrl.train(
        tables(tmp_path, chain, chain, args=args, name=name, gamma=0.5, rounds=1), tmp_path / "run"
    )
    assert (result.value, result.value_within_limit) == (pytest.approx(0.5), 0)


def test_cut_episodes_are_counted_over_the_agents(tmp_path, monkeypatch):
    monkeypatch.setattr("fedrl.core.episodes.LONGEST_EPISODE", 10_001)
    endless = federation("support.habits:Lease-v0", 2, rounds=1, horizon=5)
    assert fedrl.train({**endless, "evaluation": {"every": 0, "episodes": 1}}, tmp_path).cut_episodes == 2
