"""Rounds a second of a federation over gRPC: a server and 8 sites, each a process, with TLS on loopback."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import print_table, timed_command

SITES = 8
JOB = {
    "env": {"id": "fedrl/RandomMDP-v0"},
    "agents": SITES,
    "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "rounds": 1500},
}


def rounds_a_second() -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = f"{folder}/job.yaml"
        Path(job).write_text(json.dumps(JOB))
        files = json.loads(timed_command("credentials", job, "--out", f"{folder}/keys", "--json")[0])
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        join = [sys.executable, "-m", "fedrl", "join", job, "--server", address]
        sites = [
            subprocess.Popen(
                [*join, "--credentials", file, "--out", f"{folder}/{name}"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for name, file in files["sites"].items()
        ]
        try:
            serve = ["serve", job, "--credentials", files["server"], "--listen", address]
            result = json.loads(timed_command(*serve, "--out", f"{folder}/server", "--json")[0])
        finally:
            for site in sites:
                site.kill()
                site.wait()
    return result["rounds"] / result["train_seconds"]


if __name__ == "__main__":
    print_table(("Sites", "Rounds a second"), [(SITES, f"{median(rounds_a_second() for _ in range(3)):.0f}")])
