"""One agent's gradient on its own finite model, exact or sampled."""

from dataclasses import dataclass, replace

import numpy as np

from fedrl.algorithms.federated.exact import exact_gradient
from fedrl.algorithms.federated.rules import Vector
from fedrl.algorithms.federated.sampled import sampled_gradient
from fedrl.tabular.sampling import Sampler, read_only
from fedrl_envs.mdp import MDP


def with_exploring_starts(mdp: MDP) -> MDP:
    """The model with half of its starts spread over all states.

    On shared dynamics this only multiplies each state's gradient by a positive factor that is the same for
    every agent. So it acts as a larger step for rarely visited states, and leaves the optimum where it was.
    """
    live = np.any(mdp.mask, axis=1)
    return replace(mdp, initial=(mdp.initial + live / live.sum()) / 2)


@dataclass(frozen=True)
class Exact:
    mdp: MDP
    gamma: float
    entropy: float

    def __call__(self, parameters: Vector, round_: int, step: int) -> tuple[Vector, int]:
        logits = parameters.reshape(self.mdp.mask.shape)
        return exact_gradient(self.mdp, logits, self.gamma, self.entropy).reshape(-1), 0


@dataclass(frozen=True)
class Sampled:
    sampler: Sampler
    rewards: Vector
    gamma: float
    entropy: float
    horizon: int
    rollouts: int
    seed: int
    agent: int
    baseline: bool = True

    def __call__(self, parameters: Vector, round_: int, step: int) -> tuple[Vector, int]:
        return sampled_gradient(
            read_only(parameters),
            self.rewards,
            *self.sampler,
            self.gamma,
            self.entropy,
            self.horizon,
            self.rollouts,
            self.baseline,
            (self.seed, self.agent, round_, step),
        )
