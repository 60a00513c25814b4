"""Envs that draw from the global generators."""

import random

import numpy as np
import pytest
import torch
from support.habits import Weather, global_draw
from support.jobs import federation, job, metrics, policy_bytes

import fedrl
from fedrl.core.env_runner import EnvRunner

LIBRARIES = ["numpy", "random", "torch"]
WEATHER = "support.habits:Weather-v0"
JOBS = {
    "dqn": (job(WEATHER, "dqn", steps=300, learning_starts=50, hidden=[8], lr_steps=300), "steps", 150),
    "q-learning": (job(WEATHER, "q-learning", steps=300), "steps", 150),
    "federation": (federation(WEATHER, 2, rounds=4, hidden=[8], batch_size=3, local_steps=2), "rounds", 2),
}


def seed_all(seed):
    for seeding in (random.seed, np.random.seed, torch.manual_seed):
        seeding(seed)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", JOBS)
def test_one_seed_gives_one_policy_and_the_callers_generators_are_left_alone(tmp_path, name, library):
    settings, budget, half = JOBS[name]
    common = [f"env.args.library={library}", "evaluation.every=0"]
    if name == "dqn":
        common.append("algorithm.epsilon=0.3")
    seed_all(1)
    untouched = [global_draw(library) for _ in range(3)]
    seed_all(1)
    drawn = [global_draw(library)]
    fedrl.train(settings, tmp_path / "a", overrides=common)
    fedrl.evaluate(tmp_path / "a", episodes=2, trust=True)
    assert [*drawn, global_draw(library), global_draw(library)] == untouched

    fedrl.train(
        settings,
        tmp_path / "b",
        overrides=[*common, f"algorithm.{budget}={half}"],
        callback=lambda _: seed_all(2),
    )
    fedrl.resume(tmp_path / "b", overrides=[f"algorithm.{budget}={2 * half}"], trust=True)
    fedrl.train(settings, tmp_path / "c", overrides=[*common, "seed=1"])
    assert policy_bytes(tmp_path / "a") == policy_bytes(tmp_path / "b") != policy_bytes(tmp_path / "c")


def test_evaluations_do_not_disturb_training(tmp_path):
    for every in (0, 5):
        fedrl.train(JOBS["q-learning"][0], tmp_path / str(every), overrides=[f"evaluation.every={every}"])
    plain, evaluated = (metrics(tmp_path / every)[-1] for every in "05")
    assert plain == evaluated


def test_a_federation_has_the_same_bits_on_actors(tmp_path):
    for actors in (0, 2):
        fedrl.train(JOBS["federation"][0], tmp_path / str(actors), overrides=[f"resources.actors={actors}"])
    assert policy_bytes(tmp_path / "0") == policy_bytes(tmp_path / "2")


@pytest.mark.parametrize("library", LIBRARIES)
def test_envs_that_step_in_turn_draw_as_each_would_alone(library):
    def runner(stream):
        env = Weather(library)
        env.climate = 0
        return EnvRunner(env, stream)

    alone = []
    for one in (runner(0), runner(1)):
        with one.generators:
            alone.append([one.step(0)[0] for _ in range(6)])
    both = runner(0), runner(1)
    assert np.transpose([[one.step(0)[0] for one in both] for _ in range(6)]).tolist() == alone
    assert alone[0] != alone[1]
