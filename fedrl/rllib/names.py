"""From RLlib's names for DQN's settings to fedrl's."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.errors import InputError
from fedrl.job.explain import explain

DEFAULTS = DQNSettings().model_dump(exclude={"name"})

_RENAMED = {
    "train_batch_size": "batch_size",
    "train_batch_size_per_learner": "batch_size",
    "double_q": "double",
    "num_steps_sampled_before_learning_starts": "learning_starts",
    "td_error_loss_fn": "loss",
    "fcnet_activation": "activation",
}
_REPLAY_KEYS = {"capacity": "buffer_size", "alpha": "priority_alpha", "beta": "priority_beta"}
_PRIORITIZED = {"EpisodeReplayBuffer": False, "PrioritizedEpisodeReplayBuffer": True}

RLLIB_NAMES = (
    *_RENAMED,
    "grad_clip",
    "fcnet_hiddens",
    "hiddens",
    "replay_buffer_config",
    "training_intensity",
    "target_network_update_freq",
    "num_gpus_per_learner",
)


def to_settings(given: Mapping[str, Any]) -> DQNSettings:
    """The settings that these values mean, under either kind of name."""
    values: dict[str, Any] = {}
    return _checked(agreed(_meanings(given, values), values))


def agreed(meanings: Iterable[tuple[str, str, Any]], values: dict[str, Any] | None = None) -> dict[str, Any]:
    """Gather (the name given, its key, its value) into `values`, and refuse two values for one key."""
    values, names = {} if values is None else values, dict[str, str]()
    for name, key, given in meanings:
        value = list(given) if key in ("hidden", "fcnet_hiddens") and isinstance(given, tuple) else given
        if key in values and values[key] != value:
            raise InputError(f"{names[key]} and {name} both set {key}, to {values[key]} and {value}.")
        values[key], names[key] = value, name
    return values


def _meanings(given: Mapping[str, Any], so_far: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """(the name given, fedrl's key, its value). The last ones depend on those found `so_far`."""
    for name, value in given.items():
        if name == "epsilon" and isinstance(value, list | tuple):
            start, end, steps = _line(name, value)
            yield name, name, {"start": start, "end": end, "over": steps}
        elif name == "lr" and isinstance(value, list | tuple):
            start, end, steps = _line(name, value)
            yield from [(name, name, start), (name, "lr_decay", start and end / start)]
            yield name, "lr_steps", steps
        elif name == "replay_buffer_config":
            yield from ((name, *_replay_setting(key, part)) for key, part in value.items())
        elif name == "grad_clip":
            yield name, "max_grad_norm", 0 if value is None else value
        elif name in DEFAULTS or name in _RENAMED:
            yield name, _RENAMED.get(name, name), value
    if layers := [name for name in ("fcnet_hiddens", "hiddens") if name in given]:
        yield layers[0], "hidden", [width for name in layers for width in given[name]]
    on_cpu = given.get("device", "cpu") == "cpu"
    if (name := "num_gpus_per_learner") in given and bool(given[name]) == on_cpu:
        yield name, "device", "cuda" if given[name] else "cpu"

    if (name := "training_intensity") in given:
        if not given[name] > 0:
            raise InputError(f"{name} should be greater than 0, not {given[name]}.")
        updates_a_step = given[name] / _checked(so_far).batch_size
        yield name, "updates", max(round(updates_a_step), 1)
        yield name, "train_every", max(round(1 / updates_a_step), 1)
    if (name := "target_network_update_freq") in given:
        settings = _checked(so_far)
        yield name, "target_every", max(round(given[name] * settings.updates / settings.train_every), 1)


def _line(name: str, schedule: Any) -> tuple[float, float, int]:
    match schedule:
        case [[0, int() | float() as start], [int() | float() as steps, int() | float() as end]]:
            return start, end, int(steps)
    raise InputError(
        f"A schedule for {name} is one straight line, [[0, start], [steps, end]], not {schedule}."
    )


def _replay_setting(key: str, value: Any) -> tuple[str, Any]:
    if key in _REPLAY_KEYS:
        return _REPLAY_KEYS[key], value
    if key == "type" and (kind := getattr(value, "__name__", value)) in _PRIORITIZED:
        return "prioritized", _PRIORITIZED[kind]
    raise InputError(
        f"FastDQN cannot honour replay_buffer_config[{key!r}] = {value!r}. "
        f"It takes {', '.join(_REPLAY_KEYS)}, and the type {' or '.join(_PRIORITIZED)}."
    )


def _checked(values: dict[str, Any]) -> DQNSettings:
    try:
        return DQNSettings.model_validate(values)
    except ValidationError as failure:
        raise InputError(explain(failure, DQNSettings, values)) from None
