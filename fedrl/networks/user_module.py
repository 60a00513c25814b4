"""A user's own torch module, from its import path."""

import pkgutil
from typing import Any

import torch
from numpy.typing import NDArray

from fedrl.errors import InputError
from fedrl.masking import masked_errors, resolved
from fedrl.networks.torch_modules import build


@masked_errors()
def user_module(
    path: str, args: dict[str, Any], input_shape: tuple[int, ...], outputs: int, seed: int, dueling: bool
) -> torch.nn.Module:
    try:
        return build(pkgutil.resolve_name(path), input_shape, outputs, seed, dueling, resolved(args))
    except Exception as error:
        raise InputError(f"Cannot build {path}({input_shape}, {outputs + dueling}): {error}") from error


def restored(module: torch.nn.Module, path: str, tensors: dict[str, NDArray[Any]]) -> torch.nn.Module:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except RuntimeError as error:
        raise InputError(f"{path} has changed since the policy was saved: {error}") from error
    return module.eval()


@torch.no_grad()
def outputs_of(module: torch.nn.Module, inputs: NDArray[Any]) -> Any:
    return module(torch.from_numpy(inputs)).numpy()
