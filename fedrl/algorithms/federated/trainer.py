"""The trainer of a strategy whose agents share one policy."""

import logging
import math
from collections import Counter

from fedrl.algorithms.federated.federation import Federation
from fedrl.algorithms.federated.participant import policy_arrays
from fedrl.algorithms.federated.placement import Placement
from fedrl.algorithms.federated.scores import numbers_in
from fedrl.algorithms.federated.server import ServerState
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.strategy import Strategy
from fedrl.core.evaluator import Episodes
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State
from fedrl.text import listed
from fedrl.transport.messages import Call, Reply

log = logging.getLogger("fedrl")

_LEFT_OUT = {"dropped": "gave no finite reply of the right shape", "absent": "did not reply in time"}


class FederatedTrainer(Federation):
    def __init__(
        self, strategy: type[Strategy], settings: StrategySettings, setup: Setup, placement: Placement
    ) -> None:
        super().__init__(strategy, settings, setup, placement)
        self.evaluators = [self.evaluator(self._score, lambda: self.states[0].policy)]
        self._missed = {kind: Counter[str]() for kind in _LEFT_OUT}
        self._personal: dict[int, Reply] = {}

    def run_rounds(self, states: list[ServerState], until: int) -> tuple[list[ServerState], list[Metrics]]:
        state, rows = self.transport.drive(self.server.run_rounds, states[0], until)
        return [state], rows

    def advance(self, until: int) -> list[Metrics]:
        rows = super().advance(until)
        for row in rows:
            for kind in _LEFT_OUT.keys() & row.keys():
                for name in row[kind]:
                    if name not in self._missed[kind]:
                        log.warning(
                            "%s %s in round %d, and was left out.", name, _LEFT_OUT[kind], row["rounds"]
                        )
                    self._missed[kind][name] += 1
            for name in row.get("outliers", ()):
                log.warning(
                    "%s's reply in round %d was an outlier, far above all others.", name, row["rounds"] - 1
                )
        return rows

    def evaluate(self) -> Metrics:
        return self.evaluators[0].evaluate(self.setup.evaluation, self.position)

    def conclude(self) -> None:
        """Agents get the final policy. Personalisation starts from it anew, and is no part of the state."""
        evaluation, rounds = self.setup.evaluation, self.settings.personalize
        self.evaluators[0].conclude(self.position)
        chosen = self.evaluators[0].chosen(self.position)
        arrays = {**policy_arrays(chosen), "deterministic": chosen["deterministic"]}
        arrays |= {"episodes": evaluation.episodes, "final_episodes": evaluation.reported_episodes}
        arrays |= {} if self.scores.masked is None else {"masked": self.scores.masked}
        self.last_call = Call("@conclude", self.position - 1, arrays, timed=False)
        replies = self.ask(dict.fromkeys(self.everyone, self.last_call))
        self._personal = {i: replies.get(i, Reply({})) for i in self.everyone if rounds}
        behind = [
            i for i, reply in self._personal.items() if numbers_in(reply.arrays).get("rounds") != rounds
        ]
        if failed := listed([self.server.names[i] for i in behind]):
            log.warning("Personalisation was late or not finite for %s. The shared policy stands in.", failed)

    def summary(self) -> Metrics:
        scores, key = self.evaluators[0].summary(self.setup.evaluation, self.position), self.scores.key
        columns = {key: scores.pop(f"agent_{self.scores.plural}")}
        for kind, missed in self._missed.items():
            columns[f"{kind}_rounds"] = [missed[name] for name in self.server.names]
        if unscored := scores.pop("unscored", None):
            log.warning("The overall score leaves out %s, who gave none.", ", ".join(unscored))
            scores["unscored"] = unscored
        if self._personal:
            columns[f"personal_{key}"] = [
                numbers_in(reply.arrays).get(key) for reply in self._personal.values()
            ]
            scores["personal_env_steps"] = sum(reply.env_steps for reply in self._personal.values())
        return {**self.states[0].totals, **scores, "agents": self.agent_rows(**columns)}

    def policy(self) -> Policy:
        return self.policies.saved(self.evaluators[0].chosen(self.position), self.scores.masked)

    def agent_policies(self) -> dict[str, Policy]:
        return {
            self.server.names[i]: self.policies.saved(reply.arrays, self.scores.masked)
            if reply.arrays
            else self.policy()
            for i, reply in self._personal.items()
        }

    def get_state(self) -> State:
        missed = {kind: [counts[name] for name in self.server.names] for kind, counts in self._missed.items()}
        return {**super().get_state(), "missed": missed}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        for kind, counts in state["missed"].items():
            self._missed[kind] = +Counter(dict(zip(self.server.names, counts, strict=True)))

    def _score(self, snapshot: State | None, deterministic: bool, episodes: Episodes) -> Metrics:
        policy, key = snapshot or self.states[0].policy, self.scores.key
        rows = self.scores.rows(policy, deterministic, episodes, self.position - 1, self.everyone)
        scores = {
            **self.scores.overall(rows, episodes),
            f"agent_{self.scores.plural}": [row[key] for row in rows],
        }
        if not self.scores.objective:
            scores["unscored"] = [
                name for name, row in zip(self.server.names, rows, strict=True) if math.isnan(row[key])
            ]
        return scores
