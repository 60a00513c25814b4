"""The parameter server's side of a round. It sees vectors only, and does not know where agents run."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedrl.algorithms.federated.messages import Agents, AnchorRequest, Replies, UpdateRequest
from fedrl.algorithms.federated.optimizers import MOMENTS, direction
from fedrl.algorithms.federated.rules import Vector, server_step, weighted_mean
from fedrl.algorithms.federated.step_size import TABLE_REACH, default_lr, track_scale, within_reach
from fedrl.errors import NotFiniteError, RunError

TOTALS = ("env_steps", "exchanges", "bytes_down", "bytes_up")


class ServerState(NamedTuple):
    round: int
    parameters: Vector
    scale: Vector
    """Of the gradients, for the default step size."""
    moments: Vector
    totals: dict[str, int]


@dataclass(frozen=True)
class Server:
    names: list[str]
    weights: Vector
    corrected: bool
    local_steps: int
    lr: float | None
    server_lr: float = 1.0
    optimizer: str = "sgd"
    momentum: float = 0.0
    fraction: float = 1.0
    seed: int = 0
    reach: float = TABLE_REACH
    lr_limit: float = np.inf
    """With `reach`, this shapes the default step size."""

    def start(self, parameters: Vector) -> ServerState:
        moments = np.zeros((MOMENTS[self.optimizer], len(parameters)), parameters.dtype)
        return ServerState(0, parameters, np.zeros(parameters.shape), moments, dict.fromkeys(TOTALS, 0))

    def play(
        self, state: ServerState, agents: Agents, until: int
    ) -> tuple[ServerState, list[dict[str, Any]]]:
        """Play up to round `until`. The same state always gives the same result, so a call can be retried."""
        rows = []
        while state.round < until:
            state, row = self._play_round(state, agents)
            rows.append(row)
        return state, rows

    @np.errstate(over="ignore", invalid="ignore")  # what is not finite is dropped, or ends the run
    def _play_round(self, state: ServerState, agents: Agents) -> tuple[ServerState, dict[str, Any]]:
        round_, x, scale, moments, _ = state
        talk = _Exchanges(self.names, agents, Counter(state.totals))
        present, mean_anchor, norms = list(range(len(self.names))), None, {}

        # FedAvg sends anchors only until the default step size has a scale; then its updates show it.
        if self.corrected or (self.lr is None and not scale.any()):
            anchors = talk.ask(AnchorRequest(round_, x), present)
            present, weights = anchors.agents.tolist(), self.weights[anchors.agents]
            if self.lr is None:
                scale = track_scale(scale, anchors.vectors, weights)
            if self.corrected:
                mean_anchor = weighted_mean(anchors.vectors, weights)
                norms["gradient_norm"] = _norm(mean_anchor)

        lr = self.lr or default_lr(scale, round_, self.local_steps, self.reach, self.lr_limit).astype(x.dtype)
        updates = talk.ask(UpdateRequest(round_, x, lr, mean_anchor), self._cohort(present, round_))
        weights = self.weights[updates.agents]
        if self.lr is None and not self.corrected and scale.any():
            # An update sums H gradients, whose noise adds up as sqrt(H).
            scale = track_scale(scale, updates.vectors / (lr * math.sqrt(self.local_steps)), weights)

        update = weighted_mean(updates.vectors, weights)
        if self.lr is None:
            update = within_reach(update, self.reach)
        update, moments = direction(self.optimizer, update, moments, round_, self.momentum)
        moved = server_step(x, update, self.server_lr)
        if not np.isfinite(moved).all():
            raise RunError(f"The parameters overflowed in round {round_ + 1}. Lower lr or server_lr.")
        row = {"rounds": round_ + 1, **talk.totals, **norms, "update_norm": _norm(moved - x), **talk.absences}
        return ServerState(round_ + 1, moved, scale, moments, dict(talk.totals)), row

    def _cohort(self, present: list[int], round_: int) -> list[int]:
        size = max(round(self.fraction * len(present)), 1)
        if size == len(present):
            return present
        return sorted(
            np.random.default_rng([self.seed, round_]).choice(present, size, replace=False).tolist()
        )


class _Exchanges:
    """One round's requests. It counts them, and notes who was `absent` and whose reply was `dropped`."""

    def __init__(self, names: list[str], agents: Agents, totals: Counter[str]) -> None:
        self.names, self.agents, self.totals = names, agents, totals
        self.absences: dict[str, list[str]] = {}

    def ask(self, request: AnchorRequest | UpdateRequest, asked: list[int]) -> Replies:
        """The finite replies in the order of the agents, whatever the order of arrival."""
        agents, vectors, env_steps = self.agents.ask(request, asked)
        sent = sum(part.nbytes for part in request if isinstance(part, np.ndarray))
        self.totals.update(
            env_steps=env_steps, exchanges=1, bytes_down=sent * len(asked), bytes_up=vectors.nbytes
        )

        finite = np.all(np.isfinite(vectors), axis=1)
        order = np.argsort(agents)
        kept = order[finite[order]]
        if len(kept) < len(asked):
            self._note("absent", np.setdiff1d(asked, agents))
            self._note("dropped", np.sort(agents[~finite]))
        # The others stand in for a cohort that gave nothing.
        if not len(kept) and len(asked) < len(self.names):
            return self.ask(request, list(range(len(self.names))))
        if not len(kept):
            names = ", ".join(self.names[i] for i in asked[:5]) + (", ..." if len(asked) > 5 else "")
            if isinstance(request, AnchorRequest) and request.round == 0:  # no step has been taken yet
                raise NotFiniteError(
                    f"Every env gave a reward or an observation that is not finite ({names})."
                )
            raise RunError(
                f"No agent gave a finite reply in round {request.round + 1} ({names}). "
                "Check the rewards, or lower lr."
            )
        return Replies(agents[kept], vectors[kept], env_steps)

    def _note(self, key: str, agents: Any) -> None:
        if len(agents):
            named = [*self.absences.get(key, ()), *(self.names[agent] for agent in agents)]
            self.absences[key] = list(dict.fromkeys(named))


def _norm(vector: Vector) -> float:
    return float(np.sqrt(np.square(vector, dtype=np.float64).sum()))
