"""The settings that describe a neural network, for every algorithm that has one."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fedrl.core.settings import AlgorithmSettings


class NetworkSettings(AlgorithmSettings):
    hidden: list[PositiveInt] | None = Field(default=None, max_length=64)
    """The widths of the hidden layers."""
    activation: Literal["relu", "tanh"] = "relu"
    """What follows each hidden layer."""
    module: str | None = Field(default=None, pattern=r"^[\w.]+:[\w.]+$")
    """A torch module of your own, as `module:Name`. It is given (input_shape, outputs, **module_args)."""
    module_args: dict[str, Any] = Field(default_factory=dict)
    """More keyword arguments for `module`."""
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """`cpu`, `cuda` or `cuda:N`. A GPU or a `module` selects the torch back end."""

    @model_validator(mode="after")
    def _one_network(self) -> Self:
        if self.module and self.hidden is not None:
            raise ValueError(f"{self.name} takes `hidden` or `module`, not both. Set the other to null.")
        if self.module_args and not self.module:
            raise ValueError("`module_args` needs a `module`.")
        return self

    @property
    def imports(self) -> list[str]:
        return [self.module] if self.module else []
