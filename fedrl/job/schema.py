"""The job: what to train, on what, and when to look, save and stop."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedrl.algorithms.federated.aggregation import RULES
from fedrl.algorithms.registry import settings_class
from fedrl.core.sections import Setup
from fedrl.core.settings import AlgorithmSettings, Section
from fedrl.job.hints import show, suggest
from fedrl.job.search import Dimension, Tune


class Checkpoint(Section):
    every: NonNegativeInt | None = None
    """In the unit of `evaluation.every`. 0: only at the end or on an interrupt. Absent: by the clock."""
    seconds: PositiveFloat | None = None
    """The time between checkpoints that go by the clock. Absent: 10, or more if they are slow to write."""


class Job(Setup):
    algorithm: SerializeAsAny[AlgorithmSettings]
    seeds: int | None = Field(default=None, ge=1, le=10_000)
    """Train this many runs, on the seeds from `seed` up, with one summary."""
    checkpoint: Checkpoint = Checkpoint()
    search: dict[str, Dimension] | None = None
    """For `fedrl tune`: the values to try for each dotted key."""
    tune: Tune = Tune()
    format: Literal[1] = 1
    """The version of this schema. A run's job.yaml states it, and a job file need not."""

    @property
    def imports(self) -> list[str]:
        searched = [path for key, dimension in (self.search or {}).items() for path in dimension.imports(key)]
        return [*super().imports, *self.algorithm.imports, *searched]

    @property
    def fits_one_process(self) -> bool:
        """Whether the job asks for no actors, runners or GPU of its own, and so can share cores."""
        algorithm = dict(self.algorithm)
        own = self.resources.actors != "auto" or self.resources.env_runners or algorithm.get("timeout")
        return not own and algorithm.get("device", "cpu") == "cpu"

    def in_one_process(self) -> Self:
        """A federation's bits do not depend on its placement."""
        return self.model_copy(update={"resources": self.resources.model_copy(update={"actors": 0})})

    @field_validator("algorithm", mode="before")
    @classmethod
    def _by_name(cls, data: Any, info: ValidationInfo) -> AlgorithmSettings:
        """A strategy of the user's own is imported only if the context says where from, as `code`."""
        if isinstance(data, AlgorithmSettings):
            return data
        name = data.get("name") if isinstance(data, dict) else None
        return settings_class(name, (info.context or {}).get("code")).model_validate(data)

    @model_validator(mode="after")
    def _check_agents(self) -> Self:
        name = self.algorithm.name
        if (rule := self.aggregation.rule) not in RULES:
            raise ValueError(
                f"aggregation.rule cannot be {show(rule)}. {suggest(rule, list(RULES), 'rules')}"
            )
        if not self.algorithm.federated and rule != "mean":
            raise ValueError(f"{name} is not federated, so it takes no aggregation.")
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
