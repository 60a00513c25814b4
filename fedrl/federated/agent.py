"""An agent's side of a round, and the host that answers for several agents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedrl.federated.messages import AnchorRequest, Replies, Request
from fedrl.federated.rules import Vector, local_update
from fedrl.federated.server import Server, ServerState

Estimator = Callable[[Vector, int, int], tuple[Vector, int]]
"""(parameters, round, local step) -> (gradient, env steps spent). The same call gives the same result."""


@dataclass
class Agent:
    """It needs nothing from earlier calls: an anchor that a restart has lost is computed again."""

    estimate: Estimator
    local_steps: int
    _anchored: tuple[AnchorRequest, Vector] | None = None

    def answer(self, request: Request) -> tuple[Vector, int]:
        """An anchor or an update, and the env steps that it took."""
        env_steps = 0

        def gradient(y: Vector, step: int) -> Vector:
            nonlocal env_steps
            estimate, spent = self.estimate(y, request.round, step)
            env_steps += spent
            return estimate

        x = request.parameters
        if isinstance(request, AnchorRequest):
            anchor = gradient(x, 0)
            self._anchored = request, anchor
            return anchor, env_steps
        if request.mean_anchor is None:
            update = local_update(x, gradient(x, 0), 0.0, gradient, request.lr, self.local_steps)
        else:
            anchor = self._anchor(request.round, x)
            update = local_update(
                x, anchor, request.mean_anchor - anchor, gradient, request.lr, self.local_steps
            )
        return update, env_steps

    def _anchor(self, round_: int, x: Vector) -> Vector:
        if self._anchored is not None:
            asked, anchor = self._anchored
            if asked.round == round_ and np.array_equal(asked.parameters, x):
                return anchor
        return self.estimate(x, round_, 0)[0]


@dataclass
class Host:
    """Agents that live in this process, by their number in the federation."""

    agents: dict[int, Agent]

    @np.errstate(over="ignore", invalid="ignore")  # the server drops and names what is not finite
    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        vectors = np.empty((len(agents), len(request.parameters)), request.parameters.dtype)
        env_steps = 0
        for row, agent in enumerate(agents):
            vectors[row], spent = self.agents[agent].answer(request)
            env_steps += spent
        return Replies(np.array(agents, np.intp), vectors, env_steps)

    def play_alone(
        self, server: Server, states: dict[int, ServerState], until: int
    ) -> dict[int, ServerState]:
        """Train each agent as a federation of one, with no communication."""
        played = {}
        for agent, state in states.items():
            own = replace(server, names=[server.names[agent]], weights=np.ones(1))
            played[agent], _ = own.play(state, Host({0: self.agents[agent]}), until)
        return played
