"""A network together with the encoding of its inputs: what the settings of a job describe."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.encoding import Encoder
from fedrl.core.features import Features
from fedrl.core.network_settings import NetworkSettings
from fedrl.core.saved import Perceptron, SavedModule
from fedrl.core.spaces import Layout
from fedrl.errors import InputError
from fedrl.networks.base import Network
from fedrl.networks.layers import Layer, layer_sizes, plain_layers, split_layers
from fedrl.networks.mlp import MLP

MAX_PARAMETERS = 10**9
_WILD, _TAME = 10.0, 0.05  # as the root mean square of the weights of one input
_WORTH_LISTING = 128  # inputs for each column: past this, look-ups beat multiplying by all the zeros


class Model:
    def __init__(
        self,
        settings: NetworkSettings,
        layout: Layout,
        features: Features,
        outputs: int,
        seed: int,
        dueling: bool = False,
        last_scale: float = 1.0,
    ) -> None:
        self.settings, self.layout, self.outputs, self.dueling = settings, layout, outputs, dueling
        self._compiled = settings.module is None and settings.device == "cpu"
        self.set_features(features)
        self._one_input = np.zeros((1, self.encode.size), np.float32)
        self.network = self._build(seed, last_scale)

    @property
    def features(self) -> Features:
        return self.encode.features

    def set_features(self, features: Features) -> None:
        self.encode = Encoder(features, self._compiled and features.size > _WORTH_LISTING * self.layout.size)

    @property
    def can_rescale(self) -> bool:
        """Whether we know the first and last layers. For a user's module, see `scaling.only_woken`."""
        return self.settings.module is None

    def rescaled(self, parameters: NDArray[Any], old: Features, new: Features) -> NDArray[Any]:
        """A copy that gives under `new` the outputs that `parameters` give under `old`, if `can_rescale`."""
        parameters = parameters.copy()
        if self.can_rescale:
            layers, columns = self._layers(parameters), new.sources[0]
            (weight, bias), scale = layers[0], old.scale.astype(float)
            bias += weight @ ((new.shift - old.shift) * scale)[columns]
            weight *= np.divide(scale, new.scale, out=np.ones_like(scale), where=new.scale != 0)[columns]
            for part in layers[-1]:
                part *= old.output_unit / new.output_unit
        return parameters

    def clipped(self, parameters: NDArray[Any], old: Features, new: Features) -> NDArray[Any]:
        """A copy, still for `old`, that does not extrapolate wildly over the ranges that `new` has found.

        Where a range has grown or moved a hundredfold, so have the outputs, and no step could unlearn that.
        A column whose effect on the first layer would pass `_WILD` gets small weights instead.
        """
        parameters = parameters.copy()
        if self.can_rescale:
            weight, columns = self._layers(parameters)[0][0], new.sources[0]
            size = np.sqrt(np.mean(np.square(weight, dtype=float), axis=0))
            spread = np.divide(1, new.scale, out=np.zeros(len(new.scale)), where=new.scale != 0)
            reach = size * (old.scale * np.maximum(spread, np.abs(new.shift - old.shift)))[columns]
            wild = (reach > np.maximum(1.001 * size, _WILD)) & (new.scale != 0)[columns]
            weight[:, wild] *= _TAME / reach[wild]
        return parameters

    def rescale(self, features: Features, *clones: Network) -> None:
        """Change the features. The network and its `clones` are `clipped` and `rescaled`."""
        for network in (self.network, *clones):
            parameters = self.clipped(network.get_parameters(), self.features, features)
            network.set_parameters(self.rescaled(parameters, self.features, features))
        self.set_features(features)

    def predict_one(self, observation: NDArray[Any]) -> NDArray[np.float32]:
        """(1, outputs) for one flat observation, valid until the next prediction."""
        return self.network.predict(self.encode(observation[None], self._one_input))

    def blank(self, observation: NDArray[Any]) -> NDArray[np.float32]:
        """Zeros in place of `predict_one`, which checks the observation too."""
        self.encode(observation[None], self._one_input)
        return np.zeros((1, self.outputs), np.float32)

    def inputs(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        return self.encode(observations, np.empty((len(observations), self.encode.size), np.float32))

    def saved(self, code: str | None) -> Perceptron | SavedModule:
        """A copy for a policy file."""
        settings, features = self.settings, self.features
        if settings.module is None:
            shape = features.size, settings.hidden or [], self.outputs
            layers = plain_layers(self.network.get_parameters(), *shape, self.dueling)
            return Perceptron(features, layers, settings.activation)
        state = self.network.module.state_dict()  # type: ignore[attr-defined]
        tensors = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        shaped = list(features.input_shape(self.layout)), self.outputs, self.dueling
        return SavedModule(features, settings.module, code, settings.module_args, *shaped, tensors)

    def _layers(self, parameters: NDArray[Any]) -> list[Layer]:
        sizes = layer_sizes(self.features.size, self.settings.hidden or [], self.outputs, self.dueling)
        return split_layers(parameters, sizes)

    def _build(self, seed: int, last_scale: float) -> Network:
        settings, inputs = self.settings, self.features.size
        widths = [inputs, *(settings.hidden or []), self.outputs]
        if (count := sum(np.multiply(widths[:-1], widths[1:], dtype=float))) > MAX_PARAMETERS:
            raise InputError(
                f"This network has {count:,.0f} parameters, and the limit is {MAX_PARAMETERS:,}."
            )
        shape = inputs, settings.hidden or [], self.outputs
        options: dict[str, Any] = {
            "seed": seed,
            "dueling": self.dueling,
            "activation": settings.activation,
            "last_scale": last_scale,
        }
        if self._compiled:
            return MLP(*shape, **options, listed=self.encode.listed * self.layout.size)

        from fedrl.networks.torch_modules import mlp_module
        from fedrl.networks.torch_network import TorchNetwork
        from fedrl.networks.user_module import user_module

        module: Any
        if settings.module is None:
            module, input_shape = mlp_module(*shape, **options), [inputs]
        else:
            input_shape = list(self.features.input_shape(self.layout))
            module = user_module(
                settings.module, settings.module_args, tuple(input_shape), self.outputs, seed, self.dueling
            )
        try:
            return TorchNetwork(module, input_shape=input_shape, device=settings.device, seed=seed)
        except ValueError as error:
            raise InputError(str(error)) from error
