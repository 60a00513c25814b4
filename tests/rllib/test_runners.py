"""Remote env runners, and Tune."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from support import jobs, probes

import fedrl
from fedrl import InputError, RunError, stopping
from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.replay import NO_STEP
from fedrl.errors import Interrupted
from fedrl.rllib import FastDQN, FastDQNConfig
from fedrl.rllib.envs import env_creator
from fedrl.rllib.runner import Behaviour, FastDQNEnvRunner, feed
from fedrl.runtime.session import session

SMALL = {"hidden": [8], "batch_size": 16, "learning_starts": 50, "lr": 0.02, "gamma": 0.0}


def config(env, runners=0, **settings):
    small = FastDQNConfig().environment(env).training(**SMALL | settings).debugging(seed=0)
    return small.env_runners(num_env_runners=runners, num_cpus_per_env_runner=0.25, rollout_fragment_length=7)


def fed_agent(config, fragments):
    """An agent that has had only the steps of a runner in this process."""
    creator = env_creator(config.env)
    agent = DQNAgent(config.settings(), creator(config.env_config), 0)
    runner = FastDQNEnvRunner(config=config, env_creator=creator, worker_index=1, seed=2**62, stream=1)
    sampled = [runner.sample(behaviour=Behaviour.of(agent)) for _ in range(fragments)]
    assert sum(len(list(feed(agent, fragment))) for fragment in sampled) == agent.steps
    return agent, sampled


def test_fragments_cut_episodes_without_joining_strangers():
    agent, _ = fed_agent(config("Reusing-v0"), 10)
    assert (agent.steps, list(agent.recent_lengths)) == (70, [5] * 14)

    restored = DQNAgent(agent.settings, gym.make("Reusing-v0"), 0)
    restored.set_state(agent.get_state())
    restored.collect(80)
    replay = restored.learner.replay
    steps = np.flatnonzero(replay.step_types[: replay.size] != NO_STEP)
    assert (replay.observations[steps + 1] - replay.observations[steps]).tolist() == [[1]] * 80


def test_masks_and_ends_reach_the_replay():
    replay = fed_agent(config("Forbidden-v0"), 10)[0].learner.replay
    stored, steps = slice(replay.size), np.flatnonzero(replay.step_types[: replay.size] != NO_STEP)
    np.testing.assert_array_equal(replay.invalid[stored, 0], replay.observations[stored, 0] == 1)
    np.testing.assert_array_equal(replay.step_types[steps] == 0, replay.actions[steps] == 0)


def test_hindsight_gets_whole_episodes():
    agent, sampled = fed_agent(
        config("fedrl/BitFlip-v0", her="future").environment(env_config={"bits": 5}), 20
    )
    assert all(stretch.episode for fragment in sampled for stretch in fragment)
    assert agent.learner.updates > 0


def test_the_algorithm_starts_a_quiet_ray_and_replaces_a_killed_runner(caplog):
    algo = config("Echo-v0", runners=2, epsilon=0.05).build_algo()
    try:
        assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")
        pids = algo.env_runner_group.foreach_env_runner(lambda runner: os.getpid())
        assert algo.train(333)["num_env_steps_sampled_lifetime"] == 333
        os.kill(pids[0], signal.SIGKILL)
        while not (result := algo.train())["fault_tolerance"]["num_remote_worker_restarts"]:
            assert algo.iteration < 100
        now = algo.env_runner_group.foreach_env_runner(lambda runner: os.getpid())
        assert (len(now), set(now) & set(pids)) == (2, {pids[1]})
        assert result["fault_tolerance"]["num_healthy_workers"] == 2
        assert "Lost env runner 1 at env step" in caplog.text

        state = algo.get_state()
        algo.train()
        algo.set_state(state)
        assert algo.train()["env_runners"]["episode_return_mean"] > 8  # by chance, 3.3
        sampled = algo.env_runner_group.foreach_env_runner(
            lambda runner: runner.num_env_steps_sampled_lifetime
        )
        assert min(sampled) > 0
    finally:
        algo.stop()
    assert not ray.is_initialized()


@pytest.fixture(scope="class")
def one_ray():
    with session(modules=[Path(probes.__file__).parent]):
        yield


@pytest.mark.usefixtures("one_ray")
class TestOnOneRay:
    def test_a_job_samples_remotely_from_the_users_env_and_resumes_locally(self, tmp_path):
        (tmp_path / "remote_only.py").write_text(
            "import os, gymnasium, support.probes as probes\n"
            f"gymnasium.register('Paid-v0', lambda: probes.Constant(True, os.getpid() != {os.getpid()}))"
        )
        job = jobs.job("remote_only:Paid-v0", "dqn", **SMALL, steps=450) | {"resources": {"env_runners": 1}}
        result = fedrl.train(jobs.write_job(tmp_path, job), tmp_path / "run")
        assert (result["env_steps"], result["mean_return"], result["eval_return"]) == (450, 3, 0)
        overrides = ["resources.env_runners=0", "algorithm.steps=750"]
        assert fedrl.resume(tmp_path / "run", overrides=overrides, trust=True)["mean_return"] == 0

    def test_an_impossible_request_is_refused(self, tmp_path):
        job = jobs.job("CartPole-v1", "dqn") | {"resources": {"env_runners": 1, "cpus": 9999}}
        with pytest.raises(InputError, match="9999 CPU"):
            fedrl.train(job, tmp_path / "run")
        with pytest.raises(InputError, match="9999 CPU"):
            FastDQN.default_resource_request({"num_cpus_for_main_process": 9999})

    def test_a_lost_runner_ends_the_run_if_restarts_are_off(self):
        def crashing(context):
            env = probes.Echo()
            if context.worker_index:
                env.step = lambda action: os._exit(1)
            return env

        with pytest.raises(RunError, match="no more restarts"):
            config(crashing, runners=1).fault_tolerance(restart_failed_env_runners=False).build_algo()

    def test_a_runner_whose_env_raises_is_named(self):
        def raising(context):
            env = probes.Echo()
            env.step = lambda action: 1 / 0
            return env

        with pytest.raises(RunError, match=r"ZeroDivisionError.*in env runner 1 at env step 0"):
            config(raising, runners=1).build_algo()

    def test_a_hung_runner_is_named_and_the_wait_for_it_can_be_stopped(self, caplog, monkeypatch):
        def hanging(context):
            env, steps = probes.Echo(), iter(range(99))
            step = env.step
            env.step = lambda action: step(action) if next(steps) < 14 else time.sleep(3600)
            return env

        algo = config(hanging, runners=1).build_algo()
        monkeypatch.setattr(stopping, "QUIET_SECONDS", 1)
        with (
            stopping.stoppable(lambda: "Waiting for env runner 1" in caplog.text),
            pytest.raises(Interrupted),
        ):
            algo.train()
        algo.stop()
        assert algo.agent.steps == 14

    def test_tune_searches_over_it_with_one_reused_actor(self, tmp_path):
        space = config("support.probes:Echo-v0", lr=tune.grid_search([1e-30, 0.02])).evaluation(
            evaluation_interval=1
        )
        score = "evaluation/env_runners/episode_return_mean"
        results = tune.Tuner(
            FastDQN,
            param_space=space,
            tune_config=tune.TuneConfig(metric=score, mode="max", reuse_actors=True, max_concurrent_trials=1),
            run_config=tune.RunConfig(storage_path=str(tmp_path), stop={"training_iteration": 2}, verbose=0),
        ).fit()
        best = results.get_best_result()
        assert (results.errors, best.config["lr"]) == ([], 0.02)
        assert len({result.metrics["pid"] for result in results}) == 1
        restored = Algorithm.from_checkpoint(best.checkpoint)
        assert (restored.iteration, restored.evaluate()["env_runners"]["episode_return_mean"]) == (2, 10)
