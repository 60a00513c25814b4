"""One job from end to end across three "machines" that share no address and no directory. Needs root.

A head, a worker and a client each get a network namespace with no route out, and see a directory of their
own at one and the same path. The head has no CPUs to give, so the agents have to run on the worker.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import print_table

ADDRESSES = {"head": "10.213.0.1", "worker": "10.213.0.2", "client": "10.213.0.3"}
LOCAL = str(Path(__file__).resolve().parents[1] / "cluster" / "local.py")
ENTER = 'mount --bind "$1" "$2" && cd "$2" && shift 2 && exec "$@"'
JOB = {
    "env": {"id": "sites:Site-v0"},
    "agents": [{"args": {"path": "a.txt"}}, {"args": {"path": "b.txt"}}],
    "algorithm": {"name": "fast-fedpg", "rounds": 40, "batch_size": 8, "horizon": 2},
    "resources": {"actors": 2},
}
SITES = """
import os
from pathlib import Path

import gymnasium as gym


class Site(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, path):
        self.rewards = [float(reward) for reward in Path(path).read_text().split()]
        Path(os.environ["HOME"], "made-" + Path(path).name).touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.rewards[action], True, False, {}


gym.register("Site-v0", entry_point=Site)
"""
ACT = "import fedrl; print(fedrl.load_policy('pulled').act(0))"


class Machines(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ns")))
        self.names = {role: f"fedrl-{secrets.token_hex(3)}-{role}" for role in ADDRESSES}
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.root), "TMPDIR": str(self.root)}

    def build(self) -> None:
        for role, name in self.names.items():
            (self.root / role).mkdir()
            ip("netns", "add", name)
            self.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        for role in ("worker", "client"):
            peer = ("peer", "name", "to-head", "netns", self.names[role])
            ip("-n", self.names["head"], "link", "add", f"to-{role}", "type", "veth", *peer)
            for here, there in (("head", role), (role, "head")):
                inside, device = ("-n", self.names[here]), ("dev", f"to-{there}")
                ip(*inside, "address", "add", ADDRESSES[here], "peer", ADDRESSES[there], *device)
                ip(*inside, "link", "set", *device, "up")

    def python(self, role: str, *arguments: str) -> str:
        inside = ["ip", "netns", "exec", self.names[role], "unshare", "--mount", "sh", "-c", ENTER, "sh"]
        command = [*inside, str(self.root / role), str(self.root), sys.executable, *arguments]
        return subprocess.run(
            command, env=self.variables, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def start_node(self, role: str, *options: str) -> dict[str, str]:
        state = ("--dir", "state", "--json")
        self.callback(self.python, role, LOCAL, "stop", *state)
        return json.loads(self.python(role, LOCAL, "start", "--ip", ADDRESSES[role], *state, *options))


def ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


def write_project(folder: Path) -> None:
    (folder / "a.txt").write_text("1 0")
    (folder / "b.txt").write_text("0 2")
    (folder / "sites.py").write_text(SITES)
    (folder / "job.yaml").write_text(json.dumps(JOB))


def main() -> None:
    if os.geteuid():
        sys.exit("This makes network and mount namespaces, and so needs root.")
    with Machines() as machines:
        machines.build()
        head = machines.start_node("head", "--workers", "0", "--cpus", "0")
        machines.variables["RAY_AUTH_TOKEN"] = (machines.root / "head" / "state" / "ray-token").read_text()
        machines.start_node("worker", "--workers", "1", "--cpus", "2", "--join", head["address"])
        write_project(machines.root / "client")
        times = {}

        def fedrl(step: str, *arguments: str) -> dict[str, str]:
            began = time.perf_counter()
            printed = machines.python(
                "client", "-m", "fedrl", *arguments, "--address", head["jobs_url"], "--json"
            )
            times[step] = f"{time.perf_counter() - began:.1f} s"
            return json.loads(printed)

        first = fedrl("submit", "submit", "job.yaml")
        again = fedrl("resume on the cluster", "jobs", "resume", first["job_id"], "algorithm.rounds=60")
        fedrl("pull", "jobs", "pull", again["job_id"], "--out", "pulled")
        checks = {
            "both agents ran on the worker": len(list((machines.root / "worker").glob("made-*"))) == 2,
            "the run is on the head alone": [run.parent.name for run in machines.root.glob("*/fedrl-runs")]
            == ["head"],
            "it went on from round 40": again["resumed_from"] == 40,
            "the pulled policy is optimal": machines.python("client", "-c", ACT).strip() == "1",
        }
    print_table(["Step", "Result"], [*times.items(), *checks.items()])
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
