"""The other libraries' DQNs: their pinned environments, and how each is started."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from peers import TORCH, peer_python, side, versions

JAX = ("jax==0.10.2", "jaxlib==0.10.2", "flax==0.12.8", "optax==0.2.9")
PEERS = {
    "sb3": (("stable-baselines3==2.9.2", TORCH, "gymnasium==1.2.2"), "baselines_dqn.py", "stable_baselines3"),
    "sbx": (("sbx-rl==0.28.0", "stable-baselines3==2.9.2", TORCH, *JAX), "baselines_dqn.py", "sbx"),
    "rejax": (("rejax==0.1.3", "gymnax==0.0.9", *JAX), "rejax_dqn.py"),
}


def started(name: str, task: str) -> AbstractContextManager[Callable[..., Any]]:
    """`task` is "speed" or "solve"."""
    pins, script, *arguments = PEERS[name]
    return side(peer_python(name, *pins), script, task, *arguments)


def installed() -> str:
    """Install those that are missing, and name them all."""
    named = {"sb3": ["stable-baselines3", "torch"], "sbx": ["sbx-rl"], "rejax": ["rejax", "gymnax", "jax"]}
    return "With " + ", ".join(versions(peer_python(n, *PEERS[n][0]), *named[n]) for n in PEERS) + "."
