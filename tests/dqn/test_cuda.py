"""The learner on a GPU. It needs no Ray."""

import pytest
import torch
from support.jobs import job

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.evaluator import DQNEvaluator
from fedrl.core.environments import make_env
from fedrl.core.policy import load_policy, save_policies
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl.storage import archive

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NETWORKS = [{"hidden": [32], "dueling": True}, {"module": "support.probes:convolution"}]


def agent_for(device, **settings):
    picture = Job(**job("support.probes:Picture-v0", "dqn", steps=400, lr=0.01, device=device, **settings))
    return picture, DQNAgent(picture.algorithm, make_env(picture), picture.seed)


@needs_gpu
@pytest.mark.parametrize("network", NETWORKS)
def test_a_gpu_learns_resumes_and_saves_a_policy_for_the_cpu(tmp_path, network):
    picture, agent = agent_for("cuda", **network)
    evaluator = DQNEvaluator(picture, agent.model)
    assert evaluator.evaluate(picture.evaluation, 0)["eval_return"] < 1
    agent.collect(200)
    archive.save(tmp_path / "half", "checkpoint", agent.get_state())
    agent.collect(400)
    assert evaluator.evaluate(picture.evaluation, 400)["eval_return"] == 1
    assert next(agent.model.network.module.parameters()).is_cuda

    _, resumed = agent_for("cuda", **network)
    resumed.set_state(archive.load(tmp_path / "half", "checkpoint"))
    resumed.collect(400)
    assert resumed.model.network.get_parameters() == pytest.approx(
        agent.model.network.get_parameters(), abs=1e-3
    )

    save_policies(tmp_path / "policy.safetensors", evaluator.policy(400), {})
    env = make_env(picture)
    image, _ = env.reset(seed=0)
    assert env.step(load_policy(tmp_path, trust=True).act(image))[1] == 1


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="not available"):
        agent_for("cuda:99")
