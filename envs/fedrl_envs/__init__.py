"""Gymnasium environments and their exact models. Importing the package registers the `fedrl/` ids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from fedrl_envs.mdp import MDP
    from fedrl_envs.models import model_of

__all__ = ["MDP", "model_of"]

gym.register("fedrl/Tabular-v0", "fedrl_envs.tabular:TabularEnv", max_episode_steps=200)
gym.register("fedrl/RandomMDP-v0", "fedrl_envs.random_mdp:RandomMDPEnv", max_episode_steps=200)
gym.register("fedrl/GridWorld-v0", "fedrl_envs.gridworld:GridWorldEnv", max_episode_steps=200)
gym.register("fedrl/Scheduling-v0", "fedrl_envs.scheduling:SchedulingEnv", max_episode_steps=200)

_MODULE_OF = {"MDP": "mdp", "model_of": "models"}


def __getattr__(name: str) -> Any:
    """Import the exports on first use, so that registering the envs does not load SciPy."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
