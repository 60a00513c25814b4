"""What surrounds training: start-up, logging, reports, evaluation, export and saved policies."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete
from harness import (
    FEDRL,
    Measured,
    fedrl_train,
    figure,
    in_turns,
    measure,
    pin_to_one_core,
    print_table,
    ratio,
    run_parts,
    spread,
)
from peers import SIDES, TORCH, peer_python, side, versions
from sides.policy_shapes import ACTIONS, MODULE, SHAPES, calls_a_second, module

import fedrl
from fedrl.core.features import Features
from fedrl.core.policy import Policy, Table, save_policies
from fedrl.core.saved import Perceptron, SavedModule
from fedrl.core.spaces import Layout
from fedrl.job.document import parse, render
from fedrl.networks.layers import initial_parameters, split_layers
from fedrl.storage.directory import RunDirectory

IN_PROCESS = "resources.actors=0"
SHORT_DQN = ("cartpole", "algorithm.steps=1000", "evaluation={episodes: 1}", "stop=null")
SHORT_DEMO = ("demo", "algorithm.rounds=2")
CHEAP_ROUNDS = {
    "env": {"id": "fedrl/RandomMDP-v0"},
    "agents": 2,
    "algorithm": {"name": "fedavg-pg", "gamma": 0.9, "local_steps": 1, "batch_size": 1, "horizon": 2},
    "resources": {"actors": 0},
}
GROWTH = ["seconds", "peak MB", "seconds at 10x", "peak MB at 10x", "growth in time"]


def start_up() -> None:
    """Whole commands that do next to no work. Cold is the first run, when Numba has compiled nothing."""
    jobs = {
        "planning": ("scheduling-pi",),
        "the demo, in process": (*SHORT_DEMO, IN_PROCESS),
        "the demo, on Ray": SHORT_DEMO,
        "DQN": SHORT_DQN,
    }
    helps = [measure(*FEDRL, "--help") for _ in range(5)]
    rows = [["`--help`", "", "", *_costs(helps)]]
    for name, job in jobs.items():
        with TemporaryDirectory() as cache:
            runs = [fedrl_train(*job, env={"NUMBA_CACHE_DIR": cache}, tree="Ray" in name) for _ in range(3)]
        cold, *warm = (Measured("", run["wall_seconds"], run["peak_mb"]) for run in runs)
        rows.append([name, figure(cold.seconds), figure(cold.peak_mb), *_costs(warm)])
    print_table(["command", "cold: seconds", "peak MB", "warm: seconds", "peak MB"], rows)


def logging() -> None:
    """Each kind of logging as a share of the whole command, with the bar of a terminal."""
    pin_to_one_core()
    rows = []
    with _folder() as folder:
        (folder / "job.yaml").write_text(json.dumps(CHEAP_ROUNDS))
        jobs = {
            "30,000 of the cheapest rounds": (folder / "job.yaml", "algorithm.rounds=30000"),
            "DQN, 100,000 steps": (*SHORT_DQN[:1], "algorithm.steps=100000", *SHORT_DQN[2:]),
        }
        for number, (name, job) in enumerate(jobs.items()):
            train = ["train", *job, "checkpoint.seconds=1", "--out", folder / str(number)]
            terminal = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}
            done = measure(sys.executable, SIDES / "logging_costs.py", *train, env=terminal)
            assert RunDirectory(folder / str(number)).read_result()["status"] == "completed"
            spent = json.loads(done.printed)
            shares = [f"{seconds / done.seconds:.1%}" for seconds in (*spent.values(), sum(spent.values()))]
            rows.append([name, figure(done.seconds), *shares])
    print_table(["run, with a checkpoint each second", "seconds", *spent, "all"], rows)


def reports() -> None:
    pin_to_one_core()
    rows = []
    with _folder() as folder:
        demo, dqn = _trained(folder, "demo", IN_PROCESS, "algorithm.rounds=40"), _trained(folder, *SHORT_DQN)
        for name, run in (("federation", demo), ("DQN", dqn)):
            long = [_lengthened(run, count) for count in (10**5, 10**6)]
            for command in ("report", "resume"):
                costs = _growth([(command, one) for one in long], turns=2 if command == "report" else 1)
                rows.append([f"`{command}`, {name}, 100,000 rows", *costs, _kilobytes(long, "report.html")])
            for one in long:
                shutil.rmtree(one)
        copies = [_varied(demo, number) for number in range(100)]
        costs = _growth([("report", *copies[:n], "--out", copies[n - 1] / "all.html") for n in (10, 100)])
        rows.append(["`report`, 10 runs in groups of 5", *costs, _kilobytes(copies[9::90], "all.html")])
    print_table(["command", *GROWTH, "page in kB, and at 10x"], rows)


def commands() -> None:
    """`fedrl eval` and `fedrl export`."""
    pin_to_one_core()
    rows = []
    with _folder() as folder:
        runs = {
            "CartPole, MLP": _trained(folder, *SHORT_DQN),
            "Scheduling, table": _trained(folder, "scheduling-pi"),
        }
        for name, run in runs.items():
            pair = [("eval", run, "env.args.max_episode_steps=100", "--episodes", n) for n in (100, 1000)]
            rows.append([f"`eval`, {name}, 100 episodes of up to 100 steps", *_growth(pair)])
        pair = [("export", _saved(folder, shape)) for shape in ("MLP 64-64", "MLP 640-640")]
        rows.append(["`export`, MLP 64-64", *_growth(pair)])
    print_table(["command", *GROWTH], rows)


def policies() -> None:
    """`load_policy` in a fresh process, and calls a second on one observation at a time."""
    peer = peer_python("sb3", "stable-baselines3==2.9.2", TORCH, "gymnasium==1.2.2")
    pin_to_one_core()
    load = "import fedrl, sys; fedrl.load_policy(sys.argv[1], trust=True)"
    rows = []
    with _folder() as folder, side(peer, "sb3_predict.py") as sb3:
        sb3(shape="MLP 64-64", save=str(folder / "sb3"))  # first, so that its start-up disturbs no timing
        for shape, (space, hidden) in SHAPES.items():
            run = _saved(folder, shape)
            loads = [measure(sys.executable, "-c", load, run) for _ in range(2)]
            policy = fedrl.load_policy(run, trust=True)
            calls = {"act": policy.act, "probabilities": policy.probabilities, "bare": _bare(shape, policy)}
            sides = {name: partial(calls_a_second, call, space) for name, call in calls.items()}
            rates = in_turns(sides | ({"sb3": partial(sb3, shape=shape)} if hidden else {}))
            ahead = [spread(rates["sb3"]), ratio(rates["act"], rates["sb3"])] if hidden else ["", ""]
            rows.append([shape, *_costs(loads), *(spread(rates[name]) for name in calls), *ahead])
        theirs = measure(peer, "-c", f"import stable_baselines3 as sb3; sb3.DQN.load('{folder}/sb3')")
    header = ["policy", "load: seconds", "peak MB", "`act`", "`probabilities`", "bare NumPy"]
    print_table([*header, "SB3's `predict`", "`act` over SB3"], rows)
    print(
        f"SB3 loads the 64-64 MLP in {figure(theirs.seconds)} s and {figure(theirs.peak_mb)} MB. "
        f"Versions: {versions(peer, 'stable-baselines3', 'torch')}."
    )


@contextmanager
def _folder() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


def _costs(readings: Sequence[Measured]) -> list[str]:
    seconds = [one.seconds for one in readings]
    time = spread(seconds) if len(seconds) > 1 else figure(seconds[0])
    return [time, figure(median(one.peak_mb for one in readings))]


def _growth(pair: Sequence[Sequence[object]], turns: int = 2) -> list[str]:
    """Of a command at the usual size, and at ten times that."""
    sides = {size: partial(measure, *FEDRL, *arguments) for size, arguments in enumerate(pair)}
    usual, large = in_turns(sides, turns).values()
    return [*_costs(usual), *_costs(large), ratio(*([one.seconds for one in own] for own in (large, usual)))]


def _kilobytes(folders: Sequence[Path], name: str) -> str:
    return ", ".join(figure((folder / name).stat().st_size / 1e3) for folder in folders)


def _trained(folder: Path, preset: str, *overrides: str) -> Path:
    measure(*FEDRL, "train", preset, *overrides, "--out", folder / preset)
    return folder / preset


def _lengthened(run: Path, count: int) -> Path:
    """A copy whose rows come again and again, at ever later positions, under a checkpoint that keeps them."""
    copy = RunDirectory(shutil.copytree(run, run.with_name(f"{run.name}-{count}")))
    rows = copy.read_metrics()
    unit, step = next(iter(rows[0].items()))
    rests = [json.dumps(row).partition(",")[2] for row in rows]
    with copy.metrics_file.open("w") as file:
        file.writelines(f'{{"{unit}": {(n + 1) * step},{rests[n % len(rests)]}\n' for n in range(count))
    copy.save_checkpoint(rows[-1][unit], copy.load_checkpoint() or {})
    return copy.path


def _varied(run: Path, number: int) -> Path:
    """A copy that passes for one of five seeds of another step size."""
    copy = shutil.copytree(run, run.with_name(f"copy-{number}"))
    job = parse((copy / "job.yaml").read_text())
    job["seed"], job["algorithm"]["lr"] = number % 5, 1 + number // 5
    (copy / "job.yaml").write_text(render(job))
    return copy


def _saved(folder: Path, shape: str) -> Path:
    """A directory with an untrained policy. A table has a mask, as one from a finite model has."""
    space, hidden = SHAPES[shape]
    layout, mask = Layout.of(space), None
    features = Features.unscaled(layout)
    scorer: Table | Perceptron | SavedModule
    if hidden is None:
        scorer = Table(np.random.default_rng(0).normal(size=(layout.states or 0, ACTIONS)))
        mask = scorer.scores > scorer.scores.min(axis=1, keepdims=True)
    elif shape == MODULE:
        shaped = list(features.input_shape(layout))
        tensors = {name: part.numpy() for name, part in module(tuple(shaped), ACTIONS).state_dict().items()}
        scorer = SavedModule(
            features, "policy_shapes:module", str(SIDES), {}, shaped, ACTIONS, False, tensors
        )
    else:
        sizes = [features.size, *hidden, ACTIONS]
        scorer = Perceptron(features, split_layers(initial_parameters(sizes, 0), sizes), "relu")
    (run := folder / shape).mkdir()
    save_policies(run / "policy.safetensors", Policy(layout, scorer, 0, True, mask), {})
    return run


def _bare(shape: str, policy: Policy) -> Callable[[Any], Any]:
    """The same weights by hand, with no check, scaling or mask. A one-hot input is a look-up."""
    space, scorer = SHAPES[shape][0], policy.scorer
    if isinstance(scorer, Table):
        return lambda state: scorer.scores[state].argmax()
    parts = chain(*scorer.layers) if isinstance(scorer, Perceptron) else scorer.tensors.values()
    w1, b1, w2, b2, w3, b3 = parts

    def rest(first: Any) -> Any:
        return (w3.dot(np.maximum(w2.dot(np.maximum(first + b1, 0)) + b2, 0)) + b3).argmax()

    if isinstance(space, Discrete):
        return lambda state: rest(w1[:, state])
    if isinstance(space, Dict):
        return lambda bits: rest(w1.dot(np.concatenate(list(bits.values()), dtype=np.float32)))
    return lambda observation: rest(w1.dot(observation))


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    run_parts(start_up, logging, reports, commands, policies)
