"""DQN as an RLlib algorithm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedrl.runtime.private import supported_ray

if TYPE_CHECKING:
    from fedrl.rllib.algorithm import FastDQN
    from fedrl.rllib.config import FastDQNConfig
    from fedrl.rllib.module import QModule

__all__ = ["FastDQN", "FastDQNConfig", "QModule"]

# Imported on first use, since RLlib takes seconds and a trainer checks its job before that.
_HOMES = {"FastDQN": "algorithm", "FastDQNConfig": "config", "QModule": "module"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedrl.rllib' has no attribute {name!r}")
    with supported_ray():
        return getattr(import_module(f"fedrl.rllib.{_HOMES[name]}"), name)
