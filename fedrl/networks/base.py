"""The interface between a learning rule and the network that it trains."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats32 = NDArray[np.float32]

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
"""Adam's constants, as in `torch.optim.Adam`."""
CLIP_EPSILON = 1e-6
"""Added to the gradient's norm before dividing by it, as in `torch.nn.utils.clip_grad_norm_`."""
SMALLEST_MOMENT = 1e-30
"""Smaller moments become zero. They cannot move a parameter, and would decay into slow denormal numbers."""


class Network(ABC):
    """A differentiable function of one flat float32 parameter vector, with its Adam optimiser.

    Inputs are C-contiguous float32 arrays of shape (batch, features), and the batch may change from call to
    call. Outputs are float32 arrays of shape (batch, outputs). They may be reused buffers: copy to keep.
    """

    @abstractmethod
    def predict(self, inputs: Floats32) -> Floats32:
        """The outputs, valid until the next `predict`. A pending `forward` is not disturbed."""

    @abstractmethod
    def forward(self, inputs: Floats32) -> Floats32:
        """The outputs, valid until the next `forward`, remembering what `backward` needs."""

    @abstractmethod
    def backward(self, output_gradient: Floats32) -> None:
        """Replace the gradient, given the loss's gradient in the last `forward`'s outputs. Call it once."""

    @abstractmethod
    def gradient(self) -> Floats32:
        """The flat gradient, summed over the batch and not clipped, valid until the next `backward`."""

    @abstractmethod
    def step(self, lr: float, max_norm: float = 0.0) -> None:
        """Take one Adam step down the gradient, with its norm clipped to `max_norm` if that is positive."""

    @abstractmethod
    def get_parameters(self) -> Floats32:
        """A copy of the flat parameters."""

    @abstractmethod
    def set_parameters(self, flat: Floats32) -> None:
        """Overwrite the parameters in place."""

    @abstractmethod
    def polyak_update(self, other: Self, tau: float) -> None:
        """Move the fraction `tau` of the way to a network of the same shape. 1 copies it exactly."""

    @abstractmethod
    def clone(self) -> Self:
        """An independent network with the same shape and parameters, and a fresh optimiser."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """A copy of all that training depends on, as arrays and JSON values."""

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None:
        """Restore what `get_state` returned, in place."""


def check_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
    """Refuse an array of another shape, which a copy might otherwise broadcast."""
    if array.shape != shape:
        raise ValueError(f"The network needs {name} of shape {shape}, not {array.shape}.")
