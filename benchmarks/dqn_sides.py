"""The sides of dqn_speed.py that run in fedrl's own Python. Each answers a line of JSON with one."""

import json
import math
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import Any

Work = dict[str, Any]


def plain_job(name: str, work: Work) -> dict[str, Any]:
    """Plain DQN on CartPole, with one update a step and no evaluation but the closing one."""
    shared = ("hidden", "batch_size", "buffer_size", "learning_starts", "lr", "target_every", "epsilon")
    plain = {"double": False, "dueling": False, "n_step": 1, "loss": "huber", "lr_decay": 1, "train_every": 1}
    steps = work["learning_starts"] + work["updates"]
    return {
        "env": {"id": "CartPole-v1"},
        "algorithm": {"name": name, "steps": steps, **plain, **{key: work[key] for key in shared}},
        "evaluation": {"every": 0, "episodes": 1},
        "checkpoint": {"every": 0},
    }


def through_fedrl(name: str, work: Work) -> float:
    """By the wall clock between reports of progress, which leaves out the filling of the replay."""
    import fedrl

    job, start = plain_job(name, work), work["learning_starts"]
    if work["updates"] < start:
        job["checkpoint"]["every"] = start  # so that one report comes just as learning starts
    times: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        fedrl.train(job, out=folder, progress=lambda now: times.update({now.position: time.perf_counter()}))
    first = max(step for step in times if step <= start)
    return float(work["updates"] / (times[max(times)] - times[first]))


def stable_baselines(work: Work) -> float:
    from stable_baselines3 import DQN

    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=work["lr"],
        buffer_size=work["buffer_size"],
        learning_starts=work["learning_starts"],
        batch_size=work["batch_size"],
        train_freq=1,
        target_update_interval=work["target_every"],
        exploration_initial_eps=work["epsilon"],
        exploration_final_eps=work["epsilon"],
        max_grad_norm=math.inf,
        policy_kwargs={"net_arch": work["hidden"]},
        seed=0,
        device="cpu",
    )
    model.learn(work["learning_starts"] + 1)
    began = time.perf_counter()
    model.learn(work["updates"], reset_num_timesteps=False)
    return float(work["updates"] / (time.perf_counter() - began))


def main(name: str) -> None:
    with ExitStack() as stack:
        if name == "rllib-dqn":
            from fedrl.runtime.session import session

            stack.enter_context(session())  # one Ray for all runs
        for line in sys.stdin:
            work = json.loads(line)
            rate = stable_baselines(work) if name == "sb3" else through_fedrl(name, work)
            print(json.dumps(rate), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
