"""The settings that every federated strategy has."""

import math
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fedrl.core.network_settings import NetworkSettings

_ROLLOUTS_A_STEP = 16  # of all agents together, for a network


class StrategySettings(NetworkSettings):
    budget_keys = ("rounds", "personalize", "timeout", "quorum")
    mutable_keys: ClassVar[tuple[str, ...]] = ("local_steps", "batch_size", "horizon")
    federated = True

    name: str
    rounds: PositiveInt | None = None
    """The budget. Absent: 300 for a table, 100 for a network."""
    local_steps: PositiveInt | None = None
    """H, the gradient steps that each agent takes in a round. Absent: 10 for a table, 4 for a network."""
    gradient: Literal["exact", "sampled"] = "sampled"
    """`exact` needs a finite model."""
    horizon: PositiveInt | None = None
    """The step at which a rollout is cut. Absent: where gamma^t falls to 0.01, or 0.001 with no model."""
    batch_size: PositiveInt | None = None
    """Rollouts for each sampled gradient. Absent: 32 on a model, else 16 among all agents, and 2 at least."""
    baseline: bool = True
    """Subtract a baseline from the sampled returns. Without it, the gradient is plain REINFORCE."""
    exploring_starts: bool | None = None
    """Start half of the rollouts in any state. It needs a table on shared dynamics.
    Absent: true there for a built-in algorithm with no `lr`, and otherwise false."""
    entropy: NonNegativeFloat = 0.0
    """tau: the reward becomes r - tau * log pi, and values and the gap are the soft ones."""
    timeout: PositiveFloat | None = None
    """Seconds to wait in each exchange before going on with a quorum. Absent: wait for every agent."""
    quorum: float = Field(default=0.5, gt=0, le=1)
    """The share of the agents that must reply, however long it takes."""
    personalize: NonNegativeInt = 0
    """Rounds of local fine-tuning after the last round, for a policy of each agent's own."""

    @model_validator(mode="after")
    def _quorum_has_a_timeout(self) -> Self:
        if self.quorum != type(self).model_fields["quorum"].default and self.timeout is None:
            raise ValueError("`quorum` goes with a `timeout`. Without one, every agent is waited for.")
        return self

    @property
    def imports(self) -> list[str]:
        return [self.name, *super().imports]

    @property
    def asks_for_network(self) -> bool:
        return self.hidden is not None or self.module is not None or self.device != "cpu"

    @property
    def wants_exploring_starts(self) -> bool:
        return bool(self.exploring_starts)

    def defaults(self, network: bool, on_model: bool, agents: float) -> dict[str, Any]:
        """For the keys that are absent. `agents` is how many of them share a policy."""
        return {
            "hidden": [64] if network and not self.module else None,
            "rounds": 100 if network else 300,
            "local_steps": 4 if network else 10,
            "horizon": math.ceil(math.log(0.01 if on_model else 0.001, self.gamma)) if self.gamma else 1,
            "batch_size": 32 if on_model else max(math.ceil(_ROLLOUTS_A_STEP / agents), 2),
        }
