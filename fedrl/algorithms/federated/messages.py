"""All that passes to and from agents: parameters, step sizes, gradients, updates and scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.federated.rules import Vector


class AnchorRequest(NamedTuple):
    round: int
    parameters: Vector


class UpdateRequest(NamedTuple):
    round: int
    parameters: Vector
    lr: Vector | float
    mean_anchor: Vector | None
    """None asks for uncorrected steps."""


class ScoreRequest(NamedTuple):
    """The reply is the mean return and the success rate, or NaN for the latter, of greedy episodes."""

    parameters: Vector
    first_episode: int
    episodes: int


Request = AnchorRequest | UpdateRequest | ScoreRequest


class Replies(NamedTuple):
    agents: NDArray[np.intp]
    vectors: Vector
    """One row for each agent that replied."""
    env_steps: int


def merge(parts: Sequence[Replies]) -> Replies:
    if not parts:
        return Replies(np.empty(0, np.intp), np.empty((0, 0)), 0)
    return Replies(
        np.concatenate([part.agents for part in parts]),
        np.concatenate([part.vectors for part in parts]),
        sum(part.env_steps for part in parts),
    )


def replies_needed(quorum: float, asked: int, everyone: int) -> int:
    """No more than must come if a quorum of the whole federation is alive, so that no cohort can stall it."""
    return max(math.ceil(quorum * everyone - 1e-9) - (everyone - asked), 0)


class Agents(Protocol):
    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        """The replies of those agents that answered, in any order. A request may be repeated."""
        ...
