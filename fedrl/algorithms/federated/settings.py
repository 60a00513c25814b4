"""Settings of the federated policy-gradient algorithms."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fedrl.core.network_settings import NetworkSettings

_ROLLOUTS_A_STEP = 16  # of all agents together, for a network


class FederatedSettings(NetworkSettings):
    budget_keys = ("rounds", "personalize", "timeout", "quorum")
    mutable_keys = ("lr", "server_lr", "server_momentum", "local_steps", "batch_size", "horizon", "fraction")
    federated = True

    name: Literal["fast-fedpg", "fedavg-pg", "local-pg"]
    rounds: PositiveInt | None = None
    """The budget. Absent: 300 for a table, 100 for a network."""
    local_steps: PositiveInt | None = None
    """H, the gradient steps that each agent takes in a round. Absent: 10 for a table, 4 for a network."""
    lr: PositiveFloat | None = None
    """The local step size, used as it is. Absent: set each round from the size of the anchors."""
    server_optimizer: Literal["sgd", "momentum", "adam"] | None = None
    """What the server steps with. Absent: `sgd`, or `adam` for a network with no step given."""
    server_lr: PositiveFloat | None = None
    """The server's step size. Absent: 1, which applies the whole mean update, or 0.01 for `adam`."""
    server_momentum: float = Field(default=0.5, ge=0, lt=1)
    """The decay of the mean update's running mean, for `momentum` and `adam`."""
    gradient: Literal["exact", "sampled"] = "sampled"
    """`exact` needs a finite model."""
    horizon: PositiveInt | None = None
    """The step at which a rollout is cut. Absent: where gamma^t falls to 0.01, or 0.001 with no model."""
    batch_size: PositiveInt | None = None
    """Rollouts for each sampled gradient. Absent: 32 on a model, else 16 among all agents, and 2 at least."""
    baseline: bool = True
    """Subtract a baseline from the sampled returns. Without it, the gradient is plain REINFORCE."""
    entropy: NonNegativeFloat = 0.0
    """tau: the reward becomes r - tau * log pi, and values and the gap are the soft ones."""
    fraction: float = Field(default=1.0, gt=0, le=1)
    """The share of the agents that take local steps in a round. All of them send anchors."""
    timeout: PositiveFloat | None = None
    """Seconds to wait in each exchange before going on with a quorum. Absent: wait for every agent."""
    quorum: float = Field(default=0.5, gt=0, le=1)
    """The share of the agents that must reply, however long it takes."""
    personalize: NonNegativeInt = 0
    """Rounds of local fine-tuning after the last round, for a policy of each agent's own."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == "local-pg":
            for key in ("fraction", "timeout", "personalize"):
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise ValueError(f"local-pg has no shared rounds, so it takes no `{key}`.")
        if self.quorum != type(self).model_fields["quorum"].default and self.timeout is None:
            raise ValueError("`quorum` goes with a `timeout`. Without one, every agent is waited for.")
        return self

    @property
    def asks_for_network(self) -> bool:
        return self.hidden is not None or self.module is not None or self.device != "cpu"

    def resolved(self, on_model: bool, agents: int) -> Self:
        """With the defaults that depend on the envs written out."""
        network = self.asks_for_network or not on_model
        steps_given = self.lr is not None or self.server_lr is not None
        optimizer = self.server_optimizer or ("adam" if network and not steps_given else "sgd")
        together = 1 if self.name == "local-pg" else max(agents * self.fraction, 1)
        defaults = {
            "hidden": [64] if network and not self.module else None,
            "rounds": 100 if network else 300,
            "local_steps": 4 if network else 10,
            "server_optimizer": optimizer,
            "server_lr": 0.01 if optimizer == "adam" else 1.0,
            "horizon": math.ceil(math.log(0.01 if on_model else 0.001, self.gamma)) if self.gamma else 1,
            "batch_size": 32 if on_model else max(math.ceil(_ROLLOUTS_A_STEP / together), 2),
        }
        return self.model_copy(
            update={key: value for key, value in defaults.items() if getattr(self, key) is None}
        )
