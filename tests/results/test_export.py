"""ONNX files, TensorBoard events and the JSON Schema, each through its own reader."""

from pathlib import Path

import jsonschema
import numpy as np
import onnx
import onnxruntime
import pytest
from support.jobs import federation, job, metrics, random_job
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fedrl
from fedrl.core.environments import make_env
from fedrl.job import presets
from fedrl.job.document import parse
from fedrl.job.json_schema import json_schema
from fedrl.job.load import load_job

QUICK = {"steps": 300, "learning_starts": 150}


@pytest.mark.parametrize(
    "settings",
    [
        job("CartPole-v1", "dqn", dueling=True, **QUICK),
        job("support.probes:Cue-v0", "dqn", activation="tanh", **QUICK),
        job("support.probes:Echo-v0", "q-learning", steps=500),
        job("support.probes:Picture-v0", "dqn", module="support.probes:convolution", **QUICK),
        job("fedrl/Scheduling-v0", "policy-iteration"),
        federation("fedrl/Scheduling-v0", 1, hidden=[8], rounds=2),
    ],
    ids=lambda settings: f"{settings['env']['id']} {settings['algorithm']['name']}",
)
def test_onnx_gives_the_policys_actions_on_the_envs_own_observations(tmp_path, settings):
    fedrl.train(settings, tmp_path, overrides=["evaluation={every: 0, episodes: 1}"])
    written, policy = fedrl.export(tmp_path, trust=True), fedrl.load_policy(tmp_path, trust=True)
    onnx.checker.check_model(written["file"], full_check=True)
    env = make_env(load_job(settings))
    observations = [env.reset(seed=seed)[0] for seed in range(30)]

    def part(observation, name):
        for key in name.split(".")[1:]:
            observation = observation[int(key) if key.isdigit() else key]
        return observation

    feed = {
        name: np.array([part(o, name) for o in observations], form["dtype"])
        for name, form in written["inputs"].items()
    }
    actions, probabilities = onnxruntime.InferenceSession(written["file"]).run(
        ["action", "probabilities"], feed
    )
    assert actions.tolist() == [policy.act(observation) for observation in observations]
    assert probabilities == pytest.approx(np.array([policy.probabilities(o) for o in observations]), abs=1e-5)


def test_onnx_clips_a_far_input_as_the_policy_does(tmp_path):
    fedrl.train(federation("support.cues:Sensor-v0", 1, {"fault": "missing"}, rounds=3, gamma=0.5), tmp_path)
    written, policy = fedrl.export(tmp_path), fedrl.load_policy(tmp_path)
    rows = np.array([[-999, 0.5, 0.5], [-1e6, 0.5, 0.5], [-2, 0.5, 0.5]], np.float32)
    [exported] = onnxruntime.InferenceSession(written["file"]).run(
        ["probabilities"], dict.fromkeys(written["inputs"], rows)
    )
    assert exported == pytest.approx(np.array([policy.probabilities(row) for row in rows]), abs=1e-5)
    assert exported[0, 0] == exported[1, 0] != exported[2, 0]


def test_tensorboard_reads_every_evaluation_once_after_a_resume(tmp_path):
    fedrl.train({**random_job(2, rounds=8), "evaluation": {"every": 2}, "checkpoint": {"every": 4}}, tmp_path)
    max((tmp_path / "checkpoints").iterdir()).unlink()
    fedrl.resume(tmp_path, overrides=["algorithm.rounds=12"])
    events = EventAccumulator(str(tmp_path)).Reload()
    rows = [row for row in metrics(tmp_path) if "gap" in row]
    assert [event.step for event in events.Scalars("gap")] == [2, 4, 6, 8, 10, 12]
    assert [event.value for event in events.Scalars("agent_values/1")] == pytest.approx(
        [row["agent_values"][1] for row in rows]
    )


def test_the_json_schema_takes_every_shipped_job_and_no_typo():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    validator = jsonschema.Draft202012Validator(json_schema())
    files = [file.read_text() for file in (Path(__file__).parents[2] / "tune_jobs").iterdir()]
    for text in [*map(presets.read, presets.names()), *files]:
        validator.validate(parse(text))
    for wrong in (
        job("A-v0", "dqn", rounds=3),
        job("A-v0", "dqn", lr=-1),
        {"env": {"id": "A-v0"}, "algorithm": {}},
    ):
        assert not validator.is_valid(wrong)
