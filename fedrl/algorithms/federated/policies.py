"""What a federation can learn: a table or a network on finite models, or a network on any env.

A policy class is built from the spaces alone, so the server needs no env.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.specs import ProblemSpec
from fedrl.core.environments import import_user_modules
from fedrl.core.features import Features
from fedrl.core.policy import Policy, Scorer, Table
from fedrl.core.scaling import initial_features
from fedrl.core.sections import Setup
from fedrl.errors import InputError
from fedrl.networks.base import check_shape
from fedrl.transport.messages import Arrays

if TYPE_CHECKING:
    from fedrl.core.model import Model

MAX_STEPS_A_GRADIENT = 10**8
_MOST_INPUTS_OF_ALL_STATES = 2 * 10**7
_FIRST_LOGITS = 0.01  # the scale of a new network's last layer, so that its policy is nearly uniform


def policy_class(
    settings: StrategySettings, setup: Setup, problem: ProblemSpec, agents: int
) -> "PolicyClass":
    """Its settings have the defaults that depend on the envs written out. `agents` share one policy."""
    layout, on_model = problem.spaces.layout, problem.mask is not None
    if on_model and settings.asks_for_network:
        on_model = (layout.states or 0) * Features.unscaled(layout).size <= _MOST_INPUTS_OF_ALL_STATES
    if settings.gradient == "exact" and not on_model:
        raise InputError(
            "gradient: exact needs a finite model for every agent, small enough to go through whole."
        )
    network = settings.asks_for_network or not on_model
    exploring = settings.wants_exploring_starts and not network and (problem.shared_dynamics or agents == 1)
    if settings.exploring_starts and not exploring:
        raise InputError("exploring_starts needs a table on shared dynamics. Else it would move the optimum.")
    defaults = {**settings.defaults(network, on_model, agents), "exploring_starts": exploring}
    settings = settings.model_copy(
        update={key: defaults[key] for key in defaults if getattr(settings, key) is None}
    )
    if (
        settings.gradient == "sampled"
        and (settings.horizon or 0) * (settings.batch_size or 0) > MAX_STEPS_A_GRADIENT
    ):
        raise InputError(
            f"algorithm.horizon x algorithm.batch_size is {settings.horizon:,} x {settings.batch_size:,}, "
            f"and one gradient may take at most {MAX_STEPS_A_GRADIENT:,} steps."
        )
    return (NetworkClass if network else PolicyClass)(settings, setup, problem, on_model)


class PolicyClass:
    """Softmax tables, whose parameters are their logits."""

    def __init__(
        self, settings: StrategySettings, setup: Setup, problem: ProblemSpec, on_model: bool
    ) -> None:
        self.settings, self.problem, self.on_model = settings, problem, on_model
        self.setup = setup.model_copy(update={"agents": None})  # a host needs only its own

    def first_parameters(self) -> Array:
        return np.zeros(self._pairs)

    def logits(self, parameters: Array) -> Array:
        """Of every state and action of the finite models, flat."""
        check_shape("parameters", parameters, (self._pairs,))
        return parameters

    def backward(self, gradient: Array) -> Array:
        """From the gradient by the last logits to that by the parameters."""
        return gradient.reshape(-1)

    def saved(self, policy: Arrays, masked: bool | None) -> Policy:
        spaces, way = self.problem.spaces, bool(policy["deterministic"])
        return Policy(
            spaces.layout, self._scorer(policy), spaces.first_action, True, self.problem.mask, way, masked
        )

    @cached_property
    def _pairs(self) -> int:
        return (self.problem.spaces.layout.states or 0) * self.problem.spaces.actions

    def _scorer(self, policy: Arrays) -> Scorer:
        return Table(policy["parameters"].reshape(-1, self.problem.spaces.actions))


class NetworkClass(PolicyClass):
    """One network serves all the agents in a process, and is built there. Each use sets its parameters."""

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("model", "_every_input")}

    @cached_property
    def model(self) -> "Model":
        from fedrl.core.model import Model

        import_user_modules(self.setup)
        spaces = self.problem.spaces
        shape = spaces.layout, self.features({}), spaces.actions
        return Model(self.settings, *shape, self.setup.seed, last_scale=_FIRST_LOGITS)

    def features(self, policy: Arrays) -> Features:
        """A policy on envs carries the scaling of its inputs, once that has been fitted."""
        scaling = {name: policy[f"@{name}"] for name in ("shift", "scale", "limit") if f"@{name}" in policy}
        return replace(self._first_features, **scaling)

    def first_parameters(self) -> Array:
        """Ask before any other use."""
        return self.model.network.get_parameters()

    def logits(self, parameters: Array) -> Array:
        self.model.network.set_parameters(parameters)
        return np.asarray(self.model.network.forward(self._every_input), np.float64).reshape(-1)

    def backward(self, gradient: Array) -> Array:
        self.model.network.backward(gradient.reshape(-1, self.model.outputs).astype(np.float32))
        return self.model.network.gradient().copy()

    def _scorer(self, policy: Arrays) -> Scorer:
        self.model.set_features(self.features(policy))
        self.model.network.set_parameters(policy["parameters"])
        return self.model.saved(self.setup.code)

    @cached_property
    def _first_features(self) -> Features:
        return initial_features(self.problem.spaces.layout)

    @cached_property
    def _every_input(self) -> Array:
        return self.model.inputs(self.problem.spaces.layout.every_observation())
