"""Any torch module as a `Network`, on the CPU or a GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedrl.networks.base import (
    BETA1,
    BETA2,
    CLIP_EPSILON,
    EPSILON,
    SMALLEST_MOMENT,
    Floats32,
    Network,
    check_shape,
)
from fedrl.networks.torch_modules import parameter_views, share


class TorchNetwork(Network):
    """Takes over `module`, whose parameters, frozen ones included, become views of one flat vector.

    The module sees inputs of shape (batch, *input_shape): in eval mode from `predict`, and in train mode
    from `forward`, where its random numbers (dropout) depend only on `seed` and the count of earlier calls.
    """

    def __init__(
        self, module: nn.Module, *, input_shape: Sequence[int], device: str = "cpu", seed: int = 0
    ) -> None:
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError("The module has no parameters to train.")
        self.input_shape = tuple(input_shape)
        self.device = _usable(device)
        self.module = module.to(self.device, torch.float32).train()
        self._flat = torch.cat([parameter.detach().reshape(-1) for parameter in module.parameters()])
        self._gradient = torch.zeros_like(self._flat)
        self._moments = self._flat.new_zeros(2, len(self._flat))
        self._steps = self._flat.new_zeros(())
        self._step_count = 0
        self._seed, self._forwards = seed, 0
        self._pending: Tensor | None = None
        self._link()

    def _link(self) -> None:
        share(self.module, self._flat)
        pairs = zip(self.module.parameters(), parameter_views(self.module, self._gradient), strict=True)
        self._trained = [(parameter, view) for parameter, view in pairs if parameter.requires_grad]

    def __getstate__(self) -> dict[str, Any]:
        # Pickle would store the whole flat vector once for each of its views.
        return {**vars(self), "module": deepcopy(self.module), "_pending": None, "_trained": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._link()

    def predict(self, inputs: Floats32) -> Floats32:
        if not len(inputs):  # Many modules cannot reshape an empty batch.
            return self.predict(np.zeros((1, inputs.shape[1]), np.float32))[:0]
        with torch.no_grad():
            return _to_numpy(self._call(inputs, training=False))

    def forward(self, inputs: Floats32) -> Floats32:
        if not len(inputs):
            self._pending = torch.from_numpy(self.predict(inputs))
        else:
            with torch.enable_grad(), self._own_randomness():
                self._pending = self._call(inputs, training=True)
        return _to_numpy(self._pending)

    def _call(self, inputs: Floats32, training: bool) -> Tensor:
        if self.module.training != training:
            self.module.train(training)
        outputs: Tensor = self.module(self._to_tensor(inputs.reshape(len(inputs), *self.input_shape)))
        return outputs

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Dropout takes no generator, so borrow the global one and put its state back."""
        on_gpu = self.device.type == "cuda"
        generator = (
            torch.cuda.default_generators[self._flat.device.index] if on_gpu else torch.default_generator
        )
        borrowed = generator.get_state()
        self._forwards += 1
        generator.manual_seed(hash((self._seed, self._forwards)))
        try:
            yield
        finally:
            generator.set_state(borrowed)

    def backward(self, output_gradient: Floats32) -> None:
        outputs = self._pending
        if outputs is None:
            raise RuntimeError("backward needs a forward before it.")
        check_shape("an output gradient", output_gradient, tuple(outputs.shape))
        self._pending = None
        if not outputs.requires_grad:
            self._gradient.zero_()
            return
        parameters, views = zip(*self._trained, strict=True)
        parts = torch.autograd.grad(
            outputs, parameters, self._to_tensor(output_gradient), materialize_grads=True
        )
        torch._foreach_copy_(views, [part.to_dense() for part in parts])

    def gradient(self) -> Floats32:
        return _to_numpy(self._gradient)

    def step(self, lr: float, max_norm: float = 0.0) -> None:
        gradient = self._gradient
        if max_norm > 0:
            gradient = gradient * (max_norm / (gradient.norm() + CLIP_EPSILON)).clamp_(max=1.0)
        self._step_count += 1
        first, second = self._moments
        # The kernel behind torch.optim.Adam(fused=True), which itself takes seconds to import its compiler.
        torch._fused_adam_(
            [self._flat],
            [gradient],
            [first],
            [second],
            [],
            [self._steps.fill_(self._step_count)],
            lr=lr,
            beta1=BETA1,
            beta2=BETA2,
            eps=EPSILON,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        torch.hardshrink(self._moments, SMALLEST_MOMENT, out=self._moments)

    def get_parameters(self) -> Floats32:
        return _to_numpy(self._flat)

    def set_parameters(self, flat: Floats32) -> None:
        _overwrite("parameters", self._flat, flat)

    def polyak_update(self, other: Self, tau: float) -> None:
        pairs = zip((self._flat, *self.module.buffers()), (other._flat, *other.module.buffers()), strict=True)
        for own, theirs in pairs:
            if tau == 1 or not own.is_floating_point():
                own.copy_(theirs)
            else:  # Where they agree nothing moves, so that a constant mask of -inf survives.
                own.copy_(own.where(own == theirs, own.lerp(theirs, tau)))

    def clone(self) -> Self:
        module = deepcopy(self.module)
        return type(self)(module, input_shape=self.input_shape, device=str(self.device), seed=self._seed)

    def get_state(self) -> dict[str, Any]:
        return {
            "parameters": self.get_parameters(),
            "moments": _to_numpy(self._moments),
            "steps": self._step_count,
            "buffers": {name: _to_numpy(buffer) for name, buffer in self.module.named_buffers()},
            "random": [self._seed, self._forwards],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.set_parameters(state["parameters"])
        _overwrite("moments", self._moments, state["moments"])
        self._step_count = int(state["steps"])
        for name, buffer in self.module.named_buffers():
            _overwrite(name, buffer, np.asarray(state["buffers"][name]))
        self._seed, self._forwards = map(int, state["random"])

    def _to_tensor(self, array: Floats32) -> Tensor:
        """Always a copy: the module may write to its inputs, and the caller may reuse them."""
        return (
            torch.from_numpy(array.copy()) if self._flat.is_cpu else torch.tensor(array, device=self.device)
        )


def _usable(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ValueError(f"There is no device {name!r}: use cpu, cuda or cuda:N.") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"The device {name!r} is not available: torch sees {torch.cuda.device_count()} GPUs."
        )
    return device


def _to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()


def _overwrite(name: str, target: Tensor, values: NDArray[Any]) -> None:
    check_shape(name, values, tuple(target.shape))
    target.copy_(torch.tensor(values))
