"""FastDQN: RLlib's Algorithm as a shell over `fedrl.algorithms.dqn.agent.DQNAgent`."""

import secrets
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from copy import deepcopy
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import ray
from ray._private import ray_constants
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.env_context import EnvContext
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune.execution.placement_groups import PlacementGroupFactory
from ray.tune.trainable import Trainable
from ray.tune.utils import deep_update

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.episodes import chooser, run_episodes
from fedrl.core.spaces import check_spaces
from fedrl.core.streams import GlobalGenerators
from fedrl.rllib import checkpoint
from fedrl.rllib.callbacks import announce, make_callbacks
from fedrl.rllib.config import FastDQNConfig
from fedrl.rllib.envs import Creator, env_creator
from fedrl.rllib.module import QModule
from fedrl.rllib.results import evaluation_results, runner_results, training_results
from fedrl.rllib.runners import Runners
from fedrl.runtime.private import overridden
from fedrl.runtime.resources import require
from fedrl.runtime.session import session
from fedrl.user_code import modules_reached

_MODULE_PATH = f"learner_group/learner/rl_module/{DEFAULT_MODULE_ID}"  # where RLlib's checkpoints have it


class FastDQN(Algorithm):
    """It has no Learner, no connectors and no local env runner, and starts Ray only for remote runners."""

    config: FastDQNConfig
    metrics: MetricsLogger
    env_creator: Any
    env_runner_group: Runners | None
    agent: DQNAgent
    rows: list[dict[str, Any]]
    """The agent's rows of metrics from the last iteration."""
    _seed: int
    _module: QModule | None
    _evaluator: EnvRunner | None

    def __init__(self, config: Any = None, *, agent: DQNAgent | None = None, **kwargs: Any) -> None:
        """`agent` is one that was built for this config already, and that its maker will close."""
        self._held = ExitStack()
        with _no_route_look_up():
            super().__init__(config or self.get_default_config(), **kwargs)
        self._begin(agent)

    @classmethod
    def get_default_config(cls) -> FastDQNConfig:
        return FastDQNConfig()

    @classmethod
    def default_resource_request(cls, config: Any) -> PlacementGroupFactory:
        config = cls._read(config)
        bundles = [config.main_bundle(), *config.runner_bundles()]
        if ray.is_initialized():
            require(bundles)
        return PlacementGroupFactory(bundles, config.placement_strategy)

    def setup(self, config: Any) -> None:
        """RLlib's would start Ray and build a Learner."""

    def reset_config(self, new_config: Any) -> bool:
        """Start afresh under another config, as Tune needs in order to reuse an actor."""
        config = self._read(new_config)
        self.cleanup()
        self.config = config
        self._env_id, self.env_creator = self._get_env_id_and_creator(config.env, config)
        self.metrics.reset()
        self._begin(None)
        return True

    def cleanup(self) -> None:
        self._held.close()

    def train(self, until: int | None = None) -> dict[str, Any]:
        """One iteration. Given `until`, it ends at exactly that many env steps."""
        self._until = until
        result: dict[str, Any] = Trainable.train(self)
        return result

    def step(self) -> dict[str, Any]:
        agent, config = self.agent, self.config
        steps, episodes = agent.steps, agent.episodes
        deadline = time.monotonic() + (config.min_time_s_per_iteration or 0)
        self.training_step()
        while time.monotonic() < deadline and self._until is None and not agent.finished:
            self.training_step()
        self.rows = agent.take_rows()
        self._refresh_module()

        result = training_results(agent, steps, episodes)
        result["fault_tolerance"] = runner_results(self.env_runner_group)
        if config.evaluation_interval and (self.iteration + 1) % config.evaluation_interval == 0:
            result["evaluation"] = self.evaluate()
        if self.metrics.stats:  # logged by a callback or a subclass
            deep_update(result, self.metrics.compile(), new_keys_allowed=True)
        return result

    def training_step(self) -> None:
        until = self.agent.steps + self.config.min_sample_timesteps_per_iteration
        (self.env_runner_group or self.agent).collect(until if self._until is None else self._until)

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Greedy episodes on an env of their own. They are the same episodes each time."""
        announce("on_evaluate_start", self)
        if self._evaluator is None:
            overrides = (self.config["evaluation_config"] or {}).get("env_config", {})
            self._evaluator = EnvRunner(self._make_env(overrides), self._seed, "choose")
        check_spaces(self._evaluator.spaces, "The evaluation env", self.agent.runner.spaces, "the agent")
        episodes = range(int(self.config.evaluation_duration))
        result = evaluation_results(
            list(run_episodes(self._evaluator, chooser(self.agent.model.predict_one, True), episodes))
        )
        announce("on_evaluate_end", self, evaluation_metrics=result)
        return result

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> QModule:
        """Its parameters are the live weights, and so change with each iteration."""
        if module_id != DEFAULT_MODULE_ID:
            raise KeyError(f"FastDQN has one module, {DEFAULT_MODULE_ID!r}, and no {module_id!r}.")
        if self._module is None:
            self._module = QModule.viewing(self.agent.model, self.agent.runner.env)
            self._refresh_module()
        return self._module

    def get_weights(self, policies: Any = None) -> dict[str, Any]:
        return {name: self.get_module(name).get_state() for name in policies or [DEFAULT_MODULE_ID]}

    def set_weights(self, weights: dict[str, Any]) -> None:
        for name, state in weights.items():
            module = self.get_module(name)
            module.set_state(state)
            self.agent.adopt(module.features())
        self._refresh_module()

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        return deepcopy(self._live_state())

    def set_state(self, state: dict[str, Any]) -> None:
        """The config stays, and so do the hyperparameters. One with no seed takes the state's."""
        checkpoint.check_structure(state["structure"], self.agent)
        if self.config.seed is None and state["seed"] != self._seed:
            self._seed, self._evaluator = state["seed"], None
            self.agent = DQNAgent(self.agent.settings, self.agent.runner.env, self._seed)
            if self._module is not None:
                self._module.view(self.agent.model)
        self.agent.set_state(state["agent"])
        self._iteration = state["training_iteration"]
        self._refresh_module()
        if self.env_runner_group:
            self.env_runner_group.serve(self.agent)

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        return []

    def save_to_path(
        self, path: Any = None, *, state: Any = None, filesystem: Any = None, use_msgpack: bool = False
    ) -> str:
        """RLlib's own files, which name the class and the config, with the agent's and the module's."""
        filesystem, directory = checkpoint.located(path or mkdtemp(), filesystem)
        bookkeeping = {"training_iteration": self.iteration}
        super().save_to_path(directory, state=bookkeeping, filesystem=filesystem, use_msgpack=use_msgpack)
        checkpoint.write(filesystem, directory, state or self._live_state())
        self.get_module().save_to_path(f"{directory}/{_MODULE_PATH}", filesystem=filesystem)
        return directory

    def restore_from_path(self, path: str | Path, *, filesystem: Any = None) -> None:  # type: ignore[override]
        self.set_state(checkpoint.read(*checkpoint.located(path, filesystem)))

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.save_to_path(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: Any) -> None:
        self.restore_from_path(checkpoint_dir)
        announce("on_checkpoint_loaded", self)

    def log_result(self, result: dict[str, Any]) -> None:
        announce("on_train_result", self, result=result)

    def get_auto_filled_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """RLlib's would copy the whole config for each result."""
        filled = Trainable.get_auto_filled_metrics(self, *args, **kwargs)
        return {**filled, "config": dict(self._config_dict)}

    def _begin(self, agent: DQNAgent | None) -> None:
        config = self.config
        self._seed = secrets.randbits(31) if config.seed is None else config.seed
        self._config_dict = config.to_dict()
        self._module = self._evaluator = None
        self._until, self.rows, self.env_runner_group = None, [], None
        self.callbacks = make_callbacks(config)
        try:
            self.agent = agent or DQNAgent(config.settings(), self._make_env({}), self._seed)
            if config.num_env_runners:
                self._start_runners()
            announce("on_algorithm_init", self)
        except BaseException:
            self.cleanup()
            raise

    def _start_runners(self) -> None:
        makers = self.env_creator, type(self.agent.runner.env.unwrapped)
        names = [path.partition(":")[0] for path in self.agent.settings.imports]
        self._held.enter_context(session(modules=modules_reached([*names, *(m.__module__ for m in makers)])))
        self.env_runner_group = Runners(self.config, self.env_creator, self.agent, self._seed)
        self._held.callback(self.env_runner_group.stop)
        self.env_runner_group.wait_until_ready()

    def _make_env(self, overrides: dict[str, Any]) -> Env:
        config = self.config
        context = EnvContext(
            config.env_config | overrides, worker_index=0, num_workers=config.num_env_runners
        )
        with GlobalGenerators(self._seed, None):
            env: Env = self.env_creator(context)
        self._held.callback(env.close)
        return env

    def _refresh_module(self) -> None:
        if self._module is not None:
            self._module.set_buffers(self.agent.model.features, self.agent.epsilon())

    def _live_state(self) -> dict[str, Any]:
        return {
            "agent": self.agent.get_state(),
            "structure": checkpoint.structure(self.agent),
            "seed": self._seed,
            "training_iteration": self.iteration,
        }

    def _setup_logdir(self) -> None:
        """Only a Tune trial has one. RLlib's would make it in the home directory."""
        if self._storage:
            Trainable._setup_logdir(self)

    @classmethod
    def _read(cls, config: Any) -> FastDQNConfig:
        read = cls.get_default_config().update_from_dict(
            config if isinstance(config, dict) else config.to_dict()
        )
        read.validate()
        read.freeze()
        return read

    @staticmethod
    def _get_env_id_and_creator(env_specifier: Any, config: Any) -> tuple[Any, Creator]:
        return env_specifier, env_creator(env_specifier)


def _no_route_look_up() -> AbstractContextManager[object]:
    """With no Ray running, a Trainable would find its address by routing towards a public resolver."""
    return nullcontext() if ray.is_initialized() else overridden(ray_constants, ENABLE_RAY_CLUSTER=False)
