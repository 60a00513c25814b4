"""How observations and action masks reach RLlib's stock Q-network, which knows neither Dicts nor masks.

An observation is the network's inputs, followed by a 1 for each valid action and a 0 for each other.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.dqn.default_dqn_rl_module import QF_PREDS
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.env.env_context import EnvContext

from fedrl.core.encoding import Encoder
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import make_env
from fedrl.core.features import Features
from fedrl.networks.base import Floats32


class EncodedEnv(gym.Env[Floats32, int]):
    """The env of `context["job"]`. Its episodes are seeded by the runner and by `context["start"]`."""

    def __init__(self, context: EnvContext) -> None:
        job = context["job"]
        self._runner = EnvRunner(make_env(job), job.seed, "train", context.worker_index, context["start"])
        self._encode = Encoder(Features.unscaled(self._runner.layout))
        self.observation_space = Box(-np.inf, np.inf, (self._encode.size + self._runner.actions,))
        self.action_space = Discrete(self._runner.actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats32, dict[str, Any]]:
        super().reset(seed=seed)
        self._runner.reset(self._runner.episode + 1)
        return self._observation(), {}

    def step(self, action: int) -> tuple[Floats32, float, bool, bool, dict[str, Any]]:
        outcome = self._runner.step(int(action))
        return self._observation(), *outcome, {}

    def close(self) -> None:
        self._runner.env.close()

    def _observation(self) -> Floats32:
        inputs = self._encode(self._runner.observation[None], np.empty((1, self._encode.size), np.float32))
        return np.concatenate([inputs[0], self._runner.mask])


class MaskedModule(DefaultDQNTorchRLModule):
    """An invalid action's value is -inf, which stock exploration and the stock loss both pass over."""

    encoder: Any
    model_config: Any

    def setup(self) -> None:
        spaces: Any = self.observation_space, self.action_space
        self._inputs = spaces[0].shape[0] - int(spaces[1].n)
        self.catalog = DQNCatalog(Box(-np.inf, np.inf, (self._inputs,)), spaces[1], self.model_config)
        super().setup()  # type: ignore[no-untyped-call]

    def _qf_forward_helper(self, batch: dict[str, Any], encoder: Any, head: Any) -> dict[str, Any]:
        inputs, mask = batch[Columns.OBS][..., : self._inputs], batch[Columns.OBS][..., self._inputs :]
        values: Any = super()._qf_forward_helper({Columns.OBS: inputs}, encoder, head)[QF_PREDS]
        return {QF_PREDS: values.masked_fill(mask == 0, -np.inf)}

    def flat_parameters(self) -> Floats32:
        """The online network, in the order of `fedrl.networks.layers`."""
        heads = [self.af, self.vf] if self.uses_dueling else [self.af]
        weights, biases = zip(*(head.parameters() for head in heads), strict=True)
        parts = [*self.encoder.parameters(), *weights, *biases]
        return np.concatenate([part.detach().numpy().ravel() for part in parts])
