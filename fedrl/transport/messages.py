"""What passes to and from agents, and the interface of all that carries it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

Arrays = dict[str, Any]
"""NumPy arrays and numbers, by name."""
Outcome = TypeVar("Outcome")


class Call(NamedTuple):
    method: str
    round: int
    """Counted from 0."""
    arrays: Arrays
    timed: bool = True
    """False for work that takes a time of its own, such as an evaluation: see `Quorum`."""


class Reply(NamedTuple):
    arrays: Arrays
    env_steps: int = 0


class Callee(Protocol):
    name: str

    def answer(self, call: Call) -> Reply: ...

    def warm_up(self) -> None: ...

    def close(self) -> None: ...


class LostError(Exception):
    """A process was lost with all that it held, and another has taken its place. The caller may try again."""


class Transport(ABC):
    @abstractmethod
    def ask(self, calls: Mapping[int, Call]) -> dict[int, Reply]:
        """Call these agents, by their numbers. Under a timeout, some may be missing from the replies."""

    def drive(self, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """`function(transport, *arguments)`, run where calls are cheapest."""
        return function(self, *arguments)

    def progressed(self) -> None:  # noqa: B027
        """Training has gone further than ever, so the losses up to now were not for good."""
