"""Torch modules for the networks: the MLP's double, a dueling head, and a user's own."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fedrl.networks.base import Floats32
from fedrl.networks.layers import check_activation, initial_parameters, layer_sizes


class Dueling(nn.Module):
    """V + A - mean(A) (Wang et al., 2016), over a module that returns the advantages and then the value."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        units: Tensor = self.module(inputs)
        advantages, value = units[..., :-1], units[..., -1:]
        return advantages + (value - advantages.mean(dim=-1, keepdim=True))


def mlp_module(
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    *,
    seed: int,
    dueling: bool = False,
    activation: str = "relu",
    last_scale: float = 1.0,
) -> nn.Module:
    """The compiled MLP as a torch module, with the same layout and initial parameters."""
    check_activation(activation)
    sizes = layer_sizes(inputs, hidden, outputs, dueling)
    parts: list[nn.Module] = []
    with torch.random.fork_rng(devices=[]):
        for fan_in, units in pairwise(sizes):
            parts += [nn.Linear(fan_in, units), nn.Tanh() if activation == "tanh" else nn.ReLU()]
    module = nn.Sequential(*parts[:-1])
    initial = torch.from_numpy(initial_parameters(sizes, seed, last_scale))
    for parameter, values in zip(module.parameters(), parameter_views(module, initial), strict=True):
        parameter.data.copy_(values)
    return Dueling(module) if dueling else module


def parameter_views(module: nn.Module, flat: Tensor) -> list[Tensor]:
    """`flat` cut into views with the shapes of the module's parameters."""
    parameters = list(module.parameters())
    counts = [parameter.numel() for parameter in parameters]
    if flat.shape != (sum(counts),):
        raise ValueError(f"The module has {sum(counts)} parameters, not {tuple(flat.shape)}.")
    return [
        part.view(parameter.shape) for part, parameter in zip(flat.split(counts), parameters, strict=True)
    ]


def share(module: nn.Module, flat: Floats32 | Tensor) -> None:
    """Make the module's parameters views of `flat`. Copying or pickling the module cuts that link."""
    views = parameter_views(module, torch.as_tensor(flat))
    for parameter, view in zip(module.parameters(), views, strict=True):
        parameter.data = view


def build(
    factory: Callable[..., Any],
    input_shape: Sequence[int],
    outputs: int,
    seed: int,
    dueling: bool = False,
    args: Mapping[str, Any] | None = None,
) -> nn.Module:
    """Call a user's `factory(input_shape, outputs, **args)` under `seed`, and check what it returns.

    For a dueling network the factory is asked for one more output, which becomes the state's value.
    """
    name = getattr(factory, "__qualname__", repr(factory))
    units = outputs + dueling
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = factory(tuple(input_shape), units, **(args or {}))
        if not isinstance(module, nn.Module):
            raise ValueError(f"{name} must return a torch.nn.Module, not {type(module).__name__}.")
        # The trial also creates the parameters of lazy layers, so it belongs under the seed.
        _try_out(module, name, torch.zeros(2, *input_shape), units)
    return Dueling(module) if dueling else module


def _try_out(module: nn.Module, name: str, inputs: Tensor, units: int) -> None:
    subject = f"For inputs of shape {tuple(inputs.shape)}, the module from {name}"
    expected = (len(inputs), units)
    try:
        with torch.no_grad():
            result = module.to("cpu", torch.float32).eval()(inputs)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{subject} fails: {error}") from error
    module.train()
    found = tuple(result.shape) if isinstance(result, Tensor) else f"a {type(result).__name__}"
    if found != expected:
        raise ValueError(f"{subject} must return a tensor of shape {expected}, not {found}.")
