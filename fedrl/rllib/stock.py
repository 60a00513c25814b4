"""RLlib's stock DQN, paced from outside. Its sampling, replay, loss and `training_step` are RLlib's own."""

import math
import sys
from collections import defaultdict
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from fedrl.algorithms.dqn.stock_settings import StockDQNSettings
from fedrl.core.sections import Setup
from fedrl.errors import RunError
from fedrl.rllib.runners import stop_runners
from fedrl.rllib.stock_inputs import EncodedEnv, MaskedModule
from fedrl.rllib.stock_runner import PacedRunner


def stock_config(job: Setup, settings: StockDQNSettings, start: int) -> DQNConfig:
    """RLlib's settings for a run that goes on from env step `start`."""
    replay: dict[str, Any] = {"type": "EpisodeReplayBuffer", "capacity": settings.buffer_size}
    if settings.prioritized:
        replay |= {"type": "PrioritizedEpisodeReplayBuffer", "alpha": settings.priority_alpha}
    config = DQNConfig()
    config.environment(EncodedEnv, env_config={"job": job, "start": start}, disable_env_checking=True)
    config.env_runners(
        num_env_runners=job.resources.env_runners,
        num_cpus_per_env_runner=job.resources.cpus or 1,  # type: ignore[arg-type]
        sample_timeout_s=None,
        env_runner_cls=PacedRunner,
    )
    config.fault_tolerance(restart_failed_env_runners=False)
    config.learners(learner_class=PacedLearner)
    config.rl_module(
        rl_module_spec=RLModuleSpec(MaskedModule),
        model_config={
            "fcnet_hiddens": settings.hidden,
            "fcnet_activation": settings.activation,
            "head_fcnet_hiddens": [],
        },
    )
    config.training(
        gamma=settings.gamma,
        lr=settings.lr,
        train_batch_size_per_learner=settings.batch_size,
        replay_buffer_config=replay,
        double_q=settings.double,
        dueling=settings.dueling,
        n_step=settings.n_step,
        td_error_loss_fn=settings.loss,
        grad_clip=settings.max_grad_norm or None,  # type: ignore[arg-type]
        # A target that is copied after every update is the same as none.
        target_network_update_freq=settings.target_every or 1,
        tau=settings.tau if settings.target_every else 1.0,
    )
    seed = int(np.random.default_rng([job.seed, start]).integers(2**30))
    return config.debugging(seed=seed, log_level="CRITICAL", log_sys_usage=False)


class PacedLearner(DQNTorchLearner):
    """Its target network counts updates, where the stock one counts env steps."""

    updates = 0
    lr = 0.0
    loss = 0.0
    """Summed over updates, until its reader clears it."""

    @property
    def network(self) -> MaskedModule:
        return cast(MaskedModule, self.module[DEFAULT_MODULE_ID])

    def compute_loss_for_module(self, **arguments: Any) -> Any:
        loss: Any = super().compute_loss_for_module(**arguments)
        self.loss += loss.item()
        if not math.isfinite(self.loss):
            raise RunError(f"DQN diverged: the loss of update {self.updates + 1} is {loss.item()}. Lower lr.")
        return loss

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._set_optimizer_lr(self.get_optimizer(), self.lr)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        self.updates += 1
        super().after_gradient_based_update(timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self.updates})

    def get_arrays(self) -> dict[str, Any]:
        """The online and target networks, and Adam's moments."""
        adam: Any = self.get_optimizer()
        return {
            "updates": self.updates,
            "networks": _arrays(self.network.state_dict()),
            "adam": {str(index): _arrays(moments) for index, moments in adam.state_dict()["state"].items()},
        }

    def set_arrays(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        period = self.config.target_network_update_freq  # type: ignore[attr-defined]
        self.last_update_ts_by_mid[DEFAULT_MODULE_ID] = self.updates - self.updates % period
        self.network.load_state_dict(_tensors(state["networks"]))
        adam: Any = self.get_optimizer()
        moments = {int(index): _tensors(arrays) for index, arrays in state["adam"].items()}
        adam.load_state_dict({**adam.state_dict(), "state": moments})


class PacedDQN(DQN):
    """Build it inside a Ray session: else RLlib starts a Ray of its own, which is not private."""

    config: Any
    env_runner_group: Any
    learner_group: Any
    local_replay_buffer: Any
    metrics: Any

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.learner: PacedLearner = self.learner_group._learner
        self._ended: list[float] = []
        self._totals: defaultdict[str, float] = defaultdict(float)
        replay = self.local_replay_buffer
        replay.rng = np.random.default_rng(self.config.seed)
        self._remember, replay.add = replay.add, self._count_and_remember

    def burst(self, updates: int, lr: float, beta: float) -> list[float]:
        """One `training_step`, on the prepared steps. The returns of the episodes that ended."""
        self.learner.lr = lr
        config = self.config
        config.replay_buffer_config["beta"] = beta
        sampled = config.get_rollout_fragment_length() * (config.num_env_runners + 1)
        vars(config).update(  # frozen, but read at every step
            training_intensity=updates * config.total_train_batch_size / sampled,
            num_steps_sampled_before_learning_starts=0 if updates else sys.maxsize,
        )
        self.training_step()
        ended, self._ended = self._ended, []
        return ended

    def set_arrays(self, state: dict[str, Any]) -> None:
        self.learner.set_arrays(state)
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )

    def cleanup(self) -> None:
        stop_runners(self.env_runner_group)
        super().cleanup()
        self._scratch.cleanup()

    def _setup_logdir(self) -> None:
        self._scratch = TemporaryDirectory(prefix="fedrl-rllib-")
        self._logdir = self._scratch.name  # type: ignore[assignment]

    def _count_and_remember(self, pieces: list[Any]) -> None:
        pieces = [piece for piece in pieces if len(piece)]
        for piece in pieces:
            self._totals[piece.id_] += float(piece.get_return())
            if piece.is_done:
                self._ended.append(self._totals.pop(piece.id_))
        self._remember(pieces)


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy().copy() for name, tensor in tensors.items()}


def _tensors(arrays: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
