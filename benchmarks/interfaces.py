"""The programs that sweep_interfaces.py times: `interfaces.py NAME JOB OUT` prints a result as JSON."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import fedrl


def python(job: str, out: str) -> dict[str, Any]:
    return fedrl.train(job, out)


def rllib(job: str, out: str, runners: int = 0) -> dict[str, Any]:
    from fedrl.rllib import FastDQNConfig

    sections = json.loads(Path(job).read_text())
    settings = {key: value for key, value in sections["algorithm"].items() if key != "name"}
    config = FastDQNConfig().environment(sections["env"]["id"]).training(**settings)
    algo = config.debugging(seed=sections["seed"]).env_runners(num_env_runners=runners).build_algo()
    began = time.time()
    while algo.train()["num_env_steps_sampled_lifetime"] < settings["steps"]:
        pass
    trained = time.time()
    algo.save_to_path(out)
    algo.stop()
    return {"train_seconds": trained - began, "trained": trained}


def rllib_with_a_runner(job: str, out: str) -> dict[str, Any]:
    return rllib(job, out, runners=1)


def submit(job: str, out: str) -> dict[str, Any]:
    """The first job on a new cluster, whose own start and end are not timed."""
    from fedrl.runtime.local import LocalCluster

    with LocalCluster(workers=0, cpus=2) as nodes:
        command = [sys.executable, "-m", "fedrl", "submit", job, "--address", nodes.dashboard_url]
        began = time.time()
        printed = subprocess.check_output(
            [*command, "--out", out, "--json"], env=os.environ | nodes.variables
        )
        return {**json.loads(printed), "began": began, "ended": time.time()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
