"""FastDQN's AlgorithmConfig."""

import inspect
from copy import deepcopy
from dataclasses import asdict
from functools import cache
from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.errors import InputError
from fedrl.job.hints import nearest
from fedrl.rllib.callbacks import EVENTS, check_callbacks
from fedrl.rllib.names import DEFAULTS, RLLIB_NAMES, agreed, to_settings

_STOCK_DQN = {"num_atoms": 1, "noisy": False, "adam_epsilon": 1e-8, "store_buffer_in_checkpoints": True}
"""Settings of RLlib's own DQN, each with the one value that describes FastDQN."""
_MODEL_KEYS = ("fcnet_hiddens", "fcnet_activation")
_COUNTS = {
    "num_env_runners": 0,
    "rollout_fragment_length": 1,
    "min_sample_timesteps_per_iteration": 1,
    "evaluation_duration": 1,
    "max_num_env_runner_restarts": 0,
}
"""The least value of each."""
_HONOURED = {
    *DEFAULTS,
    *RLLIB_NAMES,
    *_COUNTS,
    *("env", "env_config", "seed", "model", "_model_config", "_train_batch_size_per_learner"),
    *("num_cpus_per_env_runner", "num_gpus_per_env_runner", "custom_resources_per_env_runner"),
    *("batch_mode", "restart_failed_env_runners"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("evaluation_interval", "evaluation_config", "min_time_s_per_iteration", "log_sys_usage"),
    *("callbacks_class", *(f"callbacks_{event}" for event in EVENTS)),
    # Any value of these is met: actions are discrete, and FastDQN uses neither RLlib's checker nor its log.
    *("normalize_actions", "clip_actions", "disable_env_checking", "log_level"),
    # RLlib's and Tune's bookkeeping.
    *("class", "_given", "_prior_exploration_config", "__stdout_file__", "__stderr_file__"),
}


class FastDQNConfig(AlgorithmConfig):
    """Every key of a job file's `algorithm` section is an attribute, beside RLlib's own names.

    Values are kept as given, and so may be Tune's search spaces. `settings` reads them together.
    """

    _given: tuple[str, ...] = ()
    """The names that were set, since one that is set to its default can still disagree with another."""

    def __init__(self, algo_class: type | None = None) -> None:
        from fedrl.rllib import FastDQN  # RLlib has a config and its algorithm name each other

        super().__init__(algo_class=algo_class or FastDQN)
        vars(self).update(dict.fromkeys(RLLIB_NAMES), **deepcopy(DEFAULTS), **_STOCK_DQN)
        del vars(self)["train_batch_size_per_learner"]  # a property of RLlib's
        self.model = {}
        self.num_gpus_per_learner = 0
        self.min_sample_timesteps_per_iteration = 1000
        self.placement_strategy = "SPREAD"
        self.log_sys_usage = False
        self._given = ()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)  # type: ignore[no-untyped-call]
        self._note(name)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)  # type: ignore[no-untyped-call]
        self._note(name)

    def training(self, **settings: Any) -> Self:
        """Set any key of `DQNSettings`, or of RLlib's DQN."""
        inherited = inspect.signature(super().training).parameters
        for name, value in settings.items():
            if name in inherited:
                super().training(**{name: value})
            elif name in (*DEFAULTS, *RLLIB_NAMES, *_STOCK_DQN):
                setattr(self, name, value)
            else:
                raise InputError(_unknown(name))
        return self

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        # RLlib would import a replay buffer's type, and cannot set `model_config` from a dict.
        values, given = dict(config_dict), config_dict.get("_given", ())
        whole = "_model_config" in values  # from `to_dict`, which also lists what was never set
        if not whole:
            agreed((name, self._translate_special_keys(name, False), value) for name, value in values.items())
        self.replay_buffer_config: Any = values.pop("replay_buffer_config", self.replay_buffer_config)
        if "model_config" in values:
            values["_model_config"] = values.pop("model_config")
        super().update_from_dict(values)
        if whole:
            self._given = tuple(given)
        return self

    @property
    def train_batch_size_per_learner(self) -> int:
        return self._train_batch_size_per_learner or self.train_batch_size or self["batch_size"]

    @train_batch_size_per_learner.setter
    def train_batch_size_per_learner(self, value: int) -> None:
        self["_train_batch_size_per_learner"] = value

    def get_state(self) -> dict[str, Any]:
        """RLlib's drops each -1, which is its mark for a deprecated setting, and so would hide a mistake."""
        marked = {name: value for name, value in vars(self).items() if name in _HONOURED and value == -1}
        return marked | super().get_state()

    def settings(self) -> DQNSettings:
        """What this config trains with."""
        given = {name: self[name] for name in self._given if self[name] is not None or name == "grad_clip"}
        given |= {name.removeprefix("_"): value for name, value in self._changed().items()}
        return to_settings(given | self._model_settings()).resolved()

    def main_bundle(self) -> dict[str, float]:
        """What a Tune trial's own process reserves."""
        gpus = (self.num_gpus_per_learner or 1) if self.settings().device != "cpu" else 0
        return {"CPU": self.num_cpus_for_main_process, "GPU": gpus, **self.custom_resources_for_main_process}

    def runner_bundles(self) -> list[dict[str, float]]:
        bundle = {"CPU": self.num_cpus_per_env_runner, "GPU": self.num_gpus_per_env_runner}
        return [{**bundle, **self.custom_resources_per_env_runner}] * int(self.num_env_runners or 0)

    def validate(self) -> None:
        """Raises InputError, which names each setting that FastDQN would not honour."""
        changed = {name: value for name, value in self._changed().items() if name not in _HONOURED}
        for name in changed:
            if name not in vars(_pristine()):
                raise InputError(_unknown(name))
        for name, value in dict(self["evaluation_config"] or {}).items():
            if name != "env_config" and (name, value) != ("explore", False):
                changed[f"evaluation_config[{name!r}]"] = value
        if self.batch_mode not in ("truncate_episodes", "complete_episodes"):
            changed["batch_mode"] = self.batch_mode
        _refuse(changed)
        for name, least in _COUNTS.items():
            if not isinstance(self[name], int) or self[name] < least:
                raise InputError(f"{name} should be a whole number from {least} up, not {self[name]!r}.")
        if not (self["seed"] is None or (isinstance(self["seed"], int) and 0 <= self["seed"] < 2**63)):
            raise InputError(f"seed should be None or a whole number from 0 below 2**63, not {self.seed!r}.")
        check_callbacks(self)
        self.settings()

    def _note(self, name: str) -> None:
        if name in DEFAULTS or name in RLLIB_NAMES:
            self._given = tuple(sorted({*self._given, name}))

    def _changed(self) -> dict[str, Any]:
        defaults = _pristine().get_state()
        return {
            name: value
            for name, value in self.get_state().items()
            if name not in defaults or value != defaults[name]
        }

    def _model_settings(self) -> dict[str, Any]:
        own = {key: self[key] for key in _MODEL_KEYS if self[key] is not None}
        places = {"{}": own, "model[{!r}]": self.model, "model_config[{!r}]": self.model_config}
        given = agreed((name.format(k), k, v) for name, place in places.items() for k, v in place.items())
        defaults = asdict(DefaultModelConfig())
        others = {key: value for key, value in given.items() if key not in _MODEL_KEYS}
        _refuse(
            {f"model_config[{k!r}]": v for k, v in others.items() if k not in defaults or v != defaults[k]}
        )
        return {key: given[key] for key in _MODEL_KEYS if key in given}


@cache
def _pristine() -> FastDQNConfig:
    return FastDQNConfig()


def _refuse(settings: dict[str, Any]) -> None:
    if settings:
        listed = ", ".join(f"{name.lstrip('_')}={value!r:.80}" for name, value in settings.items())
        raise InputError(f"FastDQN cannot honour {listed}. Keep the default, or use RLlib's own DQN.")


def _unknown(name: str) -> str:
    match = nearest(name, sorted(_HONOURED))
    return f"FastDQN has no setting {name}." + (f" Did you mean {match}?" if match else "")
