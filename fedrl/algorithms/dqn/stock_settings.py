"""Settings of RLlib's stock DQN: those of `dqn`, less what it cannot honour."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.core.sections import Resources

_LACKING = {
    "her": "has no hindsight replay",
    "her_goals": "has no hindsight replay",
    "module": "builds its own network",
    "module_args": "builds its own network",
    "device": "runs on the CPU here",
    "scale_inputs": "does not fit a scale to its inputs",
    "scale_rewards": "does not fit a scale to its rewards",
}
_MOST_STEPS = 3  # beyond it, a step drawn near an episode's end counts as less than no row


class StockDQNSettings(DQNSettings):
    name: Literal["rllib-dqn"] = "rllib-dqn"  # type: ignore[assignment]
    n_step: int | None = Field(default=1, ge=1, le=1000)
    """Rewards summed before bootstrapping. Above 1, RLlib discounts too much at a time limit."""
    scale_inputs: bool = False
    """Inputs are never scaled."""
    scale_rewards: bool = False
    """Nor are rewards."""

    def needs_ray(self, resources: Resources) -> bool:
        return True

    @model_validator(mode="after")
    def _refuse_lacking(self) -> Self:
        for key, reason in _LACKING.items():
            if getattr(self, key) != type(self).model_fields[key].get_default(call_default_factory=True):
                raise ValueError(f"rllib-dqn cannot honour `{key}`: it {reason}. Remove the key, or use dqn.")
        if self.hidden == []:
            raise ValueError("rllib-dqn cannot honour an empty `hidden`: it needs a hidden layer.")
        if (self.n_step or 1) > _MOST_STEPS and not self.prioritized:
            raise ValueError(
                f"rllib-dqn cannot honour an `n_step` above {_MOST_STEPS}: RLlib's uniform replay then "
                "miscounts its batch, and can fill the memory. Lower it, set prioritized=true, or use dqn."
            )
        return self
