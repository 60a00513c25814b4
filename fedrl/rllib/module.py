"""The Q-network as a torch RLModule."""

import logging
import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, Self

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from fedrl.core.environments import Env
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.core.spaces import MASK_KEY, Layout
from fedrl.networks.mlp import MLP
from fedrl.networks.torch_modules import mlp_module, share
from fedrl.networks.torch_network import TorchNetwork
from fedrl.networks.user_module import user_module

Q_VALUES = "qf_preds"
"""RLlib's key for them."""


class QModule(TorchRLModule):
    """From a batch of the env's own observations under "obs", to its actions and their Q-values.

    The batch, or its Dict observation, may have an "action_mask" of shape (batch, actions). An invalid
    action's Q-value is -inf. A row with no valid action, as at an episode's end, is not masked.
    """

    observation_space: Any
    action_space: Any
    model_config: Any
    net: nn.Module
    shift: Tensor
    scale: Tensor
    limit: Tensor
    output_unit: Tensor
    epsilon: Tensor

    def __init__(self, **arguments: Any) -> None:
        with _without_rllibs_own_deprecation():
            super().__init__(**arguments)

    @classmethod
    def viewing(cls, model: Model, env: Env) -> Self:
        shape = model.settings.model_dump(
            include={"hidden", "activation", "module", "module_args", "dueling"}
        )
        shape["mask_key"] = model.layout.mask_key
        module = cls(
            observation_space=env.observation_space, action_space=env.action_space, model_config=shape
        )
        module.view(model)
        return module

    def setup(self) -> None:
        shape, actions = self.model_config, int(self.action_space.n)
        layout = Layout.of(self.observation_space, shape.get("mask_key", MASK_KEY))
        features = Features.unscaled(layout)
        self._paths, self._categories = layout.paths, features.categories
        self._mask_path = dict(zip(layout.entries, layout.paths, strict=False)).get(layout.mask_key or "")
        if shape["module"]:
            self._input_shape = features.input_shape(layout)
            arguments = shape["module_args"], self._input_shape, actions, 0, shape["dueling"]
            self.net = user_module(shape["module"], *arguments)
        else:
            self._input_shape = (features.size,)
            options = {"dueling": shape["dueling"], "activation": shape["activation"]}
            self.net = mlp_module(features.size, shape["hidden"], actions, seed=0, **options)
        self.register_buffer("shift", torch.tensor(features.shift))
        self.register_buffer("scale", torch.tensor(features.scale))
        self.register_buffer("limit", torch.tensor(features.limits))
        self.register_buffer("output_unit", torch.ones((), dtype=torch.float64))
        self.register_buffer("epsilon", torch.zeros(()))

        for name, indices in zip(("columns", "codes"), features.sources, strict=True):
            self.register_buffer(name, torch.tensor(indices), persistent=False)

    def view(self, model: Model) -> None:
        """Make the parameters those that `model` trains."""
        if isinstance(model.network, MLP):
            share(self.net, model.network.parameters)
        elif isinstance(model.network, TorchNetwork):
            self.to(model.network.device)
            self.net = model.network.module

    def set_buffers(self, features: Features, epsilon: float) -> None:
        """Copy the little that is not shared."""
        self.shift.copy_(torch.tensor(features.shift))
        self.scale.copy_(torch.tensor(features.scale))
        self.limit.copy_(torch.tensor(features.limits))
        self.output_unit.fill_(features.output_unit)
        self.epsilon.fill_(epsilon)

    def features(self) -> Features:
        shift, scale, limit = (part.cpu().numpy().copy() for part in (self.shift, self.scale, self.limit))
        return Features(self._categories, shift, scale, self.output_unit.item(), limit)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """A copy, where RLlib's would go on changing with the live weights."""
        return {name: np.array(array) for name, array in super().get_state(*args, **kwargs).items()}

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib's would skip missing keys, and round `output_unit`."""
        state = {"limit": np.full(len(self._categories), np.inf, np.float32), **state}  # format 1 has none
        self.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def _forward(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        values = self.net(self._inputs(batch[Columns.OBS])) * self.output_unit
        masks = [batch[MASK_KEY]] if MASK_KEY in batch else []
        if self._mask_path:
            masks.append(reduce(operator.getitem, self._mask_path, batch[Columns.OBS]))
        if masks:
            valid = reduce(operator.and_, [self._tensor(mask) != 0 for mask in masks])
            values = values.masked_fill(~valid & valid.any(dim=-1, keepdim=True), -torch.inf)
        actions = values.argmax(dim=-1) + int(self.action_space.start)
        return {Columns.ACTIONS: actions, Q_VALUES: values, Columns.ACTION_DIST_INPUTS: values}

    def _forward_inference(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        training = self.net.training
        try:
            with torch.no_grad():
                self.net.eval()
                return self._forward(batch)
        finally:
            self.net.train(training)

    def _forward_exploration(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        values = self._forward_inference(batch)[Q_VALUES]
        valid = values > -torch.inf
        best = nn.functional.one_hot(values.argmax(dim=-1), values.shape[-1])
        chances = self.epsilon * valid / valid.sum(dim=-1, keepdim=True) + (1 - self.epsilon) * best
        actions = torch.multinomial(chances, 1)[:, 0] + int(self.action_space.start)
        return {Columns.ACTIONS: actions, Q_VALUES: values, Columns.ACTION_DIST_INPUTS: chances.log()}

    def _inputs(self, observations: Any) -> Tensor:
        parts = [self._tensor(reduce(operator.getitem, path, observations)) for path in self._paths]
        flat = torch.cat([part.reshape(len(part), -1) for part in parts], dim=1)
        if flat.shape[1] != len(self.shift):
            shapes = [tuple(part.shape) for part in parts]
            raise ValueError(f"Expected a batch of observations from {self.observation_space}, not {shapes}.")
        values = ((flat - self.shift) * self.scale).float().clamp(-self.limit, self.limit)
        values, codes = values[:, self.get_buffer("columns")], self.get_buffer("codes")
        return torch.where(codes < 0, values, values == codes).reshape(-1, *self._input_shape)

    def _tensor(self, array: Any) -> Tensor:
        tensor = array if isinstance(array, Tensor) else torch.from_numpy(np.array(array))
        return tensor.to(self.shift.device, torch.float64)


@contextmanager
def _without_rllibs_own_deprecation() -> Iterator[None]:
    """Each RLModule builds an RLModuleConfig, and RLlib then warns its user against doing that."""

    def relevant(record: logging.LogRecord) -> bool:
        return "RLModuleConfig" not in record.getMessage()

    logger = logging.getLogger("ray._common.deprecation")
    logger.addFilter(relevant)
    try:
        yield
    finally:
        logger.removeFilter(relevant)
