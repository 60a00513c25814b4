"""From an algorithm's name to its settings, and for a federated one to its strategy."""

import math
import pkgutil
import re

from pydantic import ConfigDict
from pydantic_core import PydanticCustomError

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.stock_settings import StockDQNSettings
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.strategies.fast_fedpg import FastFedPG
from fedrl.algorithms.federated.strategies.fedavg_pg import FedAvgPG
from fedrl.algorithms.federated.strategies.local_pg import LocalPG
from fedrl.algorithms.federated.strategy import Strategy
from fedrl.algorithms.tabular.settings import PlanningSettings, QLearningSettings
from fedrl.core.settings import AlgorithmSettings
from fedrl.errors import InputError

STRATEGIES: dict[str, type[Strategy]] = {"fast-fedpg": FastFedPG, "fedavg-pg": FedAvgPG, "local-pg": LocalPG}
SETTINGS: dict[str, type[AlgorithmSettings]] = {
    **{name: strategy.Settings for name, strategy in STRATEGIES.items()},
    "value-iteration": PlanningSettings,
    "policy-iteration": PlanningSettings,
    "q-learning": QLearningSettings,
    "dqn": DQNSettings,
    "rllib-dqn": StockDQNSettings,
}
OWN_STRATEGY = re.compile(r"[\w.]+:[\w.]+")


class UnimportedSettings(StrategySettings):
    """Of a user's strategy whose code has not been imported, as when a report reads a run."""

    model_config = ConfigDict(extra="allow")


def settings_class(name: object, code: str | None) -> type[AlgorithmSettings]:
    """A strategy of the user's own is imported from `code`, and is not imported if that is None."""
    if isinstance(name, str) and OWN_STRATEGY.fullmatch(name):
        return UnimportedSettings if code is None else strategy_class(name, code).Settings
    if isinstance(name, str) and name in SETTINGS:
        return SETTINGS[name]
    raise PydanticCustomError("unknown_algorithm", f"The name should be one of {', '.join(SETTINGS)}")


def strategy_class(name: str, code: str | None) -> type[Strategy]:
    """A built-in one, or the user's `module:Class`, which is looked for in `code` first."""
    if name in STRATEGIES:
        return STRATEGIES[name]
    from fedrl.core.environments import import_user_module  # Gymnasium, which reading a job can do without

    import_user_module(code, name.partition(":")[0])
    try:
        found = pkgutil.resolve_name(name)
    except (AttributeError, ValueError) as error:
        raise InputError(f"Cannot find the strategy {name}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Strategy) and not found.__abstractmethods__):
        raise InputError(f"{name} is no subclass of fedrl.Strategy with a method `round`.")
    for parent in found.__mro__[1:]:
        if issubclass(parent, Strategy) and not issubclass(found.Settings, parent.Settings):
            needed = "fedrl.StrategySettings" if parent is Strategy else f"{parent.__name__}.Settings"
            raise InputError(f"{name}.Settings is no subclass of {needed}.")
    for key, field in found.Settings.model_fields.items():  # a run's job.yaml must give them back
        if field.alias or field.validation_alias or field.default in (math.inf, -math.inf):
            raise InputError(f"{name}.Settings.{key} can have no alias, and no infinite default: use None.")
    return found
