"""The settings that describe a neural network, for every algorithm that has one."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from fedrl.job.base import AlgorithmSettings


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

    @property
    def imports(self) -> list[str]:
        return [self.module] if self.module else []
