"""Rounds a second of a federation over gRPC: a server and its sites, each a process, with TLS on loopback."""

import json
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import FEDRL, in_turns, print_table, run_parts, spread

import fedrl

SITES = (2, 8)


def rounds_a_second(sites: int, rounds: int) -> float:
    algorithm = {"name": "fast-fedpg", "gamma": 0.9, "rounds": rounds}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        job = Path(folder, "job.yaml")
        job.write_text(
            json.dumps({"env": {"id": "fedrl/RandomMDP-v0"}, "agents": sites, "algorithm": algorithm})
        )
        files = fedrl.make_credentials(job, f"{folder}/keys")

        def start_sites(port: int) -> None:
            for name, file in files["sites"].items():
                options = [
                    "--credentials",
                    file,
                    "--server",
                    f"127.0.0.1:{port}",
                    "--out",
                    f"{folder}/{name}",
                ]
                site = subprocess.Popen(
                    [*FEDRL, "join", job, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
                processes.callback(processes.enter_context(site).kill)

        result = fedrl.serve(
            job, f"{folder}/server", credentials=files["server"], listen="127.0.0.1:0", listening=start_sites
        )
    return result["rounds"] / result["train_seconds"]


def rounds(count: int = 1500, turns: int = 3) -> None:
    rates = in_turns({sites: partial(rounds_a_second, sites, count) for sites in SITES}, turns)
    print_table(["Sites", "Rounds a second"], [[sites, spread(rate)] for sites, rate in rates.items()])


if __name__ == "__main__":
    run_parts(rounds)
