"""The parameter server's side of a round. It sees vectors only, and does not know where agents run."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedrl.errors import RunError
from fedrl.federated.messages import Agents, AnchorRequest, Replies, Request, UpdateRequest
from fedrl.federated.rules import Vector, server_step, weighted_mean
from fedrl.federated.step_size import default_lr, track_scale


class ServerState(NamedTuple):
    round: int
    parameters: Vector
    scale: Vector
    env_steps: int

    @classmethod
    def start(cls, parameters: Vector) -> "ServerState":
        return cls(0, parameters, np.zeros(parameters.shape), 0)


@dataclass(frozen=True)
class Server:
    names: list[str]
    weights: Vector
    corrected: bool
    local_steps: int
    lr: float | None
    server_lr: float
    lr_limit: float = np.inf
    """Caps the default step size."""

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
        round_, x, scale, env_steps = state
        present = list(range(len(self.names)))
        mean_anchor = None
        row: dict[str, Any] = {}

        # FedAvg sends anchors only until the default step size has a scale; then its updates show it.
        if self.corrected or (self.lr is None and not scale.any()):
            anchors = self._ask(agents, AnchorRequest(round_, x), present)
            present, weights = anchors.agents.tolist(), self.weights[anchors.agents]
            env_steps += anchors.env_steps
            if self.lr is None:
                scale = track_scale(scale, anchors.vectors, weights)
            if self.corrected:
                mean_anchor = weighted_mean(anchors.vectors, weights)
                row["gradient_norm"] = _norm(mean_anchor)

        lr = self.lr or default_lr(scale, round_, self.local_steps, self.lr_limit).astype(x.dtype)
        updates = self._ask(agents, UpdateRequest(round_, x, lr, mean_anchor), present)
        weights = self.weights[updates.agents]
        env_steps += updates.env_steps
        if self.lr is None and not self.corrected and scale.any():
            # An update sums H gradients, whose noise adds up as sqrt(H).
            scale = track_scale(scale, updates.vectors / (lr * np.sqrt(self.local_steps)), weights)

        moved = server_step(x, updates.vectors, weights, self.server_lr)
        if not np.isfinite(moved).all():
            raise RunError(f"The parameters overflowed in round {round_ + 1}. Lower lr or server_lr.")
        row["update_norm"] = _norm(moved - x)
        if len(updates.agents) < len(self.names):
            row["dropped"] = [self.names[i] for i in np.setdiff1d(np.arange(len(self.names)), updates.agents)]
        state = ServerState(round_ + 1, moved, scale, env_steps)
        return state, {"rounds": state.round, "env_steps": env_steps, **row}

    def _ask(self, agents: Agents, request: Request, present: list[int]) -> Replies:
        """The finite replies in the order of the agents, whatever the order of arrival."""
        replies = agents.ask(request, present)
        order = np.argsort(replies.agents)
        kept = order[np.all(np.isfinite(replies.vectors), axis=1)[order]]
        if not len(kept):
            names = ", ".join(self.names[i] for i in present[:5]) + (", ..." if len(present) > 5 else "")
            raise RunError(
                f"No agent gave a finite reply in round {request.round + 1} ({names}). "
                "Check the rewards, or lower lr."
            )
        return Replies(replies.agents[kept], replies.vectors[kept], replies.env_steps)


def _norm(vector: Vector) -> float:
    return float(np.sqrt(np.square(vector, dtype=np.float64).sum()))
