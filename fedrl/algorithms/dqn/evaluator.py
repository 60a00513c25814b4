"""Greedy evaluation on an env of its own, and exact values where that has a finite model."""

from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from fedrl.algorithms.dqn.behaviour import greedy
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import make_env
from fedrl.core.episodes import chooser, score
from fedrl.core.evaluator import Episodes, Evaluator
from fedrl.core.features import Features
from fedrl.core.finite_models import checksum, optional_model
from fedrl.core.model import Model
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State
from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl.tabular.policies import deterministic

_STATES_AT_ONCE = 4096


class DQNEvaluator(Evaluator):
    def __init__(self, setup: Setup, model: Model) -> None:
        super().__init__(
            self._scores, lambda: {"features": asdict(model.features), "network": model.network.get_state()}
        )
        self.model, self._seed, self._code = model, setup.seed, setup.code
        self.runner = EnvRunner(make_env(setup), setup.seed, "choose")
        mdp = optional_model(self.runner.env)
        self._exact = None if mdp is None else ExactEvaluator(mdp, model.settings.gamma)
        self.reports = frozenset({"eval_return", "success_rate", *(["gap"] if mdp else [])})

    def policy(self, position: int) -> Policy:
        mask, runner = self._exact.mdp.mask if self._exact else None, self.runner
        scorer = self._restored(self.chosen(position)).saved(self._code)
        return Policy(self.model.layout, scorer, runner.first_action, False, mask, masked=runner.masked)

    def fingerprint(self) -> int:
        return checksum([self._exact.mdp] if self._exact else [])

    def _scores(self, snapshot: State | None, deterministic: bool, episodes: Episodes) -> Metrics:
        model, exact = self._restored(snapshot) if snapshot else self.model, self._exact
        self.runner.stream = self._seed, episodes.stream
        scores = score(self.runner, chooser(model.predict_one, True), range(episodes.number))
        if not exact:
            return scores
        value = exact.value(table := self._table(exact, model))
        return scores | (exact.summary(value, table) if episodes.stream == "report" else exact.scores(value))

    def _restored(self, snapshot: State) -> Model:
        model = copy(self.model)
        model.network = self.model.network.clone()
        model.network.set_state(snapshot["network"])
        model.set_features(Features(**snapshot["features"]))
        return model

    def _table(self, exact: ExactEvaluator, model: Model) -> Any:
        observations, mask = model.layout.every_observation(), exact.mdp.mask
        actions: list[Any] = []
        for first in range(0, len(mask), _STATES_AT_ONCE):
            some = slice(first, first + _STATES_AT_ONCE)
            actions.append(greedy(model.network.predict(model.inputs(observations[some])), mask[some]))
        return deterministic(np.concatenate(actions), mask)
