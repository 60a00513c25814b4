"""Federations of neural policies."""

import numpy as np
import pytest
import torch
from support.jobs import federation, metrics, policy_bytes, rewarded

import fedrl
from fedrl.algorithms.federated.placement import Placement, make_agent
from fedrl.algorithms.federated.policies import policy_class
from fedrl.core.environments import agent_env
from fedrl.job.load import load_job
from fedrl.networks.torch_modules import mlp_module
from fedrl_envs.build import from_arrays

ECHO, FORBIDDEN = "support.probes:Echo-v0", "support.probes:Forbidden-v0"


@pytest.fixture
def small_mdp(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"transitions": rng.dirichlet(np.ones(3), (3, 3)), "rewards": rng.normal(size=(3, 3)) + 3}
    arrays["mask"] = np.array([[1, 1, 1], [0, 1, 1], [1, 1, 0]], bool)
    np.savez(tmp_path / "m.npz", **arrays)
    return from_arrays(**arrays), {"path": str(tmp_path / "m.npz")}


def estimator(args, through_env=False, **settings):
    job = load_job(federation("fedrl/Tabular-v0", 1, args, hidden=[4], gamma=0.5, **settings))
    placement = Placement(job.algorithm, job)
    problem = placement.problem._replace(mask=None) if through_env else placement.problem
    task = make_agent(
        policy_class(job.algorithm, job, problem, 1), 0, *placement.specs, *placement.models, {}
    ).task
    history = []

    def estimate(parameters, round_, step):
        del history[2 * step :]
        return task.gradient(parameters, round_, step, history)

    return estimate


def test_the_exact_gradient_of_a_network_agrees_with_autograd(small_mdp):
    mdp, args = small_mdp
    module = mlp_module(3, [4], 3, seed=1)
    logits = module(torch.eye(3)).double().masked_fill(~torch.tensor(mdp.mask), -torch.inf)
    policy, transitions = logits.softmax(dim=1), torch.tensor(mdp.rows.toarray()[mdp.row_of])
    chain = torch.eye(3) - 0.5 * torch.einsum("sa,sat->st", policy, transitions)
    torch.linalg.solve(chain, (policy * torch.tensor(mdp.rewards)).sum(dim=1)).mean().backward()

    parameters = torch.nn.utils.parameters_to_vector(module.parameters()).detach().numpy()
    gradient, _ = estimator(args, gradient="exact")(parameters, 0, 0)
    assert gradient == pytest.approx(np.concatenate([p.grad.ravel() for p in module.parameters()]), abs=1e-6)


def test_rollouts_through_the_env_have_the_exact_mean_and_the_baseline_cuts_their_variance(small_mdp):
    parameters = np.random.default_rng(1).normal(size=31).astype(np.float32)
    expected, variances = estimator(small_mdp[1], gradient="exact", entropy=0.5)(parameters, 0, 0)[0], []
    for baseline in (True, False):
        estimate = estimator(small_mdp[1], True, horizon=10, batch_size=4, baseline=baseline, entropy=0.5)
        draws = np.array([estimate(parameters, *divmod(call, 3))[0] for call in range(1500)])
        errors = (draws.mean(axis=0) - expected) / (draws.std(axis=0) / np.sqrt(len(draws)) + 1e-9)
        assert np.abs(errors).max() < 4
        variances.append(draws.var(axis=0).sum())
    assert variances[0] < variances[1] / 5


def test_a_network_on_finite_models_is_scored_exactly(tmp_path):
    result = fedrl.train(federation("fedrl/RandomMDP-v0", 4, hidden=[32], gamma=0.9), tmp_path)
    assert result.gap_closed > 0.9
    assert fedrl.load_policy(tmp_path).probabilities(3).sum() == pytest.approx(1)


@pytest.mark.parametrize(("gamma", "solved"), [(0.99, True), (0.0, False)])
def test_poles_of_different_lengths_share_one_policy(tmp_path, gamma, solved):
    agents = [{"args": {"pole_length": length}} for length in (0.25, 0.5, 1.0)]
    result = fedrl.train(
        federation("fedrl/CartPole-v0", agents, rounds=25, gamma=gamma),
        tmp_path,
        overrides=["evaluation.every=0"],
    )
    assert (min(agent["eval_return"] for agent in result.agents) >= 475) == solved


@pytest.mark.parametrize("name", ["fast-fedpg", "local-pg"])
def test_reward_functions_count_by_their_size(tmp_path, name):
    agents = [
        rewarded("prefers", wanted=-1, pay=10),
        rewarded("prefers", wanted=1),
        rewarded("prefers", wanted=1),
    ]
    result = fedrl.train(federation(ECHO, agents, name=name, gamma=0.5, rounds=20), tmp_path)
    assert [agent["eval_return"] for agent in result.agents] == (
        [100, 10, 10] if name == "local-pg" else [100, 0, 0]
    )
    assert fedrl.load_policy(tmp_path, 1 if name == "local-pg" else None).act(0) == (
        1 if name == "local-pg" else -1
    )


def test_a_reward_function_sees_the_step_and_may_ask_for_info():
    job = load_job(federation("support.probes:Reusing-v0", [{"reward": "support.probes:moved"}]))
    env = agent_env(job, job.agents[0])
    env.reset(seed=0)
    assert [env.step(0)[1] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("agents", "settings", "message"),
    [
        ([{}, {"name": "north", **rewarded("prefers", wants=1)}], {}, "north: Cannot call.*wanted"),
        ([rewarded("missing")], {}, "has no attribute 'missing'"),
        ([{}, {"name": "north", "args": {"bits": 4}}], {}, "north has actions 0 to 3"),
        (2, {"gradient": "exact"}, "needs a finite model"),
        (2, {"timeout": 1}, "needs actors"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, agents, settings, message):
    with pytest.raises(fedrl.InputError, match=message):
        fedrl.train(federation("fedrl/BitFlip-v0", agents, **settings), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_masks_hold_in_rollouts_and_in_evaluation(tmp_path):
    assert fedrl.train(federation(FORBIDDEN, 2, gamma=0.5, rounds=20), tmp_path).eval_return > -5
    assert fedrl.load_policy(tmp_path).act(1, mask=[0, 1, 1]) == 2


def test_a_torch_module_of_the_users_own(tmp_path):
    picture = federation("support.probes:Picture-v0", 2, module="support.probes:linear", rounds=10)
    assert fedrl.train(picture, tmp_path / "run").eval_return == 1
    with pytest.raises(fedrl.InputError, match="dropout"):
        fedrl.train(picture, tmp_path / "noisy", overrides=["algorithm.module=support.probes:convolution"])


def test_an_agent_with_nan_rewards_is_dropped_and_named(tmp_path, caplog):
    agents = [{}, {"name": "broken", **rewarded("troubled", flag="", trouble="nan")}]
    result = fedrl.train(federation(ECHO, agents, gamma=0.5, rounds=30), tmp_path)
    assert [(agent["eval_return"], agent["dropped_rounds"]) for agent in result.agents] == [
        (10, 0),
        (None, 30),
    ]
    assert caplog.text.count("broken gave no finite reply") == 1


def test_a_broken_agent_spoils_neither_a_cohort_nor_personalisation_nor_a_target(tmp_path):
    agents = [{}, {}, {"name": "broken", **rewarded("troubled", flag="", trouble="nan")}]
    job = federation(ECHO, agents, name="fedavg-pg", gamma=0.5, rounds=20, fraction=0.3, personalize=1)
    result = fedrl.train({**job, "stop": {"eval_return": 0}}, tmp_path)
    assert (result.stopped_by, result.unscored) == ("budget", ["broken"])
    assert result.agents[2]["dropped_rounds"] > 1
    assert (fedrl.load_policy(tmp_path, "broken").scores(0) == fedrl.load_policy(tmp_path).scores(0)).all()


def test_a_resumed_network_has_the_same_bits(tmp_path):
    job = {**federation("CartPole-v1", 3, rounds=6, fraction=0.7, personalize=2), "evaluation": {"every": 3}}
    fedrl.train(job, tmp_path / "whole")
    fedrl.train(job, tmp_path / "part", overrides=["algorithm.rounds=3"])
    fedrl.resume(tmp_path / "part", overrides=["algorithm.rounds=6"])
    assert policy_bytes(tmp_path / "part") == policy_bytes(tmp_path / "whole")
    assert metrics(tmp_path / "part") == metrics(tmp_path / "whole")


@pytest.mark.parametrize("preset", ["cartpole-federated", "banana-federated"])
def test_the_presets_run(tmp_path, preset):
    result = fedrl.train(
        preset, tmp_path, overrides=["algorithm.rounds=1", "algorithm.personalize=1", "resources.actors=0"]
    )
    assert len({agent["eval_return"] for agent in result.agents}) > 1
