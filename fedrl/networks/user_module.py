"""A user's own torch module, from its import path."""

import pkgutil
from typing import Any

import torch

from fedrl.errors import InputError
from fedrl.networks.torch_modules import build


def user_module(
    path: str, args: dict[str, Any], input_shape: tuple[int, ...], outputs: int, seed: int, dueling: bool
) -> torch.nn.Module:
    try:
        return build(pkgutil.resolve_name(path), input_shape, outputs, seed, dueling, args)
    except Exception as error:
        raise InputError(f"Cannot build {path}({input_shape}, {outputs + dueling}): {error}") from error
