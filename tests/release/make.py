"""Store a tiny run of each kind, and the scores that its policies give, for test_release.py.

Run it with a released fedrl and with tests/ on the path: `python make.py FOLDER`. The credentials that it
stores are for loopback only, and so their private key protects nothing.
"""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Queue

import gymnasium as gym

import fedrl
import fedrl_envs  # noqa: F401
from fedrl.rllib import FastDQNConfig
from fedrl.sites import credentials

MODEL = {"id": "fedrl/RandomMDP-v0", "args": {"states": 4, "actions": 2}}
POLE = {"id": "CartPole-v1"}
DQN = {"steps": 60, "hidden": [4], "buffer_size": 64, "batch_size": 8, "learning_starts": 20}
TABLE = {"name": "fast-fedpg", "gamma": 0.9, "rounds": 4}
NETWORK = {"rounds": 2, "hidden": [4], "local_steps": 2, "batch_size": 2, "horizon": 20}


def job(env, algorithm, **more):
    return {"env": env, "algorithm": algorithm, "resources": {"actors": 0}, "code": "/elsewhere", **more}


def learner(env, algorithm):
    return job(env, algorithm, evaluation={"every": 30, "episodes": 2})


def federation(env, algorithm, **more):
    return job(env, algorithm, agents=2, evaluation={"every": 2, "episodes": 2}, **more)


JOBS = {
    "value-iteration": job(MODEL, {"name": "value-iteration", "gamma": 0.5}),
    "policy-iteration": job(MODEL, {"name": "policy-iteration"}),
    "q-learning-model": learner(MODEL, {"name": "q-learning", "steps": 60}),
    "q-learning-env": learner({"id": "support.probes:Echo-v0"}, {"name": "q-learning", "steps": 65}),
    "dqn": learner(POLE, {"name": "dqn", **DQN}),
    "dqn-model": learner(MODEL, {"name": "dqn", **DQN}),
    "dqn-hindsight": learner(
        {"id": "fedrl/BitFlip-v0", "args": {"bits": 3}},
        {"name": "dqn", **DQN, "prioritized": True, "her": "future"},
    ),
    "dqn-module": learner(POLE, {"name": "dqn", **DQN, "hidden": None, "module": "support.released:Line"}),
    "rllib-dqn": learner(POLE, {"name": "rllib-dqn", **DQN}),
    "fast-fedpg-table": federation(MODEL, TABLE),
    "fast-fedpg-exact": federation(
        MODEL, {**TABLE, "gradient": "exact", "lr": 0.5, "server_optimizer": "momentum"}
    ),
    "fast-fedpg-network-models": federation(MODEL, {**TABLE, **NETWORK}),
    "fedavg-pg-network-envs": federation(
        POLE, {"name": "fedavg-pg", **NETWORK, "personalize": 1, "server_optimizer": "adam"}
    ),
    "local-pg": federation(MODEL, {**TABLE, "name": "local-pg"}),
    "local-pg-network-envs": federation(POLE, {"name": "local-pg", **NETWORK}),
    "seeds": federation(MODEL, TABLE, seeds=2),
}


def interrupt(row):
    if row["rounds"] == 2:
        signal.raise_signal(signal.SIGINT)


def serve(folder):
    credentials._VALID_DAYS = 36_500
    settings, ports = federation(MODEL, TABLE), Queue()
    keys = fedrl.make_credentials(settings, folder / "keys")
    with ThreadPoolExecutor(3) as threads:
        options = {"credentials": keys["server"], "listen": "127.0.0.1:0", "listening": ports.put}
        parties = [threads.submit(fedrl.serve, settings, folder / "server", **options)]
        server = f"127.0.0.1:{ports.get()}"
        for name, key in keys["sites"].items():
            parties.append(
                threads.submit(fedrl.join, settings, folder / name, credentials=key, server=server)
            )
    for party in parties:
        party.result()


def fast_dqn(folder):
    algorithm = FastDQNConfig().environment(POLE["id"]).training(**DQN).debugging(seed=0).build_algo()
    algorithm.train(60)
    algorithm.save_to_path(folder)
    evaluation = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    algorithm.stop()
    return {"eval_return": evaluation}


def scores(run, env):
    """By agent ("" for the shared policy): the scores of the first observations of some episodes."""
    env = gym.make(env["id"], **env.get("args", {}))
    observations, found = [env.reset(seed=seed)[0] for seed in range(3)], {}
    for agent in ("", "agent-0", "agent-1"):
        with suppress(fedrl.InputError):
            policy = fedrl.load_policy(run, agent or None, trust=True)
            found[agent] = [policy.scores(observation).tolist() for observation in observations]
    return found


def main(folder):
    for name, settings in JOBS.items():
        fedrl.train(settings, folder / name)
    with suppress(KeyboardInterrupt):
        fedrl.train(federation(MODEL, TABLE), folder / "interrupted", callback=interrupt)
    search = {"search": {"algorithm.lr": {"range": [0.1, 1.0]}}, "tune": {"trials": 2, "stages": 2}}
    fedrl.tune(federation(MODEL, TABLE, **search), folder / "search")
    serve(folder / "sites")
    expected = {"FastDQN": fast_dqn(folder / "FastDQN")}
    for file in sorted(folder.rglob("policy.safetensors")):
        name = file.parent.relative_to(folder).as_posix()
        expected[name] = scores(file.parent, JOBS[name]["env"] if name in JOBS else MODEL)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")

    for pattern in ("report.html", "events.out.*", ".lock"):
        for file in list(folder.rglob(pattern)):
            file.unlink()
    for checkpoints in list(folder.rglob("checkpoints")):
        for older in sorted(checkpoints.iterdir())[:-1]:
            older.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
