"""Whole federations, through `fedrl.train`."""

import gymnasium as gym
import numpy as np
import pytest
from support.jobs import bandit_job, metrics, random_job

import fedrl
from fedrl.algorithms.federated.scores import jury, known_mean
from fedrl_envs.models import model_of


def probabilities(result, states=1, **options):
    policy = fedrl.load_policy(result.directory, **options)
    return np.array([policy.probabilities(state) for state in range(states)])


@pytest.mark.parametrize(("name", "expected"), [("fast-fedpg", 0.989324), ("fedavg-pg", 0.531593)])
def test_the_correction_removes_the_drift(tmp_path, name, expected):
    settings = {"gamma": 0.5, "gradient": "exact", "lr": 0.25, "local_steps": 10, "rounds": 200}
    result = fedrl.train(bandit_job(tmp_path, [(1, 0), (0, 0.9)], name=name, **settings), tmp_path / "run")
    assert probabilities(result)[0, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("weights", "best"), [(None, 0), ([1, 6, 6], 1)])
def test_rewards_count_by_their_size_and_weight(tmp_path, weights, best):
    result = fedrl.train(bandit_job(tmp_path, [(10, 0), (0, 1), (0, 1)], weights), tmp_path / "run")
    assert fedrl.load_policy(result.directory).act(0) == best
    assert result.gap_closed > 0.98


@pytest.mark.parametrize("lr", [0.3, None])
def test_eight_identical_agents_are_the_same_as_one(tmp_path, lr):
    jobs = [random_job(n, {"reward_heterogeneity": 0}, gradient="exact", lr=lr, rounds=10) for n in (1, 8)]
    one, eight = (probabilities(fedrl.train(job, tmp_path / str(job["agents"])), 10) for job in jobs)
    assert eight == pytest.approx(one, abs=1e-10)
    assert one.max() > 0.9


@pytest.mark.parametrize("name", ["fast-fedpg", "fedavg-pg"])
@pytest.mark.parametrize("gradient", ["sampled", "exact"])
def test_the_default_step_gives_one_policy_at_any_reward_scale(tmp_path, name, gradient):
    jobs = {
        scale: random_job(4, {"reward_scale": scale}, name=name, gradient=gradient)
        for scale in (1e-3, 1, 1e3)
    }
    small, plain, large = (
        probabilities(fedrl.train(job, tmp_path / str(key)), 10) for key, job in jobs.items()
    )
    assert small == pytest.approx(plain, abs=1e-6)
    assert large == pytest.approx(plain, abs=1e-6)


def test_the_defaults_close_the_gap_where_agents_alone_do_not(tmp_path):
    args = {"reward_heterogeneity": 1, "model_seed": 77}
    together = fedrl.train(random_job(8, args), tmp_path / "together")
    alone = fedrl.train(random_job(8, args, name="local-pg"), tmp_path / "alone")
    assert together.gap_closed > 0.98
    assert alone.gap_closed < 0.6


@pytest.mark.parametrize("heterogeneity", [0, 1])
def test_entropy_leads_to_the_soft_optimum(tmp_path, heterogeneity):
    job = random_job(4, {"reward_heterogeneity": heterogeneity}, gradient="exact", entropy=0.3)
    result = fedrl.train(job, tmp_path / "soft")
    assert result.gap < 1e-6
    hard = fedrl.train(job, tmp_path / "hard", overrides=["algorithm.entropy=0"])
    assert result.optimal_value > hard.optimal_value + 0.5


@pytest.mark.parametrize("gradient", ["exact", "sampled"])
def test_the_default_step_is_stable_where_entropy_outweighs_the_rewards(tmp_path, gradient):
    result = fedrl.train(random_job(2, {"reward_scale": 1e-3}, gradient=gradient, entropy=0.1), tmp_path)
    assert result.gap_closed > 0.98


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_extreme_rewards_and_weights_do_not_overflow(tmp_path, scale):
    result = fedrl.train(
        bandit_job(tmp_path, [(scale, 0), (0, 2 * scale)], [1e308, 1e308], gamma=0.5), tmp_path / "run"
    )
    assert result.value == pytest.approx(2 * scale, rel=0.01, abs=0)


def test_the_default_reaches_a_reward_that_a_given_step_misses(tmp_path):
    job = {**random_job(2, gamma=0.95), "env": {"id": "CliffWalking-v1"}}
    assert fedrl.train(job, tmp_path / "default").gap < 2
    assert fedrl.train(job, tmp_path / "given", overrides=["algorithm.lr=0.01"]).gap > 5


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_action_does_not_undo_a_settled_policy(tmp_path, seed):
    job = {
        **bandit_job(tmp_path, [(1, 0), (0, 2)], gamma=0.5, rounds=1000),
        "evaluation": {"every": 5},
        "seed": seed,
    }
    gaps = [row["gap"] for row in metrics(fedrl.train(job, tmp_path / "run").directory) if "gap" in row]
    assert max(gaps[20:]) < 0.01


def test_local_pg_saves_and_scores_a_policy_for_each_agent(tmp_path):
    result = fedrl.train(bandit_job(tmp_path, [(1, 0), (0, 3)], name="local-pg", gamma=0.5), tmp_path / "run")
    assert [agent["value"] for agent in result.agents] == pytest.approx([2, 6], abs=0.01)
    assert [agent["mean_value"] for agent in result.agents] == pytest.approx([1, 3], abs=0.01)
    assert [fedrl.load_policy(result.directory, agent).act(0) for agent in (0, "agent-1")] == [0, 1]
    with pytest.raises(fedrl.InputError, match="a policy for each agent"):
        fedrl.load_policy(result.directory)


@pytest.mark.parametrize("dynamics", [0, 0.5])
def test_local_pg_scores_each_policy_as_all_agents_would(tmp_path, dynamics):
    job = random_job(3, {"dynamics_heterogeneity": dynamics}, name="local-pg", rounds=5)
    result = fedrl.train(job, tmp_path)
    envs = [gym.make("fedrl/RandomMDP-v0", task=task, dynamics_heterogeneity=dynamics) for task in range(3)]
    for number, agent in enumerate(result.agents):
        policy = np.array([fedrl.load_policy(tmp_path, number).probabilities(state) for state in range(10)])
        values = []
        for model in map(model_of, envs):
            chain = np.einsum("sa,sat->st", policy, model.rows.toarray()[model.row_of])
            paid = (policy * model.rewards).sum(axis=1)
            values.append(model.initial @ np.linalg.solve(np.eye(10) - 0.9 * chain, paid))
        assert [agent["value"], agent["mean_value"]] == pytest.approx([values[number], np.mean(values)])


def test_a_jury_of_many_agents_is_small_and_unbiased():
    rng = np.random.default_rng(0)
    shares, scores = rng.dirichlet(np.ones(200)), np.append(100, rng.random(199))
    juries = [jury(shares, 0, seed) for seed in range(1000)]
    assert all(0 not in asked and len(asked) <= 31 for asked, _ in juries)
    estimate = np.mean(
        [known_mean(scores[[0, *asked]], np.append(shares[0], weights)) for asked, weights in juries]
    )
    assert estimate == pytest.approx(shares @ scores, abs=0.006)


def test_an_invalid_action_is_never_chosen(tmp_path):
    result = fedrl.train(bandit_job(tmp_path, [(-np.inf, -2, -1)], gamma=0.5), tmp_path / "run")
    assert probabilities(result)[0] == pytest.approx([0, 0, 1], abs=0.01)
    assert probabilities(result)[0, 0] == 0
    assert result.optimal_value == pytest.approx(-2)


def test_different_dynamics_give_values_but_no_gap(tmp_path):
    job = random_job(3, {"dynamics_heterogeneity": 0.5}, rounds=20)
    result = fedrl.train(job, tmp_path / "run")
    assert result.value == pytest.approx(np.mean([agent["value"] for agent in result.agents]))
    assert result.value > result.uniform_value
    assert "gap" not in result
    with pytest.raises(fedrl.InputError, match="measures no gap"):
        fedrl.train(job, tmp_path / "other", overrides=["stop.gap=0.1"])


def test_a_toy_text_env_is_a_model(tmp_path):
    job = {**random_job(2, gamma=0.99), "env": {"id": "FrozenLake-v1"}}
    result = fedrl.train(job, tmp_path / "run")
    assert result.optimal_value == pytest.approx(0.542025932, abs=1e-6)
    assert result.gap_closed > 0.9


@pytest.mark.parametrize(
    ("rewards", "message"),
    [([(1, 0), (1, 0, 0)], "agent-1 has actions 0 to 2"), ([(1, 0), (1, -np.inf)], "action 1 in state 0")],
)
def test_agents_that_do_not_match_are_refused(tmp_path, rewards, message):
    with pytest.raises(fedrl.InputError, match=message):
        fedrl.train(bandit_job(tmp_path, rewards), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["fast-fedpg", "fedavg-pg"])
def test_an_agent_with_more_local_steps_goes_no_further(tmp_path, name):
    job = bandit_job(
        tmp_path, [(1, 0), (0, 0.5)], name=name, gamma=0, gradient="exact", lr=1e-4, local_steps=4, rounds=1
    )
    job["agents"][1]["local_steps"] = 40
    logits = fedrl.load_policy(fedrl.train(job, tmp_path / "run").directory).scores(0)
    assert logits[0] == pytest.approx(4 * 1e-4 * (0.25 - 0.125) / 2, rel=1e-3)


def test_personalisation_gives_each_agent_a_better_policy_of_its_own(tmp_path):
    job = random_job(3, {"reward_heterogeneity": 1}, rounds=30)
    plain = fedrl.train(job, tmp_path / "plain")
    result = fedrl.train(job, tmp_path / "run", overrides=["algorithm.personalize=50"])
    assert [agent["value"] for agent in result.agents] == [agent["value"] for agent in plain.agents]
    assert all(agent["personal_value"] > agent["value"] + 0.3 for agent in result.agents)
    assert (probabilities(result, 10) == probabilities(plain, 10)).all()
    assert np.abs(probabilities(result, 10, agent=0) - probabilities(result, 10, agent=1)).max() > 0.5
