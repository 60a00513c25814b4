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
from fedrl.errors import DivergedError, InputError
from fedrl.text import listed
from fedrl.transport.messages import Arrays, Transport

TOTALS = ("env_steps", "exchanges", "bytes_down", "bytes_up")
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
        state = frozen(self.strategy.start(policy["parameters"].copy()))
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

        moved, metrics = self.strategy.round(
            frozen(state.strategy), Agents(exchanges, self.rule, self.seed, everyone)
        )
        moved = frozen(moved)
        if np.shape(moved.get("parameters", ())) != x.shape:
            raise InputError(f"The state that `round` returns needs `parameters` of shape {x.shape}.")
        moved["parameters"] = moved["parameters"].astype(x.dtype, copy=False)
        if not np.isfinite(moved["parameters"]).all():
            raise DivergedError(
                f"The parameters of {listed(self.names)} overflowed in round {number}. Lower lr or server_lr."
            )

        sizes, outliers = _watch_sizes(state.reply_sizes, exchanges.largest)
        row: Metrics = {"rounds": number, **exchanges.totals}
        row |= {name: float(value) for name, value in metrics.items() if name not in row}
        row |= {"update_norm": norm(moved["parameters"] - x), **exchanges.left_out}
        if outliers:  # the later exchanges of its round only follow from it
            row["outliers"] = [self.names[outliers[0]]]
        state = state._replace(round=number, strategy=moved, totals=dict(exchanges.totals), reply_sizes=sizes)
        if not self.network or (sums := exchanges.input_sums) is None:
            return state, row
        sums = sums if state.input_sums is None else sums + state.input_sums
        if (scaling := next_scaling(self.network, state.scaling, sums)) is None:
            return state._replace(input_sums=sums), row
        rescaled = self.strategy.rescale(
            frozen(moved), partial(converted, self.network, state.scaling, scaling)
        )
        return state._replace(strategy=frozen(rescaled), scaling=scaling, input_sums=None), {
            **row,
            "rescaled": True,
        }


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
