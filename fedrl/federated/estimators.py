"""One agent's gradient on its own finite model, exact or sampled."""

from dataclasses import dataclass

from fedrl.federated.exact import exact_gradient
from fedrl.federated.rules import Vector
from fedrl.federated.sampled import sampled_gradient
from fedrl.tabular.sampling import Sampler, read_only
from fedrl_envs.mdp import MDP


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

    def __call__(self, parameters: Vector, round_: int, step: int) -> tuple[Vector, int]:
        return sampled_gradient(
            read_only(parameters),
            self.rewards,
            *self.sampler,
            self.gamma,
            self.entropy,
            self.horizon,
            self.rollouts,
            (self.seed, self.agent, round_, step),
        )
