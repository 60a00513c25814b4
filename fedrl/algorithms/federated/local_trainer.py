"""The trainer of a strategy whose agents each learn a policy of their own."""

from functools import partial

import numpy as np

from fedrl.algorithms.federated.federation import Federation
from fedrl.algorithms.federated.placement import Placement
from fedrl.algorithms.federated.scores import jury, known_mean
from fedrl.algorithms.federated.server import ServerState
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.strategy import Strategy
from fedrl.core.evaluator import PROGRESS, Episodes
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State
from fedrl.errors import InputError
from fedrl.transport.messages import Call


class LocalTrainer(Federation):
    """Each policy is chosen by its own agent's score. The run's is the mean of their scores on all agents."""

    def __init__(
        self, strategy: type[Strategy], settings: StrategySettings, setup: Setup, placement: Placement
    ) -> None:
        if settings.timeout or settings.personalize:
            raise InputError(
                f"{settings.name} has no shared rounds, so it takes no `timeout` or `personalize`."
            )
        super().__init__(strategy, settings, setup, placement)
        self.evaluators = [
            self.evaluator(partial(self._score, i), partial(self._present, i)) for i in self.everyone
        ]

    def run_rounds(self, states: list[ServerState], until: int) -> tuple[list[ServerState], list[Metrics]]:
        calls = {i: Call("@train_alone", until - 1, {"state": state}) for i, state in enumerate(states)}
        replies = [reply.arrays for _, reply in sorted(self.transport.ask(calls).items())]
        rounds = zip(*(reply["rows"] for reply in replies), strict=True)
        return [reply["state"] for reply in replies], [self._pooled(rows) for rows in rounds]

    def evaluate(self) -> Metrics:
        own = [evaluator.evaluate(self.setup.evaluation, self.position) for evaluator in self.evaluators]
        episodes = PROGRESS if self.policies.on_model else Episodes(self.setup.evaluation.episodes)
        overall, means = self._on_all([self._present(i) for i in self.everyone], own, episodes)
        plural, key = self.scores.plural, self.scores.key
        return {**overall, f"agent_{plural}": [scores[key] for scores in own], f"agent_mean_{plural}": means}

    def conclude(self) -> None:
        for evaluator in self.evaluators:
            evaluator.conclude(self.position)

    def summary(self) -> Metrics:
        own = [evaluator.summary(self.setup.evaluation, self.position) for evaluator in self.evaluators]
        chosen = [evaluator.chosen(self.position) for evaluator in self.evaluators]
        overall, means = self._on_all(
            chosen, own, Episodes(self.setup.evaluation.reported_episodes, "report")
        )
        key, ways = self.scores.key, [scores["deterministic"] for scores in own]
        rows = self.agent_rows(
            **{key: [scores[key] for scores in own], f"mean_{key}": means}, deterministic=ways
        )
        return {**overall, "deterministic": all(ways), "agents": rows}

    def policy(self) -> None:
        return None

    def agent_policies(self) -> dict[str, Policy]:
        chosen = (evaluator.chosen(self.position) for evaluator in self.evaluators)
        return {
            name: self.policies.saved(one, self.scores.masked)
            for name, one in zip(self.server.names, chosen, strict=True)
        }

    def _pooled(self, rows: tuple[Metrics, ...]) -> Metrics:
        """One round of all agents: their env steps, and the weighted mean of each other metric."""
        means = {
            name: known_mean(np.array([row.get(name, np.nan) for row in rows]), self.scores.shares)
            for name, value in rows[0].items()
            if isinstance(value, float)
        }
        env_steps = sum(row["env_steps"] for row in rows)
        return {"rounds": rows[0]["rounds"], "env_steps": env_steps, "exchanges": 0, **means}

    def _present(self, agent: int) -> State:
        return self.states[agent].policy

    def _score(self, agent: int, snapshot: State | None, deterministic: bool, episodes: Episodes) -> Metrics:
        return self.scores.rows(
            snapshot or self._present(agent), deterministic, episodes, self.position - 1, [agent]
        )[0]

    def _on_all(
        self, policies: list[State], own: list[Metrics], episodes: Episodes
    ) -> tuple[Metrics, list[float]]:
        """The run's scores, and each policy's mean score over all agents."""
        scores, means = self.scores, []
        for agent, policy in enumerate(policies):
            way = not self.policies.on_model and own[agent]["deterministic"]
            rows = partial(scores.rows, policy, way, episodes, self.position - 1)
            if scores.objective and scores.objective.shared_dynamics:
                means += rows([-1])
            else:
                others, weights = jury(scores.shares, agent, self.setup.seed)
                means.append(
                    scores.mean([own[agent], *rows(others)], np.append(scores.shares[agent], weights))
                )
        totals = {"env_steps": sum(state.totals["env_steps"] for state in self.states), "exchanges": 0}
        return totals | scores.overall(means, episodes), [mean[scores.key] for mean in means]
