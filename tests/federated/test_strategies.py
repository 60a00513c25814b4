"""Strategies of the user's own."""

import shutil

import numpy as np
import pytest
import torch
from support.jobs import EXAMPLE, bandit_job, command, federation, metrics, policy_bytes, random_job

import fedrl
from fedrl.algorithms.federated.placement import Placement, make_agent
from fedrl.algorithms.federated.policies import policy_class
from fedrl.core.distributions import Categorical
from fedrl.job.load import load_job

JOB, IN_PROCESS = EXAMPLE / "job.yaml", "resources.actors=0"


def agent_of(job):
    job = load_job(job)
    placement = Placement(job.algorithm, job)
    policies = policy_class(job.algorithm, job, placement.problem, 1)
    agent = make_agent(policies, 0, placement.specs[0], next(iter(placement.models), None), {})
    agent.task.begin({}, observe=False)
    return agent, policies.first_parameters()


def test_the_example_is_short_uses_public_names_and_learns(tmp_path):
    source = (EXAMPLE / "fedsvrpg.py").read_text()
    assert (source.count("\n") < 100, "from fedrl" in source) == (True, False)
    result = fedrl.train(JOB, tmp_path / "run", overrides=[IN_PROCESS])
    built_in = fedrl.train(
        JOB, tmp_path / "ours", overrides=[IN_PROCESS, "algorithm={name: fast-fedpg, gamma: 0.9}"]
    )
    idle = fedrl.train(
        JOB, tmp_path / "idle", overrides=[IN_PROCESS, "algorithm.lr=1e-9", "algorithm.rounds=5"]
    )
    closed = [
        (run.value - run.uniform_value) / (built_in.value - run.uniform_value) for run in (result, idle)
    ]
    assert closed[0] > 0.85 > 0.01 > closed[1]
    assert metrics(tmp_path / "run")[-1]["momentum_norm"] > 0


def test_with_beta_at_one_the_example_is_fedavg(tmp_path):
    settings = [IN_PROCESS, "algorithm.rounds=5", "algorithm.beta=1"]
    own = fedrl.train(JOB, tmp_path / "own", overrides=settings)
    fedavg = "algorithm={name: fedavg-pg, gamma: 0.9, rounds: 5, lr: 0.1}"
    assert own.value == pytest.approx(
        fedrl.train(JOB, tmp_path / "fedavg", overrides=[IN_PROCESS, fedavg]).value, rel=1e-9
    )


def test_a_run_is_reported_without_its_code_and_resumed_only_with_trust(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    short = ["train", folder / "job.yaml", IN_PROCESS, "algorithm.rounds=2", "--out", tmp_path / "run"]
    assert command(*short).returncode == 0
    (folder / "fedsvrpg.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert command("report", tmp_path / "run").returncode == 0
    assert "beta" in (tmp_path / "run/report.html").read_text()
    assert "--trust" in command("resume", tmp_path / "run").stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name",
    [
        "fedsvrpg:FedSVRPGM",
        *(f"support.strategies:{n}" for n in ("Remembering", "RememberingAlone", "Aliasing")),
    ],
)
@pytest.mark.parametrize("env", ["fedrl/RandomMDP-v0", "CartPole-v1"])
def test_a_resumed_run_has_the_same_bits(tmp_path, name, env):
    job = {
        **federation(env, 2, name=name, rounds=4, lr=1e-3, gamma=0.9),
        "code": str(EXAMPLE),
        "evaluation": {"every": 2},
    }
    fedrl.train(job, tmp_path / "whole")
    fedrl.train(job, tmp_path / "part", overrides=["algorithm.rounds=2"])
    with pytest.raises(fedrl.InputError, match=r"algorithm\.lr cannot change"):
        fedrl.resume(tmp_path / "part", overrides=["algorithm.lr=1"], trust=True)
    fedrl.resume(tmp_path / "part", overrides=["algorithm.rounds=4"], trust=True)
    assert (policy_bytes(tmp_path / "part"), metrics(tmp_path / "part")) == (
        policy_bytes(tmp_path / "whole"),
        metrics(tmp_path / "whole"),
    )


def test_memory_lasts_and_personalisation_leaves_it_alone(tmp_path):
    job = random_job(2, name="support.strategies:Remembering", rounds=2, personalize=3)
    fedrl.train(job, tmp_path)
    fedrl.resume(tmp_path, overrides=["algorithm.rounds=4"], trust=True)
    assert [row["calls"] for row in metrics(tmp_path)] == [1, 2, 3, 4]


def test_seeds_and_a_search_over_its_own_keys_and_its_name(tmp_path):
    short = ["algorithm.rounds=10", "seeds=2"]
    seeds = fedrl.train(JOB, tmp_path / "seeds", overrides=short)
    assert (
        seeds.seeds[0]["value"] == fedrl.train(JOB, tmp_path / "one", overrides=[short[0], IN_PROCESS]).value
    )
    search = fedrl.tune(
        JOB,
        tmp_path / "search",
        overrides=[*short, "search.algorithm.lr=[1e-6, 0.1]", "search.algorithm.beta=[0.5]"],
    )
    assert search.best["values"] == {"algorithm.lr": 0.1, "algorithm.beta": 0.5}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Remembering", {"varaint": "other"}, r"Did you mean algorithm\.variant\?"),
        ("Remembering", {"variant": "odd"}, "algorithm.variant should be 'plain' or 'other'"),
        ("Absent", {}, "Cannot find the strategy"),
        ("Settings", {}, "no subclass of fedrl.Strategy"),
        ("Forgetful", {}, "must say `stateful = True`"),
        ("Messy", {}, "agent-0: A strategy sends and keeps named arrays and numbers, not 'batch'"),
        ("Hoarding", {}, "sets self.last"),
        ("Unmarked", {}, "no method marked `at_agent`"),
        ("Meddling", {}, "agent-0, in round 1: `update` failed.*read-only"),
        ("Decorating", {}, r"no attribute 'momentum' \(at .*support/strategies.py:"),
        ("Reminiscing", {}, "`recall` would run `update` again"),
        ("Faulty", {}, r"Faulty.round, in round 1, failed: KeyError: '' \(at .*support/strategies.py:"),
        ("Faulty", {"note": "state"}, "the next state and a dict of metrics"),
        ("Faulty", {"note": "array"}, "metric 'x' that `round` returns must be a number"),
        ("Faulty", {"note": "gap"}, "metric 'gap', a name that fedrl uses"),
        ("Empty", {}, "that `start` returns needs `parameters`"),
        ("Dividing", {}, "first replies are not finite.*`update`"),
        ("Orphan", {}, "no subclass of FastFedPG.Settings"),
        ("Unbounded", {}, "clip can have no alias, and no infinite default"),
    ],
)
def test_a_mistake_in_a_strategy_is_explained(tmp_path, name, settings, message):
    with pytest.raises((fedrl.InputError, fedrl.RunError), match=message):
        fedrl.train(random_job(2, name=f"support.strategies:{name}", rounds=1, **settings), tmp_path)


@pytest.mark.parametrize("network", [{}, {"hidden": [4]}])
def test_collecting_and_differentiating_give_the_fused_gradient(network):
    agent, x = agent_of(random_job(1, entropy=0.1, **network))
    x = x + np.random.default_rng(0).normal(size=len(x)).astype(x.dtype)
    assert agent.differentiate(x, agent.collect(x, 3)) == pytest.approx(agent.gradient(x, 3), abs=1e-6)


@pytest.mark.parametrize("job", [random_job(1, hidden=[4]), federation("CartPole-v1", 1)])
def test_backward_goes_through_its_own_parameters_after_a_pass_with_others(job):
    agent, x = agent_of(job)
    y, batch = x + np.random.default_rng(0).normal(size=len(x)).astype(x.dtype), agent.collect(x, 0)
    by_logits = agent.distribution(y, batch).log_probability_gradient(batch.actions, batch.advantages)
    agent.log_likelihood(x, batch)
    assert agent.backward(y, batch, by_logits) == pytest.approx(agent.differentiate(y, batch))


def test_agents_that_train_alone_report_the_mean_of_their_metrics(tmp_path):
    fedrl.train(random_job(2, name="support.strategies:RememberingAlone", rounds=3), tmp_path)
    assert [row["calls"] for row in metrics(tmp_path)] == [1, 2, 3]


def test_one_process_runs_the_code_that_is_on_disk_beside_each_job(tmp_path):
    def version(folder, number):
        folder.mkdir(exist_ok=True)
        (folder / "edited_part.py").write_text(f"VERSION = {number}")
        (folder / "edited.py").write_text(
            "import fedrl, edited_part\n"
            "class Edited(fedrl.Strategy):\n"
            "    def round(self, state, agents):\n"
            "        return state, {'version': edited_part.VERSION}\n"
        )
        job = {**random_job(1, name="edited:Edited", rounds=1), "code": str(folder)}
        return metrics(fedrl.train(job, tmp_path / str(number)).directory)[0]["version"]

    folders = [tmp_path / name for name in "aaba"]
    assert list(map(version, folders, (1, 22, 333, 4444))) == [1, 22, 333, 4444]


def test_importance_weights_give_the_gradient_of_other_parameters():
    settings = {"gamma": 0.5, "horizon": 14, "batch_size": 40_000, "exploring_starts": False}
    (agent, x), (exact, _) = (
        agent_of(random_job(1, {"states": 3}, gradient=kind, **settings)) for kind in ("sampled", "exact")
    )
    other, batch = x + 0.25 * np.random.default_rng(0).normal(size=len(x)), agent.collect(x, 0)
    weights = np.exp(agent.log_likelihood(other, batch) - agent.log_likelihood(x, batch))
    errors = [
        np.abs(agent.differentiate(other, batch, w) - exact.gradient(other, 0)).max() for w in (weights, None)
    ]
    assert errors[0] < 1.5e-3 < errors[1]


def test_the_categorical_distribution_agrees_with_torch():
    rng = np.random.default_rng(0)
    logits, valid, actions, weights = (
        rng.normal(size=(3, 4)),
        np.ones((3, 4), bool),
        np.array([0, 3, 1]),
        rng.normal(size=3),
    )
    valid[0, 2], logits[0, 2], logits[1, 3] = False, 50, -2000
    ours, leaf = Categorical(logits, valid), torch.tensor(logits, requires_grad=True)
    theirs = torch.distributions.Categorical(logits=leaf.masked_fill(~torch.tensor(valid), -1e30))
    assert ours.mode().tolist() == theirs.mode.tolist()
    for value, gradient, expected in (
        (
            ours.log_probability(actions),
            ours.log_probability_gradient(actions, weights),
            theirs.log_prob(torch.tensor(actions)),
        ),
        (ours.entropy(), ours.entropy_gradient(weights), theirs.entropy()),
    ):
        assert value == pytest.approx(expected.detach().numpy())
        assert gradient == pytest.approx(
            torch.autograd.grad(expected @ torch.tensor(weights), leaf, retain_graph=True)[0].numpy()
        )
    drawn = np.empty(20_000, np.int64)
    Categorical(logits[[0] * len(drawn)], valid[[0] * len(drawn)]).sample(1, 0, drawn)
    assert np.bincount(drawn) / len(drawn) == pytest.approx(ours.probabilities[0], abs=0.01)


def test_a_median_is_a_key_of_the_job(tmp_path):
    job = bandit_job(tmp_path, [(100, 0), (0, 1), (0, 1)], gamma=0.5, rounds=30)
    runs = [
        fedrl.train({**job, "aggregation": {"rule": rule}}, tmp_path / rule) for rule in ("mean", "median")
    ]
    assert [fedrl.load_policy(run.directory).act(0) for run in runs] == [0, 1]
    with pytest.raises(fedrl.InputError, match="Did you mean median"):
        load_job(job, ["aggregation.rule=medain"])


def test_exploring_starts_and_the_optimiser_are_keys_of_their_own(tmp_path):
    def written(name, env="CliffWalking-v1", **settings):
        fedrl.train(federation(env, 2, rounds=1, **settings), tmp_path / name)
        algorithm = load_job(tmp_path / name / "job.yaml").algorithm
        return algorithm.exploring_starts, algorithm.server_optimizer

    assert [written("a"), written("b", lr=0.1), written("c", hidden=[2])] == [
        (True, "sgd"),
        (False, "sgd"),
        (False, "adam"),
    ]
    assert written("d", lr=0.1, exploring_starts=True, server_optimizer="adam") == (True, "adam")
    written("e", lr=0.1, exploring_starts=True)
    assert policy_bytes(tmp_path / "e") != policy_bytes(tmp_path / "b")
    with pytest.raises(fedrl.InputError, match="would move the optimum"):
        written("f", "fedrl/RandomMDP-v0", args={"dynamics_heterogeneity": 0.5}, exploring_starts=True)


def test_a_run_resumes_after_its_class_has_changed_a_default(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    assert not command(
        "train", folder / "job.yaml", IN_PROCESS, "algorithm.rounds=1", "--out", tmp_path / "run"
    ).returncode
    (folder / "fedsvrpg.py").write_text(
        (EXAMPLE / "fedsvrpg.py").read_text().replace("default=0.1,", "default=0.25,")
    )
    resumed = command("resume", tmp_path / "run", "algorithm.rounds=2", "--trust")
    assert (resumed.returncode, "fedsvrpg.py changed" in resumed.stderr) == (0, True)
