"""The sections of a job that every trainer reads, whatever its algorithm."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fedrl.core.settings import Section


class EnvSection(Section):
    id: str = Field(min_length=1)
    """A Gymnasium id, or `module:Id` for one that a module of your own registers."""
    args: dict[str, Any] = Field(default_factory=dict)
    """The env's keyword arguments."""
    action_mask: Annotated[str, Field(min_length=1)] | bool | None = None
    """The Dict entry, `info` key or method with the mask, or false. Absent or true: the usual names."""


class Reward(Section):
    function: str = Field(pattern=r"^[\w.]+:[\w.]+$")
    """As `module:name`. It is called with (observation, action, next_observation, reward, **args)."""
    args: dict[str, Any] = Field(default_factory=dict)
    """More keyword arguments for the function."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, data: object) -> object:
        return {"function": data} if isinstance(data, str) else data


class AgentSpec(Section):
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


class Aggregation(Section):
    rule: str = "mean"
    """How a federation's server combines the agents' replies: their weighted `mean`, or their `median`."""


class Setup(Section):
    """What a trainer is given beside its own settings."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides all random numbers."""
    env: EnvSection
    agents: Annotated[int, Field(gt=0, le=100_000)] | list[AgentSpec] | None = None
    """A federation's agents. A count makes that many, with `task` = 0, 1, ... where the env takes `task`."""
    aggregation: Aggregation = Aggregation()
    resources: Resources = Resources()
    evaluation: Evaluation = Evaluation()
    stop: Stop = Stop()
    code: str | None = None
    """The directory that holds the modules which this job names. Absent: the job file's own."""

    @property
    def imports(self) -> list[str]:
        """Each text that may name code of the user's own, as `module:Name`."""
        agents = self.agents if isinstance(self.agents, list) else []
        return [self.env.id, *(agent.reward.function for agent in agents if agent.reward)]

    @property
    def modules(self) -> list[str]:
        """The user's modules that running this job imports."""
        return list(dict.fromkeys(path.partition(":")[0] for path in self.imports if ":" in path))
