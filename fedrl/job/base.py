"""What every section of a job file, and every algorithm's settings, have in common."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class AlgorithmSettings(Section):
    trainer: ClassVar[str]
    """The Trainer class, as `module:Name`. It is imported only when a run starts."""
    budget_key: ClassVar[str]
    """The one key that `fedrl resume` may change."""
    federated: ClassVar[bool] = False

    name: str
    gamma: float = Field(0.99, ge=0, lt=1)
    """The discount."""
