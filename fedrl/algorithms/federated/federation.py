"""What the federated trainers share: the agents, their recovery, and the scores."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from fedrl.algorithms.federated.aggregation import RULES
from fedrl.algorithms.federated.placement import Placement
from fedrl.algorithms.federated.policies import NetworkClass, PolicyClass, policy_class
from fedrl.algorithms.federated.scores import Scores
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.specs import shares_of
from fedrl.algorithms.federated.strategy import Strategy
from fedrl.algorithms.federated.upgrade import server_state
from fedrl.core.evaluator import Evaluator, Score, stochastic_evaluator
from fedrl.core.finite_models import checksum
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State, Trainer
from fedrl.stopping import check_stop
from fedrl.transport.messages import Arrays, Call, LostError, Outcome, Reply

_SAVING_SHARE = 0.05  # of the time


def make_server(strategy: type[Strategy], policies: PolicyClass, names: list[str], weights: Any) -> Server:
    setup, scaled = (
        policies.setup,
        not (policies.on_model or policies.problem.spaces.layout.categorical.all()),
    )
    network = policies if scaled and isinstance(policies, NetworkClass) else None
    return Server(
        strategy(policies.settings), names, weights, setup.seed, RULES[setup.aggregation.rule], network
    )


class Federation(Trainer):
    """A lost call is made again. If agents keep state, all first go back to the last round that was saved."""

    unit = "round"
    settings: StrategySettings
    states: list[ServerState]
    """One for each policy that is being learnt."""
    evaluators: list[Evaluator]

    def __init__(
        self, strategy: type[Strategy], settings: StrategySettings, setup: Setup, placement: Placement
    ) -> None:
        self._placement, self._stateful, specs = placement, strategy.stateful, placement.specs
        self.policies = policy_class(settings, setup, placement.problem, len(specs) if strategy.shared else 1)
        self.setup, self.settings, self.everyone = setup, self.policies.settings, range(len(specs))
        self.server = make_server(
            strategy, self.policies, [str(spec.name) for spec in specs], shares_of(specs)
        )
        self.scores = Scores(self.policies, self.server.weights, placement.models, self.ask)
        self.reports = self.scores.reports
        first = self.server.start({"parameters": self.policies.first_parameters()})
        self.states = [first] * (1 if strategy.shared else len(specs))
        self._saved: tuple[list[ServerState], list[Arrays]] = self.states, [{}] * len(specs)
        self._next_save, self._began = 0.0, False
        self._in_step = not self._stateful
        """Whether the agents' memories are those of the present round."""

    @property
    def position(self) -> int:
        return self.states[0].round

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        with self._placement.connected(self.server, self.policies, address) as self.transport:
            yield

    @abstractmethod
    def run_rounds(
        self, states: list[ServerState], until: int
    ) -> tuple[list[ServerState], list[Metrics]]: ...

    def advance(self, until: int) -> list[Metrics]:
        self.states, rows = self._insisting(lambda: self.run_rounds(self.states, until))
        self.transport.progressed()
        if self._placement.hands_back_memory and (began := monotonic()) > self._next_save:
            self._save_memories()  # between checkpoints too, so that a stop or a loss costs little
            self._next_save = began + (monotonic() - began) / _SAVING_SHARE
        return rows

    def ask(self, calls: dict[int, Call]) -> dict[int, Reply]:
        return self._insisting(lambda: self.transport.ask(calls))

    def evaluator(self, score: Score, snapshot: Callable[[], State]) -> Evaluator:
        return stochastic_evaluator(score, snapshot, self.policies.on_model)

    def agent_rows(self, **columns: Any) -> list[Metrics]:
        columns = {"name": self.server.names, "weight": self.scores.shares.tolist(), **columns}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def fingerprint(self) -> int:
        return checksum(self._placement.models)

    def get_state(self) -> State:
        self._save_memories()
        return {
            "servers": [state._asdict() for state in self.states],
            "memories": self._saved[1] if self._stateful else [],
            "evaluators": [evaluator.get_state() for evaluator in self.evaluators],
            "masked": self.scores.masked,
        }

    def set_state(self, state: State) -> None:
        stored = state.get("servers") or state.get("agents") or [state["server"]]
        self.states = [server_state(one, self.server) for one in stored]
        for evaluator, own in zip(self.evaluators, state.get("evaluators", ()), strict=False):
            evaluator.set_state(own)
        self._saved, self._in_step = (self.states, state.get("memories", [])), not self._stateful
        self.scores.masked = state.get("masked")

    def _save_memories(self) -> None:
        if self._stateful and self._saved[0] is not self.states:
            replies = self.ask(
                dict.fromkeys(self.everyone, Call("@save", self.position - 1, {}, timed=False))
            )
            memories = [replies[i].arrays if i in replies else old for i, old in enumerate(self._saved[1])]
            self._saved = self.states, memories

    def _insisting(self, call: Callable[[], Outcome]) -> Outcome:
        self.whole = not self._stateful or self._saved[0] is self.states
        while True:
            try:
                if not self._in_step:
                    self._go_back()
                outcome, self.whole = call(), True
                return outcome
            except LostError:
                self._in_step = not self._stateful
                check_stop()

    def _go_back(self) -> None:
        states, memories = self._saved
        round_ = states[0].round - 1
        self.transport.ask(
            {i: Call("@restore", round_, memory, timed=False) for i, memory in enumerate(memories)}
        )
        if self.settings.timeout:  # the rounds could not be repeated, so only lost memories were restored
            if self._began:
                logging.getLogger("fedrl").warning(
                    "An agent goes on with its memory of round %d.", round_ + 1
                )
        elif states is not self.states:
            self.states, _ = self.run_rounds(states, self.position)
        self._in_step = self._began = True
