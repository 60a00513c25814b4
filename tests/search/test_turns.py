"""A population whose trials take turns. Each needs the whole node, so it has a Ray of its own."""

import ray
from support.jobs import random_job

import fedrl
from fedrl.runtime.session import session


def test_pbt_goes_on_when_the_trial_that_the_others_wait_for_ends(tmp_path):
    settings = {
        **random_job(args={"reward_scale": 1e9}, rounds=10, gradient="exact"),
        "seeds": 1,
        "search": {"algorithm.lr": [1e-6, 2e-6, 1e308]},
        "tune": {"scheduler": "pbt", "stages": 5, "seconds": 120},
    }
    with session():
        result = fedrl.tune({**settings, "resources": {"cpus": ray.cluster_resources()["CPU"]}}, tmp_path)
    assert (result.stopped_by, set(result.trial_counts)) == ("budget", {"completed", "failed"})
