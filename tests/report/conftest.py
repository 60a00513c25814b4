"""Small runs, made once."""

import json
import shutil

import pytest
from support.jobs import federation, result_of
from support.reports import HOSTILE

import fedrl

GRID = "fedrl/GridWorld-v0"


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """A federation with hostile names, two sets of seeds, a planner, and a search that is written by hand."""
    folder = tmp_path_factory.mktemp("reports")
    agents = [{"name": name, "args": {"task": task}} for task, name in enumerate(HOSTILE)]
    fedrl.train(federation(GRID, agents, gradient="exact", rounds=8), out=folder / "federation")
    for name in ("fast-fedpg", "fedavg-pg"):
        job = federation(GRID, 2, name=name, rounds=4, local_steps=2, batch_size=4, horizon=20)
        fedrl.train({**job, "seeds": 3}, out=folder / name)
    fedrl.train("scheduling-pi", out=folder / "planner")

    search = folder / "search"
    shutil.copytree(folder / "fast-fedpg", search / "fresh" / "trial-7")
    shutil.copy(folder / "federation" / "job.yaml", search)
    (search / "metrics.jsonl").touch()
    trials = [
        {
            "trial": 7 - rank,
            "status": "completed",
            "values": {"algorithm.lr": 10.0**-rank, HOSTILE[0]: HOSTILE[rank % 2]},
            "score": 9.25 - rank,
            "std": 0.5,
            "error": None,
        }
        for rank in range(8)
    ]
    trials.append(trials[0] | {"trial": 8, "status": "failed", "score": None, "error": HOSTILE[2]})
    result = {key: result_of(folder / "federation")[key] for key in ("format", "status", "algorithm", "env")}
    result |= {"objective": "final", "metric": "value", "seeds_a_trial": 3, "train_seconds": 1.0}
    result |= {"trials": trials, "best": trials[0] | {"fresh_score": 8.125, "fresh_std": 0.25}}
    (search / "result.json").write_text(json.dumps(result))
    fedrl.report(search)
    return folder


@pytest.fixture
def run(runs, tmp_path):
    """A copy of the federation, to spoil."""
    return shutil.copytree(runs / "federation", tmp_path / "run")
