"""The job: what to train, on what, and when to look, save and stop."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fedrl.job.base import Section
from fedrl.job.federated import FederatedSettings


class Env(Section):
    id: str
    """A Gymnasium id, or `module:Id` for one that a module of your own registers."""
    args: dict[str, Any] = {}
    """The env's keyword arguments."""


class Agent(Section):
    name: str | None = None
    """What messages and results call this agent. Absent: `agent-0`, `agent-1` and so on."""
    args: dict[str, Any] = {}
    """Overrides of `env.args`."""
    weight: PositiveFloat = 1.0
    """Its share of the objective. Weights are normalised."""


class Resources(Section):
    actors: Literal["auto"] | NonNegativeInt = "auto"
    """Ray actors that host agents. `auto`: one for each agent while CPUs last. 0: no Ray, in process."""
    cpus: PositiveFloat | None = None
    """CPUs that each actor reserves. Absent: 1, or an equal share when actors outnumber CPUs."""


class Evaluation(Section):
    every: NonNegativeInt | None = None
    """Rounds in a federation, else env steps. 0: only at the end. Absent: a twentieth of the budget."""
    episodes: PositiveInt = 10
    """Episodes for each evaluation that has no exact model to use."""


class Checkpoint(Section):
    every: NonNegativeInt | None = None
    """In the unit of `evaluation.every`. 0: only when the run ends or is interrupted. Absent: by the clock."""
    seconds: PositiveFloat = 10.0
    """The time between checkpoints that go by the clock."""


class Stop(Section):
    gap: NonNegativeFloat | None = None
    """Stop when an evaluation is this close to the optimal value."""
    eval_return: float | None = None
    """Stop when an evaluation's mean return reaches this."""
    success_rate: float | None = Field(None, ge=0, le=1)
    """Stop when an evaluation's share of successful episodes reaches this."""
    seconds: PositiveFloat | None = None
    """Stop after this much training time."""


class Job(Section):
    seed: int = Field(0, ge=0, lt=2**63)
    env: Env
    agents: PositiveInt | list[Agent] | None = None
    """A federation's agents. A count makes that many, with `task` = 0, 1, ... where the env takes `task`."""
    algorithm: FederatedSettings
    resources: Resources = Resources()
    evaluation: Evaluation = Evaluation()
    checkpoint: Checkpoint = Checkpoint()
    stop: Stop = Stop()
    code: str | None = None
    """The directory that holds the modules which this job names. Absent: the job file's own."""
