"""Gymnasium environments and their exact models."""

from fedrl_envs.mdp import MDP

__all__ = ["MDP"]
