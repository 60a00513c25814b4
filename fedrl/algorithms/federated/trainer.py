"""The federated algorithms as Trainers."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fedrl.algorithms.federated.families import Family, family_for
from fedrl.algorithms.federated.judge import Judge
from fedrl.algorithms.federated.members import shares_of
from fedrl.algorithms.federated.placement import OwnPlacement, Placement
from fedrl.algorithms.federated.roster import OwnAgents, Roster
from fedrl.algorithms.federated.rules import Vector
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.algorithms.federated.settings import FederatedSettings
from fedrl.core.environments import checksum
from fedrl.core.policy import Policy
from fedrl.core.trainer import Metrics, State, Trainer
from fedrl.errors import RunError
from fedrl.job.schema import Job

log = logging.getLogger("fedrl")

_ABSENCES = {"dropped": "gave no finite reply", "absent": "did not reply in time"}


def build(job: Job) -> Trainer:
    return (LocalTrainer if job.algorithm.name == "local-pg" else FederatedTrainer)(job, OwnAgents(job))


def server_for(family: Family, names: list[str], weights: Vector) -> Server:
    settings = family.settings
    assert settings.local_steps and settings.server_lr and settings.server_optimizer
    return Server(
        names=names,
        weights=weights,
        corrected=settings.name != "fedavg-pg",
        local_steps=settings.local_steps,
        lr=settings.lr,
        server_lr=settings.server_lr,
        optimizer=settings.server_optimizer,
        momentum=settings.server_momentum,
        fraction=settings.fraction,
        seed=family.job.seed,
        reach=family.reach,
        lr_limit=family.lr_limit,
    )


class _Federation(Trainer):
    """What the algorithms share: the agents, where they run, and how a policy is scored."""

    unit = "round"
    _placement: Placement
    settings: FederatedSettings

    def __init__(self, job: Job, roster: Roster) -> None:
        self._roster, shares = roster, shares_of(roster.entries)
        self.family = family = family_for(job, roster.terms, len(roster.entries))
        self.setup, self.settings = family.job, family.settings
        self.judge = Judge(family, shares, roster.models)
        self.reports = self.judge.reports
        self.server = server_for(family, [str(entry.name) for entry in roster.entries], shares)
        self._start = self.server.start(family.start)
        self._own: list[ServerState] = []
        """Each agent's own state, where agents have policies of their own."""

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        with self._roster.placed(self.server, self.family, address) as self._placement:
            yield

    def fingerprint(self) -> int:
        return checksum(self._roster.models)

    def agent_policies(self) -> dict[str, Policy]:
        named = zip(self.server.names, self._own, strict=False)
        return {name: self.family.policy(state.parameters) for name, state in named}

    def _behind(self, round_: int) -> str:
        return ", ".join(
            name for name, own in zip(self.server.names, self._own, strict=True) if own.round < round_
        )

    def _unscored(self, table: Vector) -> list[str]:
        return [self.server.names[agent] for agent in np.flatnonzero(np.isnan(table[:, 0]))]

    def _table(self, parameters: Vector, final: bool, asked: list[int] | None = None) -> Vector:
        return self.judge.table(parameters, self._placement, self.setup.evaluation, final, asked)

    def _agent_rows(self, **columns: Any) -> list[Metrics]:
        columns = {"name": self.server.names, "weight": self.judge.shares, **columns}
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


class FederatedTrainer(_Federation):
    """`fast-fedpg` and `fedavg-pg`: one policy for all."""

    def __init__(self, job: Job, roster: Roster) -> None:
        super().__init__(job, roster)
        self.state = self._start
        self._missed = {kind: Counter[str]() for kind in _ABSENCES}
        self._told_scores: dict[int, float] = {}

    @property
    def position(self) -> int:
        return self.state.round

    def advance(self, until: int) -> list[Metrics]:
        self.state, rows = self._placement.play(self.state, until)
        for row in rows:
            for kind in _ABSENCES.keys() & row.keys():
                for name in row[kind]:
                    if name not in self._missed[kind]:
                        log.warning(
                            "%s %s in round %d, and was left out.", name, _ABSENCES[kind], row["rounds"]
                        )
                    self._missed[kind][name] += 1
        return rows

    def evaluate(self) -> Metrics:
        table = self._table(self.state.parameters, final=False)
        scores = {
            **self.judge.overall(table, final=False),
            f"agent_{self.judge.plural}": table[:, 0].tolist(),
        }
        return scores if self.judge.objective else {**scores, "unscored": self._unscored(table)}

    def conclude(self) -> None:
        """Personalisation starts from the shared policy each time, and so is no part of the state."""
        rounds = self.settings.personalize
        final = self.judge.request(self.state.parameters, self.setup.evaluation, final=True)
        self._own, self._told_scores = self._placement.hand_over(self.server, final, rounds)
        if self._own and (failed := self._behind(rounds)):
            log.warning("Personalisation was not finite for %s. The shared policy stands in.", failed)

    def summary(self) -> Metrics:
        table, key = self._table(self.state.parameters, final=True), self.judge.key
        columns: dict[str, Any] = {key: table[:, 0]}
        for kind, missed in self._missed.items():
            columns[f"{kind}_rounds"] = [missed[name] for name in self.server.names]
        summary = {**self.state.totals, **self.judge.overall(table, final=True)}
        if unscored := self._unscored(table):
            log.warning("The overall score leaves out %s, who gave none.", ", ".join(unscored))
            summary["unscored"] = unscored
        if self._own:
            own = [
                self._table(state.parameters, True, [agent])[0, 0] for agent, state in enumerate(self._own)
            ]
            columns[f"personal_{key}"] = own
            summary["personal_env_steps"] = sum(state.totals["env_steps"] for state in self._own)
        elif self._told_scores:
            columns[f"personal_{key}"] = [self._told_scores.get(agent) for agent in range(len(table))]
        return {**summary, "agents": self._agent_rows(**columns)}

    def policy(self) -> Policy:
        return self.family.policy(self.state.parameters)

    def get_state(self) -> State:
        missed = {kind: [counts[name] for name in self.server.names] for kind, counts in self._missed.items()}
        return {"server": self.state._asdict(), "missed": missed}

    def set_state(self, state: State) -> None:
        self.state = ServerState(**state["server"])
        for kind, counts in state["missed"].items():
            self._missed[kind] = +Counter(dict(zip(self.server.names, counts, strict=True)))


class LocalTrainer(_Federation):
    """`local-pg`: a policy for each agent. Its score is the mean over those policies of their mean score."""

    _placement: OwnPlacement

    def __init__(self, job: Job, roster: Roster) -> None:
        super().__init__(job, roster)
        self._own = [self._start] * len(self.server.names)

    @property
    def position(self) -> int:
        return self._own[0].round

    def advance(self, until: int) -> list[Metrics]:
        self._own = self._placement.play_alone(self._own, until)
        if failed := self._behind(until):
            raise RunError(f"Training was not finite for {failed}. Check the rewards, or lower lr.")
        return []

    def evaluate(self) -> Metrics:
        overall, own, means = self._scores(final=False)
        return {**overall, f"agent_{self.judge.plural}": own, f"agent_mean_{self.judge.plural}": means}

    def summary(self) -> Metrics:
        overall, own, means = self._scores(final=True)
        key = self.judge.key
        return {**overall, "agents": self._agent_rows(**{key: own, f"mean_{key}": means})}

    def policy(self) -> None:
        return None

    def get_state(self) -> State:
        return {"agents": [state._asdict() for state in self._own]}

    def set_state(self, state: State) -> None:
        self._own = [ServerState(**agent) for agent in state["agents"]]

    def _scores(self, final: bool) -> tuple[Metrics, list[float], list[float]]:
        """Overall, and for each policy on its agent's own reward and on the mean."""
        own, means = zip(
            *(
                self.judge.own_and_mean(
                    state.parameters, agent, self._placement, self.setup.evaluation, final
                )
                for agent, state in enumerate(self._own)
            ),
            strict=True,
        )
        totals = {"env_steps": sum(state.totals["env_steps"] for state in self._own), "exchanges": 0}
        return totals | self.judge.overall(np.array(means), final), list(own), [mean[0] for mean in means]
