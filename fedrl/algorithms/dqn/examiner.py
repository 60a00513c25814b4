"""Greedy evaluation on an env of its own, and the choice of the best policy seen."""

from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from fedrl.algorithms.dqn.behaviour import greedy
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env, checksum, make_env, optional_model
from fedrl.core.episodes import chooser, score
from fedrl.core.features import Features
from fedrl.core.model import Model
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State
from fedrl.tabular.policies import deterministic
from fedrl.tabular.yardstick import Yardstick

_STATES_AT_ONCE = 4096


def greedy_scores(model: Model, runner: EnvRunner, episodes: range) -> Metrics:
    return score(runner, chooser(model.predict_one, True), episodes)


class Examiner:
    """It ranks policies by exact value on a finite model, and else by success rate and then return."""

    def __init__(self, setup: Setup, model: Model) -> None:
        self.model, self._seed, self._code = model, setup.seed, setup.code
        self.env: Env = make_env(setup)
        self.runner = EnvRunner(self.env, setup.seed, "choose")
        mdp = optional_model(self.env)
        self._yardstick = None if mdp is None else Yardstick(mdp, model.settings.gamma)
        self.reports = frozenset({"eval_return", "success_rate", *(["gap"] if mdp else [])})
        self._best: State | None = None
        self._closing: State | None = None
        """From an evaluation off the schedule. It lapses if training goes on."""

    def evaluate(self, setup: Setup, position: int) -> Metrics:
        episodes, best = setup.evaluation.episodes, self._best
        if best and best["episodes"] != episodes:  # scores compare only on the same episodes
            best |= {"rank": self._ranked(self._restored(best), episodes)[1], "episodes": episodes}
        scores, rank = self._ranked(self.model, episodes)
        self._closing = None
        if best is None or rank >= best["rank"]:
            snapshot = {
                "rank": rank,
                "episodes": episodes,
                "position": position,
                "features": asdict(self.model.features),
                "network": self.model.network.get_state(),
            }
            if setup.evaluation.every and position % setup.evaluation.every == 0:
                self._best = snapshot
            else:
                self._closing = snapshot
        return scores

    def policy(self, position: int) -> Policy:
        mask = self._yardstick.mdp.mask if self._yardstick else None
        scorer = self._chosen(position)[0].saved(self._code)
        return Policy(
            self.model.layout, scorer, self.runner.first_action, False, mask, masked=self.runner.masked
        )

    def summary(self, setup: Setup, position: int) -> Metrics:
        """The chosen policy's scores, on episodes that had no part in choosing it."""
        model, chosen_at = self._chosen(position)
        episodes = setup.evaluation.reported_episodes
        scores = greedy_scores(model, EnvRunner(self.env, self._seed, "report"), range(episodes))
        if self._yardstick:
            table = self._table(self._yardstick, model)
            scores |= self._yardstick.summary(self._yardstick.value(table), table)
        return {**scores, "eval_episodes": episodes, "policy_from": chosen_at}

    def fingerprint(self) -> int:
        return checksum([self._yardstick.mdp] if self._yardstick else [])

    def get_state(self) -> State:
        return {"best": self._best, "closing": self._closing}

    def set_state(self, state: State) -> None:
        self._best, self._closing = state["best"], state["closing"]

    def _chosen(self, position: int) -> tuple[Model, int]:
        snapshot = self._closing if self._closing and self._closing["position"] == position else self._best
        if snapshot is None or snapshot["position"] == position:
            return self.model, position
        return self._restored(snapshot), snapshot["position"]

    def _ranked(self, model: Model, episodes: int) -> tuple[Metrics, list[float]]:
        scores = greedy_scores(model, self.runner, range(episodes))
        if self._yardstick:
            scores |= self._yardstick.scores(self._yardstick.value(self._table(self._yardstick, model)))
            return scores, [scores["value"]]
        return scores, [scores.get("success_rate", 0.0), scores["eval_return"]]

    def _restored(self, snapshot: State) -> Model:
        model = copy(self.model)
        model.network = self.model.network.clone()
        model.network.set_state(snapshot["network"])
        model.set_features(Features(**snapshot["features"]))
        return model

    def _table(self, yardstick: Yardstick, model: Model) -> Any:
        observations, mask = model.layout.every_observation(), yardstick.mdp.mask
        actions: list[Any] = []
        for first in range(0, len(mask), _STATES_AT_ONCE):
            some = slice(first, first + _STATES_AT_ONCE)
            actions.append(greedy(model.network.predict(model.inputs(observations[some])), mask[some]))
        return deterministic(np.concatenate(actions), mask)
