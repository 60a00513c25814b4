"""The server's side of a federation: it runs a strategy's rounds, and does not know where the agents are."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedrl.algorithms.federated.agents import OBSERVE, Agents, Exchanges
from fedrl.algorithms.federated.aggregation import Array, Rule, mean
from fedrl.algorithms.federated.policies import NetworkClass
from fedrl.algorithms.federated.shared_scaling import converted, first_scaling, next_scaling
from fedrl.algorithms.federated.steps import norm
from fedrl.algorithms.federated.strategy import Strategy, frozen
from fedrl.core.trainer import Metrics
from fedrl.errors import DivergedError, InputError, RunError, failed_call
from fedrl.text import SCORES, listed
from fedrl.transport.messages import Arrays, Transport

TOTALS = ("env_steps", "exchanges", "bytes_down", "bytes_up")
_RESERVED = {*TOTALS, *SCORES, "rounds", "update_norm", "absent", "dropped", "outliers", "rescaled"}
_RESERVED |= {"greedy_return", "sampled_return", "unscored", "seed"}
_OUTLIER = 1000  # times any other reply to that method, up to the round after it


class ServerState(NamedTuple):
    round: int
    strategy: Arrays
    scaling: Arrays
    """Of a network's inputs, once it has been fitted. It goes with every call."""
    input_sums: Array | None
    totals: dict[str, int]
    reply_sizes: dict[str, list[Any]]
    """By method: the largest usual reply, the last round's largest, and the agent that sent that."""

    @property
    def policy(self) -> Arrays:
        return {"parameters": self.strategy["parameters"], **self.scaling}


@dataclass(frozen=True)
class Server:
    strategy: Strategy
    names: list[str]
    weights: Array
    seed: int = 0
    rule: Rule = mean
    network: NetworkClass | None = None
    """On envs, the policy class whose inputs are to be scaled."""

    def start(self, policy: Arrays) -> ServerState:
        scaling = {name: array for name, array in policy.items() if name.startswith("@")}
        state = self._checked("start", policy["parameters"], self._call("start", policy["parameters"].copy()))
        return ServerState(0, state, scaling, None, dict.fromkeys(TOTALS, 0), {})

    def run_rounds(
        self, transport: Transport, state: ServerState, until: int
    ) -> tuple[ServerState, list[Metrics]]:
        """Up to round `until`. With agents that keep nothing, the same state gives the same result."""
        rows = []
        while state.round < until:
            state, row = self._run_round(transport, state)
            rows.append(row)
        return state, rows

    @np.errstate(over="ignore", invalid="ignore")  # what is not finite is dropped, or ends the run
    def _run_round(self, transport: Transport, state: ServerState) -> tuple[ServerState, Metrics]:
        exchanges = Exchanges(transport, self.names, self.weights, state.round, Counter(state.totals))
        everyone, x, number = list(range(len(self.names))), state.strategy["parameters"], state.round + 1
        if self.network:
            state = state._replace(scaling=state.scaling or first_scaling(self.network, exchanges))
            exchanges.context = {**state.scaling, OBSERVE: True}

        agents = Agents(exchanges, self.rule, self.seed, everyone)
        outcome = self._call("round", frozen(state.strategy), agents, exchanges=exchanges)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise InputError("`round` must return the next state and a dict of metrics, which may be empty.")
        moved = self._checked("round", x, outcome[0])
        if not np.isfinite(moved["parameters"]).all():
            raise DivergedError(
                f"The parameters of {listed(self.names)} overflowed in round {number}. Lower lr or server_lr."
            )

        sizes, outliers = _watch_sizes(state.reply_sizes, exchanges.largest)
        row: Metrics = {"rounds": number, **exchanges.totals, **_own_metrics(outcome[1])}
        row |= {"update_norm": norm(moved["parameters"] - x), **exchanges.left_out}
        if outliers:  # the later exchanges of its round only follow from it
            row["outliers"] = [self.names[outliers[0]]]
        state = state._replace(round=number, strategy=moved, totals=dict(exchanges.totals), reply_sizes=sizes)
        if not self.network or (sums := exchanges.input_sums) is None:
            return state, row
        sums = sums if state.input_sums is None else sums + state.input_sums
        if (scaling := next_scaling(self.network, state.scaling, sums)) is None:
            return state._replace(input_sums=sums), row
        if scaling["@refits"] == state.scaling["@refits"]:
            return state._replace(scaling=scaling, input_sums=None), row
        convert = partial(converted, self.network, state.scaling, scaling)
        rescaled = self._checked("rescale", x, self._call("rescale", frozen(moved), convert))
        return state._replace(strategy=rescaled, scaling=scaling, input_sums=None), row | {"rescaled": True}

    def _call(self, method: str, *arguments: Any, exchanges: Exchanges | None = None) -> Any:
        try:
            return getattr(self.strategy, method)(*arguments)
        except (Exception, SystemExit) as error:
            if isinstance(error, InputError | RunError) or (exchanges and exchanges.asking):
                raise
            when = f", in round {exchanges.round + 1}," if exchanges else ""
            raise failed_call(f"{type(self.strategy).__name__}.{method}{when}", error) from error

    def _checked(self, method: str, x: Array, state: Arrays) -> Arrays:
        state = frozen(state)
        if getattr(state.get("parameters"), "shape", ()) != x.shape:
            raise InputError(f"The state that `{method}` returns needs `parameters` of shape {x.shape}.")
        return state | {"parameters": state["parameters"].astype(x.dtype, copy=False)}


def _own_metrics(metrics: dict[str, Any]) -> Metrics:
    for name, value in metrics.items():
        if not isinstance(name, str) or name in _RESERVED or name.startswith("agent_"):
            raise InputError(f"`round` returns a metric {name!r}, a name that fedrl uses. Choose another.")
        if not isinstance(value, float | int | np.number | np.bool_):
            raise InputError(f"The metric {name!r} that `round` returns must be a number, not {value!r:.80}.")
    return {name: float(value) for name, value in metrics.items()}


def _watch_sizes(
    sizes: dict[str, list[Any]], largest: dict[str, tuple[float, int, float]]
) -> tuple[dict[str, list[Any]], list[int]]:
    """The new `reply_sizes`, and the agents whose reply in the round before was an outlier."""
    sizes, outliers = dict(sizes), []
    for method in sizes | largest:
        size, agent, others = largest.get(method, (0.0, 0, 0.0))
        usual, last, sender = sizes.get(method, (0.0, 0.0, 0))
        if last > _OUTLIER * max(usual, size) > 0:
            outliers.append(sender)
        else:
            usual = max(usual, last)
        sizes[method] = [max(usual, others), size, agent]
    return sizes, outliers
