"""The job: what to train, on what, and when to look, save and stop."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fedrl.job.base import Section
from fedrl.job.dqn import DQNSettings
from fedrl.job.federated import FederatedSettings
from fedrl.job.search import Dimension, Tune
from fedrl.job.stock_dqn import StockDQNSettings
from fedrl.job.tabular import PlanningSettings, QLearningSettings

_IMPORT_PATH = re.compile(r'"([\w.]+:\w[^"]*)"')

Algorithm = Annotated[
    FederatedSettings | PlanningSettings | QLearningSettings | DQNSettings | StockDQNSettings,
    Field(discriminator="name"),
]
"""The union of all algorithms' settings. A new algorithm adds its class here, with `|`."""


class Env(Section):
    id: str = Field(min_length=1)
    """A Gymnasium id, or `module:Id` for one that a module of your own registers."""
    args: dict[str, Any] = Field(default_factory=dict)
    """The env's keyword arguments."""


class Reward(Section):
    function: str = Field(pattern=r"^[\w.]+:[\w.]+$")
    """As `module:name`. It is called with (observation, action, next_observation, reward, **args)."""
    args: dict[str, Any] = Field(default_factory=dict)
    """More keyword arguments for the function."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, data: object) -> object:
        return {"function": data} if isinstance(data, str) else data


class Agent(Section):
    name: str | None = Field(default=None, min_length=1)
    """What messages and results call this agent. Absent: `agent-0`, `agent-1` and so on."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Overrides of `env.args`."""
    weight: PositiveFloat = 1.0
    """Its share of the objective. Weights are normalised."""
    reward: Reward | None = None
    """A function of your own that replaces the env's reward."""
    local_steps: PositiveInt | None = None
    """H_i, in place of `algorithm.local_steps`. Its step size is then multiplied by H / H_i."""


class Resources(Section):
    actors: Literal["auto"] | NonNegativeInt = "auto"
    """Ray actors that host agents. `auto`: one for each agent while CPUs last. 0: no Ray, in process."""
    cpus: PositiveFloat | None = None
    """CPUs that each actor, runner or trial reserves. Absent: 1, or a share if agent hosts outnumber CPUs."""
    gpus: PositiveFloat | None = None
    """GPUs that each trial or agent host reserves. Absent: with `device: cuda`, one in all."""
    env_runners: NonNegativeInt = 0
    """RLlib env runners that sample for DQN. 0: sample in process, with no Ray cluster."""


class Evaluation(Section):
    every: NonNegativeInt | None = None
    """Rounds in a federation, else env steps. 0: only at the end. Absent: a twentieth of the budget."""
    episodes: PositiveInt = 10
    """Episodes for each evaluation that has no exact model to use."""
    final_episodes: PositiveInt | None = None
    """Fresh episodes for the score in the result. Absent: `episodes`."""

    @property
    def reported_episodes(self) -> int:
        return self.final_episodes or self.episodes


class Checkpoint(Section):
    every: NonNegativeInt | None = None
    """In the unit of `evaluation.every`. 0: only at the end or on an interrupt. Absent: by the clock."""
    seconds: PositiveFloat | None = None
    """The time between checkpoints that go by the clock. Absent: 10, or more if they are slow to write."""


class Stop(Section):
    gap: NonNegativeFloat | None = None
    """Stop when an evaluation is this close to the optimal value."""
    eval_return: float | None = None
    """Stop when an evaluation's mean return reaches this."""
    success_rate: float | None = Field(default=None, ge=0, le=1)
    """Stop when an evaluation's share of successful episodes reaches this."""
    train_return: float | None = None
    """Stop when the mean return of the last 100 training episodes reaches this."""
    seconds: PositiveFloat | None = None
    """Stop after this much training time."""


class Job(Section):
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides all random numbers."""
    seeds: int | None = Field(default=None, ge=1, le=10_000)
    """Train this many runs, on the seeds from `seed` up, with one summary."""
    env: Env
    agents: Annotated[int, Field(gt=0, le=100_000)] | list[Agent] | None = None
    """A federation's agents. A count makes that many, with `task` = 0, 1, ... where the env takes `task`."""
    algorithm: Algorithm
    resources: Resources = Resources()
    evaluation: Evaluation = Evaluation()
    checkpoint: Checkpoint = Checkpoint()
    stop: Stop = Stop()
    search: dict[str, Dimension] | None = None
    """For `fedrl tune`: the values to try for each dotted key."""
    tune: Tune = Tune()
    code: str | None = None
    """The directory that holds the modules which this job names. Absent: the job file's own."""
    format: Literal[1] = 1
    """The version of this schema. A run's job.yaml states it, and a job file need not."""

    @property
    def modules(self) -> list[str]:
        """The user's modules that running this job imports."""
        agents = self.agents if isinstance(self.agents, list) else []
        paths = [
            self.env.id,
            *self.algorithm.imports,
            *(agent.reward.function for agent in agents if agent.reward),
        ]
        if self.search:
            paths += _IMPORT_PATH.findall(self.model_dump_json(include={"search"}))
        return list(dict.fromkeys(path.partition(":")[0] for path in paths if ":" in path))

    @property
    def fits_one_process(self) -> bool:
        """Whether the job asks for no actors, runners or GPU of its own, and so can share cores."""
        algorithm = dict(self.algorithm)
        own = self.resources.actors != "auto" or self.resources.env_runners or algorithm.get("timeout")
        return not own and algorithm.get("device", "cpu") == "cpu"

    def in_one_process(self) -> Self:
        """A federation's bits do not depend on its placement."""
        return self.model_copy(update={"resources": self.resources.model_copy(update={"actors": 0})})

    def with_algorithm(self, **settings: Any) -> Self:
        return self.model_copy(update={"algorithm": self.algorithm.model_copy(update=settings)})

    @model_validator(mode="after")
    def _check_agents(self) -> Self:
        name = self.algorithm.name
        if self.algorithm.federated and not self.agents:
            raise ValueError(f"{name} needs agents: a count, such as agents=8, or a list of at least one.")
        if not self.algorithm.federated and self.agents is not None:
            raise ValueError(f"{name} is not federated, so it takes no agents. Remove them: agents=null.")
        if isinstance(self.agents, list):
            names = Counter(agent.name or f"agent-{index}" for index, agent in enumerate(self.agents))
            [(commonest, uses)] = names.most_common(1)
            if uses > 1:
                raise ValueError(f"{uses} agents are called {commonest!r}. Each needs a name of its own.")
        return self
