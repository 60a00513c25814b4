"""`q-learning`: compiled on a finite model, and through `env.step` on any other env with countable states."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.tabular.limits import check_reward, check_table
from fedrl.algorithms.tabular.settings import QLearningSettings
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env, make_env
from fedrl.core.episodes import chooser, score
from fedrl.core.evaluator import Episodes, Evaluator
from fedrl.core.finite_models import DQN_CAN, checksum, optional_model
from fedrl.core.policy import Policy, Table
from fedrl.core.sections import Setup
from fedrl.core.spaces import Layout
from fedrl.core.trainer import Metrics, State, Trainer
from fedrl.errors import InputError
from fedrl.storage.spreadsheet import write_solution
from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl.tabular.policies import deterministic
from fedrl.tabular.q_learning import (
    AVERAGE_OFFSET,
    QTable,
    best_value,
    choose,
    learn_centred,
    learn_on_model,
)
from fedrl.tabular.sampling import random_bits, read_only, sampler
from fedrl_envs.mdp import MDP

_ENV_STEPS = 300_000


def q_learning_trainer(settings: QLearningSettings, setup: Setup) -> Trainer:
    env = make_env(setup)
    model = optional_model(env)
    return OnEnv(settings, setup, env) if model is None else OnModel(settings, setup, env, model)


def model_steps(pairs: int, gamma: float) -> int:
    """The default budget: within limits, the visits that leave a thousandth of each pair's starting error."""
    return int(float(f"{min(max(1000 * pairs / (1 - gamma), 1e7), 3e8):.1e}"))


class _QLearning(Trainer):
    unit = "env_step"

    def __init__(
        self, settings: QLearningSettings, setup: Setup, env: Env, table: QTable, default_steps: int
    ) -> None:
        self.settings = settings.model_copy(update={"steps": settings.steps or default_steps})
        self.setup, self.env, self.table = setup, env, table
        self.gamma, self.lr, self.epsilon = settings.gamma, settings.lr or 0.0, settings.epsilon
        self.key = np.uint64(random_bits(setup.seed, 0))
        self.steps = 0

    @property
    def position(self) -> int:
        return self.steps

    def get_state(self) -> State:
        return {"table": self.table._asdict(), "steps": self.steps}

    def set_state(self, state: State) -> None:
        self.table, self.steps = QTable(**state["table"]), state["steps"]

    def close(self) -> None:
        self.env.close()


class OnModel(_QLearning):
    reports = frozenset({"gap"})

    def __init__(self, settings: QLearningSettings, setup: Setup, env: Env, model: MDP) -> None:
        check_reward(np.abs(model.rewards).max())
        pairs = np.argwhere(model.mask).astype(np.uint32, order="C")
        table = QTable.zeros(model.states, model.actions)
        super().__init__(settings, setup, env, table, model_steps(len(pairs), settings.gamma))
        self.model, self.exact_evaluator = model, ExactEvaluator(model, self.gamma)
        self._spaces = env.observation_space, env.action_space
        self._sampled = read_only(model.rewards), sampler(model), pairs
        self.advance(0)  # compiles, outside the training time

    def advance(self, until: int) -> list[Metrics]:
        learn_on_model(self.table, *self._sampled, self.gamma, self.lr, self.key, self.steps, until)
        self.steps = until
        return []

    def evaluate(self) -> Metrics:
        actions, values = self._greedy()
        value = self.exact_evaluator.value(deterministic(actions, self.model.mask))
        return {**self.exact_evaluator.scores(value), "estimated_value": float(self.model.initial @ values)}

    def summary(self) -> Metrics:
        scores, policy = self.evaluate(), deterministic(self._greedy()[0], self.model.mask)
        return {**scores, **self.exact_evaluator.summary(scores["value"], policy)}

    def policy(self) -> Policy:
        return Policy.tabular(*self._spaces, self.table.scores(), self.model.mask, stochastic=False)

    def write_extras(self, directory: Path) -> None:
        write_solution(directory / "policy.csv", self.model, *self._spaces, *self._greedy())

    def fingerprint(self) -> int:
        return checksum([self.model])

    def _greedy(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        actions = np.where(self.model.mask, self.table.scores(), -np.inf).argmax(axis=1)
        return actions, self.table.average[np.arange(len(actions)), actions]


class OnEnv(_QLearning):
    reports = frozenset({"eval_return", "success_rate"})

    def __init__(self, settings: QLearningSettings, setup: Setup, env: Env) -> None:
        states = Layout.of(env.observation_space).states
        if states is None:
            raise InputError(
                f"q-learning needs observations of integers, and {setup.env.id}'s are real numbers. {DQN_CAN}"
            )
        self.runner = EnvRunner(env, setup.seed, "train")
        check_table(states, self.runner.actions, settings.budget or _ENV_STEPS)
        super().__init__(settings, setup, env, QTable.zeros(states, self.runner.actions), _ENV_STEPS)
        self.shared, self._cut = np.zeros(3), False
        self._trial = EnvRunner(make_env(setup))
        self._evaluator = Evaluator(self._score, lambda: {"scores": self._scores()})

    def advance(self, until: int) -> list[Metrics]:
        runner, index, table = self.runner, self.runner.layout.index, self.table
        state, self._cut = index(runner.observation), True
        with runner.generators:
            for step in range(self.steps, until):
                action = choose(table.q, state, runner.mask, self.epsilon, self.key, step)
                reward, terminated, truncated = runner.step(action)
                check_reward(abs(reward))
                before, future = state, 0.0
                if not terminated:
                    state = index(runner.observation)
                    future = best_value(table.q, state, runner.mask)
                target = reward + self.gamma * future
                learn_centred(
                    *table, self.shared, before, action, target, terminated, self.gamma, self.lr, step
                )
                self.steps = step + 1
                if terminated or truncated:
                    runner.reset(runner.episode + 1)
                    state = index(runner.observation)
        self._cut = False
        return []

    def evaluate(self) -> Metrics:
        return {
            "episodes": self.runner.episode,
            **self._evaluator.evaluate(self.setup.evaluation, self.steps),
        }

    def summary(self) -> Metrics:
        return {"episodes": self.runner.episode, **self._evaluator.summary(self.setup.evaluation, self.steps)}

    def policy(self) -> Policy:
        scorer, runner = Table(self._evaluator.chosen(self.steps)["scores"]), self.runner
        return Policy(
            runner.layout, scorer, runner.first_action, False, masked=runner.masked or self._trial.masked
        )

    def get_state(self) -> State:
        own = {"shared": self.shared, "episode": self.runner.get_state(self._cut)}
        return {**super().get_state(), **own, "evaluator": self._evaluator.get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.shared = state["shared"]
        self._evaluator.set_state(state.get("evaluator", self._evaluator.get_state()))
        self.runner.set_state(state["episode"])

    def close(self) -> None:
        super().close()
        self._trial.env.close()

    def _scores(self) -> NDArray[np.float64]:
        return self.table.scores(self.shared[AVERAGE_OFFSET])

    def _score(self, snapshot: State | None, deterministic: bool, episodes: Episodes) -> Metrics:
        scores, index = snapshot["scores"] if snapshot else self._scores(), self.runner.layout.index
        self._trial.stream = self.setup.seed, episodes.stream
        return score(self._trial, chooser(lambda flat: scores[index(flat)], True), range(episodes.number))
