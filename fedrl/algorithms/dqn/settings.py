"""Settings of DQN."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fedrl.core.network_settings import NetworkSettings
from fedrl.core.sections import Resources
from fedrl.core.settings import Section


class Epsilon(Section):
    start: float = Field(default=1.0, ge=0, le=1)
    """The chance of a random action at first."""
    end: float = Field(default=0.05, ge=0, le=1)
    """The chance that it falls to."""
    unit: Literal["step", "update", "episode"] = "step"
    """What the schedule counts."""
    over: PositiveInt | None = None
    """Fall in a straight line over this many units. Absent, with no `factor`: a fifth of the budget."""
    factor: float | None = Field(default=None, gt=0, le=1)
    """Multiply by this after each unit, in place of `over`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.over and self.factor:
            raise ValueError("epsilon takes `over` or `factor`, not both. Set the other to null.")
        return self

    def curve(self) -> Callable[[int], float]:
        """From a count of units to the chance."""
        start, end, over, factor = self.start, self.end, self.over or 1, self.factor
        if factor:
            return lambda count: max(end, start * factor**count)
        return lambda count: end + (start - end) * (1 - count / over) if count < over else end


class DQNSettings(NetworkSettings):
    budget_keys = ("steps", "episodes")
    mutable_keys = ("lr", "gamma", "epsilon", "batch_size", "train_every", "updates", "n_step", "tau", "loss")

    name: Literal["dqn"] = "dqn"
    steps: PositiveInt = 100_000
    """The budget, in env steps."""
    episodes: PositiveInt | None = None
    """Also stop after this many episodes."""
    lr: PositiveFloat = 2e-3
    """Adam's step size at first."""
    lr_decay: float = Field(default=0.02, ge=0, le=1)
    """The share of `lr` that is left after `lr_steps`, reached in a straight line. 1: no decay."""
    lr_steps: PositiveInt | None = None
    """Absent: the budget."""
    batch_size: PositiveInt = 128
    """Transitions in an update."""
    train_every: PositiveInt = 2
    """Env steps between bursts of updates."""
    updates: PositiveInt = 1
    """Updates in a burst."""
    learning_starts: NonNegativeInt | None = None
    """Steps of random actions before the first update. Absent: 1,000, or a tenth of a smaller budget."""
    buffer_size: int = Field(default=50_000, ge=4, le=10**9)
    """Observations in the replay: one for each step, and one more for each episode."""
    epsilon: Epsilon = Epsilon()
    """The exploration schedule. A number keeps it constant."""
    double: bool = True
    """The online network picks the next action, and the target network values it."""
    dueling: bool = True
    """The network's outputs are a state value and advantages."""
    n_step: int | None = Field(default=None, ge=1, le=1000)
    """Rewards summed before bootstrapping. Absent: 3, or 1 with hindsight."""
    loss: Literal["huber", "mse"] = "huber"
    """The loss on the TD error."""
    max_grad_norm: NonNegativeFloat = 0.0
    """Clip the gradient to this length. 0: never."""
    target_every: NonNegativeInt = 100
    """Updates between moves of the target network. 0: no target network."""
    tau: float = Field(default=1.0, gt=0, le=1)
    """How far each move takes the target network. 1 copies the online one."""
    prioritized: bool = False
    """Replay transitions in proportion to their TD error."""
    priority_alpha: float = Field(default=0.6, ge=0, le=1)
    """The exponent of the TD error in a priority."""
    priority_beta: float = Field(default=0.4, ge=0, le=1)
    """The exponent of the importance weights at first. It rises to 1 over `lr_steps`."""
    her: Literal["future", "final", "episode"] | None = None
    """Hindsight replay, and which state of the episode becomes the goal."""
    her_goals: PositiveInt = 4
    """Relabelled transitions for each one that keeps its goal."""
    scale_inputs: bool = True
    """Centre and scale the network's inputs by what is observed. Declared bounds play no part."""
    scale_rewards: bool = True
    """Learn values in a unit that follows the size of the rewards. The loss is in that unit too."""

    def needs_ray(self, resources: Resources) -> bool:
        return resources.env_runners > 0

    @model_validator(mode="before")
    @classmethod
    def _constant_epsilon(cls, data: object) -> object:
        if isinstance(data, dict) and isinstance(value := data.get("epsilon"), int | float):
            return {**data, "epsilon": {"start": value, "end": value}}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        epsilon = self.epsilon
        if epsilon.unit == "episode" and not (epsilon.over or epsilon.factor or self.episodes):
            raise ValueError("An epsilon that falls by episode needs `over` or `factor`.")
        if not self.target_every and self.tau != 1:
            raise ValueError("`tau` moves a target network, and `target_every: 0` means none. Set tau to 1.")
        return self

    def resolved(self) -> Self:
        """With the defaults that follow other keys written out, so that a new budget reshapes nothing."""
        epsilon = self.epsilon
        if not (epsilon.over or epsilon.factor):
            updates = self.steps * self.updates // self.train_every
            budget = {"step": self.steps, "update": updates, "episode": self.episodes or 0}[epsilon.unit]
            epsilon = epsilon.model_copy(update={"over": max(budget // 5, 1)})
        defaults = {
            "hidden": None if self.module else [128, 128],
            "lr_steps": self.steps,
            "learning_starts": min(1000, self.steps // 10),
            "n_step": 1 if self.her else 3,
        }
        absent = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update={**absent, "epsilon": epsilon})
