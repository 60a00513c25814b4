"""Settings of the federated policy-gradient algorithms."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from fedrl.job.base import AlgorithmSettings


class FederatedSettings(AlgorithmSettings):
    trainer = "fedrl.federated.trainer:build"
    budget_keys = ("rounds",)
    federated = True

    name: Literal["fast-fedpg", "fedavg-pg", "local-pg"]
    rounds: PositiveInt = 300
    """The budget."""
    local_steps: PositiveInt = 10
    """H, the gradient steps that each agent takes in a round."""
    lr: PositiveFloat | None = None
    """The local step size, used as it is. Absent: set each round from the size of the anchors."""
    server_lr: PositiveFloat = 1.0
    """The share of the mean update that the server applies."""
    gradient: Literal["exact", "sampled"] = "sampled"
    """`exact` needs a finite model."""
    horizon: PositiveInt | None = None
    """The step at which a rollout is cut. Absent: where gamma^t falls to 0.01."""
    batch_size: PositiveInt = 32
    """Rollouts for each sampled gradient."""
    entropy: NonNegativeFloat = 0.0
    """tau: the reward becomes r - tau * log pi, and values and the gap are the soft ones."""
