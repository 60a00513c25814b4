"""The input scaling that a federation's agents share."""

import numpy as np
import pytest
from support.jobs import federation, metrics, policy_bytes

import fedrl
from fedrl.algorithms.federated.steps import StepSettings, local_lr, local_step
from fedrl.job.load import load_job
from fedrl.runs.trainers import trainer_for

SIGNAL, GATE = "support.cues:Signal-v0", "support.cues:Gate-v0"
QUICK = {"gamma": 0.5, "rounds": 15, "hidden": [16]}


def train(folder, env, args=None, agents=2, **settings):
    job = federation(env, agents, args, **QUICK | settings)
    return fedrl.train({**job, "evaluation": {"every": 0}}, folder)


@pytest.mark.parametrize("seed", range(8))
def test_learning_is_unharmed_by_an_affine_change_and_any_truthful_bounds(tmp_path, seed):
    rng = np.random.default_rng(seed)
    factor = rng.choice([-1, 1], 3) * 10 ** rng.uniform(-8, 8, 3)
    offset = np.abs(factor) * rng.choice([0, 1, -30, 1e5], 3)
    slack = np.abs(factor) * rng.choice([1, 1e4, 1e30], (2, 3))
    args = {"factor": factor, "offset": offset, "low": offset - slack[0], "high": offset + slack[1]}
    name = ("fast-fedpg", "fedavg-pg")[seed % 2]
    assert train(tmp_path, SIGNAL, args, name=name).eval_return >= 7.8


def test_the_control_with_no_cue_stays_at_chance(tmp_path):
    assert train(tmp_path, SIGNAL, {"hidden": True}).eval_return < 5.5


@pytest.mark.parametrize("network", [{}, {"hidden": None, "module": "support.probes:linear"}])
def test_small_codes_in_a_box_of_bytes(tmp_path, network):
    assert train(tmp_path, "support.cues:Codes-v0", **network).eval_return == 8


def test_agents_alone_and_personalised_scale_their_inputs_too(tmp_path):
    args = {"factor": 10, "offset": 300}
    assert train(tmp_path / "alone", SIGNAL, args, name="local-pg").eval_return >= 7.8
    personalised = train(tmp_path / "own", SIGNAL, args, rounds=1, personalize=25)
    assert min(agent["personal_eval_return"] for agent in personalised.agents) >= 7.8


def test_agents_share_one_scaling_that_is_pooled_by_weight(tmp_path):
    agents = [{"args": {"offset": 100, "low": 0}, "weight": 3}, {"args": {"offset": 200}}]
    features = fedrl.load_policy(train(tmp_path, SIGNAL, agents=agents, rounds=1).directory).scorer.features
    assert features.shift == pytest.approx([125] * 3, abs=0.5)


@pytest.mark.parametrize("early", [0, 1e-3], ids=["constant at first", "a range that grows"])
def test_columns_that_change_later_are_learnt_from_and_a_resume_has_the_same_bits(tmp_path, early):
    args, settings = (
        {"factor": 1e4, "early": early},
        {
            "gamma": 0.95,
            "rounds": 50,
            "hidden": [64],
            "server_optimizer": "adam",
            "server_lr": 0.03,
            "batch_size": 4,
        },
    )
    result = train(tmp_path / "whole", GATE, args, **settings)
    assert result.eval_return >= 10.5  # of 11, where the gate pays 3 and chance 4
    [first, *_] = [row["rounds"] for row in metrics(tmp_path / "whole") if row.get("rescaled")]
    train(tmp_path / "part", GATE, args, **settings | {"rounds": first - 1})
    fedrl.resume(tmp_path / "part", overrides=["algorithm.rounds=50"], trust=True)
    assert policy_bytes(tmp_path / "part") == policy_bytes(tmp_path / "whole")


@pytest.mark.parametrize("fault", ["missing", "glitch"])
def test_readings_as_sensors_give_them(tmp_path, fault):
    assert train(tmp_path, "support.cues:Sensor-v0", {"fault": fault}, rounds=40).eval_return >= 7.3


@pytest.mark.parametrize("name", ["fast-fedpg", "fedavg-pg"])
def test_a_timestamp_is_ignored(tmp_path, name):
    result = train(tmp_path, "support.cues:Clock-v0", name=name, rounds=25)
    assert result.eval_return >= 7.8
    assert fedrl.load_policy(tmp_path).scorer.features.scale[2] == 0


def test_a_column_that_has_drifted_is_seen_again_once_it_rests(tmp_path):
    assert train(tmp_path, "support.cues:Clock-v0", {"stops": 300}, rounds=50).eval_return >= 7.8


def test_a_surprise_for_a_policy_that_is_all_but_certain_does_not_overflow():
    settings = StepSettings(name="fast-fedpg", local_steps=2)
    state = {"scale": np.full(2, 1e-44), "parameters": np.zeros(2, np.float32)}
    step = local_lr(settings, state, 0) * np.float32([0, 50])
    assert local_step(settings, state["parameters"], step).tolist() == [0, 1e4]


def test_a_change_of_scaling_keeps_the_outputs(monkeypatch):
    trainer = trainer_for(load_job(federation(SIGNAL, 2, **QUICK)))
    with trainer.running(None):
        trainer.advance(5)
        before, observation = trainer.policy(), np.array([0.5, -2, 7])
        for agent in trainer.transport.agents.values():
            for runner in agent.agent.task._runners:
                runner.env.unwrapped.factor = np.array(12.0)
        monkeypatch.setattr(
            "fedrl.algorithms.federated.strategies.fast_fedpg.server_step", lambda _, state, __: state
        )
        [row] = trainer.advance(6)
        after = trainer.policy()
    assert row["rescaled"]
    assert (after.scorer.features.scale < before.scorer.features.scale / 4).all()
    assert after.scores(observation) == pytest.approx(before.scores(observation), rel=1e-3)
