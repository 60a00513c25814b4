"""Settings of the algorithms that work on tables."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fedrl.core.settings import AlgorithmSettings


class PlanningSettings(AlgorithmSettings):
    budget_keys = ("tolerance",)

    name: Literal["value-iteration", "policy-iteration"]
    tolerance: PositiveFloat | None = None
    """The most that any value may be off, and the policy may lose.
    Absent: 1e-9 of the smallest reward, or as near to that as float64 gets."""

    @property
    def budget(self) -> None:
        return None


class QLearningSettings(AlgorithmSettings):
    budget_keys = ("steps",)
    mutable_keys = ("lr", "epsilon")

    name: Literal["q-learning"]
    steps: PositiveInt | None = None
    """The budget. Absent: 10 to 300 million on a model, by its size, and 300,000 through `env.step`."""
    lr: float | None = Field(default=None, gt=0, le=1)
    """A constant step size. Absent: 1 / (1 + (1 - gamma) n) after n visits of the state and action."""
    epsilon: float = Field(default=0.5, ge=0, le=1)
    """The chance of a random valid action, through `env.step`. On a finite model all actions take turns."""
