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
# No wrappers, since they would hide `compute_reward`. The env keeps its own time limit.
gym.register(
    "fedrl/BitFlip-v0", "fedrl_envs.bitflip:BitFlipEnv", order_enforce=False, disable_env_checker=True
)
gym.register(
    "fedrl/CartPole-v0", "fedrl_envs.cartpole:CartPoleEnv", max_episode_steps=500, reward_threshold=475
)
gym.register("fedrl/Banana-v0", "fedrl_envs.banana:BananaEnv", max_episode_steps=300, reward_threshold=13)

_MODULE_OF = {"MDP": "mdp", "model_of": "models"}


def __getattr__(name: str) -> Any:
    """Import the exports on first use, so that registering the envs does not load SciPy."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
