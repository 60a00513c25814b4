"""Sites as the federated trainer sees them: its roster, and its placement."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fedrl.algorithms.federated.families import Family
from fedrl.algorithms.federated.members import Terms
from fedrl.algorithms.federated.messages import Replies, Request, ScoreRequest
from fedrl.algorithms.federated.placement import Personal, Placement
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.core.sections import AgentSpec
from fedrl.errors import InputError
from fedrl.sites import codec
from fedrl.sites.switchboard import Switchboard
from fedrl.sites.wire_pb2 import Task
from fedrl_envs.mdp import MDP


class Sites:
    _server: Server
    _final: ScoreRequest

    def __init__(self, board: Switchboard, entries: list[AgentSpec], terms: Terms) -> None:
        self._board, self.entries, self.terms = board, entries, terms
        self.models: list[MDP] = []

    def placed(
        self, server: Server, family: Family, address: str | None
    ) -> AbstractContextManager[Placement]:
        if len(family.start) > codec.MAX_PARAMETERS:
            raise InputError(
                f"The policy has {len(family.start):,} parameters, and sites take {codec.MAX_PARAMETERS:,}."
            )
        self._server = server
        self._board.brief([codec.settings_of(family, entry.local_steps) for entry in self.entries])
        return nullcontext(self)

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        due = codec.SCORES if isinstance(request, ScoreRequest) else request.parameters
        return self._board.ask(codec.task_of(request), agents, due)

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        return self._server.play(state, self, until)

    def hand_over(self, server: Server, final: ScoreRequest, rounds: int) -> Personal:
        """Sites know `rounds` from their settings. They keep the outcome, and tell only its score."""
        self._final = final
        replies = self._board.ask(self._final_task(Task.KEEP), range(len(self.entries)), codec.SCORES)
        scores = zip(replies.agents.tolist(), replies.vectors.reshape(-1, 2)[:, 0].tolist(), strict=True)
        return Personal([], dict(scores) if rounds else {})

    def dismiss(self) -> None:
        self._board.dismiss(self._final_task(Task.LEAVE))

    def _final_task(self, kind: Any) -> Task:
        task = codec.task_of(self._final)
        task.kind = kind
        return task
