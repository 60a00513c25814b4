"""An agent's side of a round, and the host that answers for several agents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedrl.algorithms.federated.messages import AnchorRequest, Replies, Request, ScoreRequest
from fedrl.algorithms.federated.rules import Vector, local_update
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.errors import InputError, NotFiniteError, RunError

Estimator = Callable[[Vector, int, int], tuple[Vector, int]]
"""(parameters, round, local step) -> (gradient, env steps spent).

Given the same calls for the earlier steps of its round, a call gives the same result.
"""


@dataclass
class Agent:
    """It needs nothing from earlier calls: an anchor that a restart has lost is computed again."""

    estimate: Estimator
    local_steps: int
    pace: float = 1.0
    """H / H_i, which multiplies the step size, so that all agents go equally far in a round."""
    score: Callable[[ScoreRequest], Vector] | None = None
    name: str = "agent"
    warm_up: Callable[[], object] | None = None
    """Loads the compiled code that `estimate` needs. It steps no env."""
    _anchored: tuple[int, Vector, Vector] | None = None

    def answer(self, request: Request) -> tuple[Vector, int]:
        """An anchor, an update or a score, and the training steps that it took."""
        x, env_steps = request.parameters, 0
        if isinstance(request, ScoreRequest):
            assert self.score is not None
            return self.score(request), 0

        def gradient(y: Vector, step: int) -> Vector:
            nonlocal env_steps
            estimate, spent = self.estimate(y, request.round, step)
            env_steps += spent
            if step == 0:
                self._anchored = request.round, x, estimate
            return estimate

        if isinstance(request, AnchorRequest):
            return gradient(x, 0), env_steps
        correction: Vector | float = 0.0
        if request.mean_anchor is None:
            anchor = gradient(x, 0)
        else:
            anchor = self._anchor(request.round, x, gradient)
            correction, env_steps = request.mean_anchor - anchor, 0  # the anchor's reply counted its steps
        update = local_update(x, anchor, correction, gradient, request.lr * self.pace, self.local_steps)
        return update, env_steps

    def _anchor(self, round_: int, x: Vector, gradient: Callable[[Vector, int], Vector]) -> Vector:
        if self._anchored and self._anchored[0] == round_ and np.array_equal(self._anchored[1], x):
            return self._anchored[2]
        return gradient(x, 0)


@dataclass
class Host:
    """Agents that live in this process, by their number in the federation."""

    agents: dict[int, Agent]

    def warm_up(self) -> None:
        """So that the first round takes no longer than the others. All agents run the same code."""
        if warm_up := next(iter(self.agents.values())).warm_up:
            warm_up()

    @np.errstate(over="ignore", invalid="ignore")  # the server drops and names what is not finite
    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        vectors, env_steps = [], 0
        for agent in agents:
            try:
                vector, spent = self.agents[agent].answer(request)
            except InputError as error:
                raise InputError(f"{self.agents[agent].name}: {error}") from error
            vectors.append(vector)
            env_steps += spent
        return Replies(np.array(agents, np.intp), np.array(vectors), env_steps)

    def play_alone(
        self, server: Server, states: dict[int, ServerState], until: int
    ) -> dict[int, ServerState]:
        """Train each agent as a federation of one, with no communication. One that fails keeps its state."""
        played = {}
        for agent, state in states.items():
            own = replace(server, names=[server.names[agent]], weights=np.ones(1), corrected=True)
            try:
                played[agent], _ = own.play(state, Host({0: self.agents[agent]}), until)
            except (NotFiniteError, RunError):
                played[agent] = state
        return played
