"""Named actors that are replaced when they are lost."""

import logging
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import ray
from ray.exceptions import ObjectLostError, RayActorError, RayTaskError
from ray.util.placement_group import get_current_placement_group

from fedrl.errors import InputError, RunError, failed_call
from fedrl.runtime.replacement import places
from fedrl.runtime.waiting import wait

Arguments = tuple[Any, ...]


class _Recipe(NamedTuple):
    label: str
    actor_class: type
    arguments: Arguments | Callable[[], Arguments]
    options: dict[str, Any]

    def start(self, place: dict[str, Any]) -> Any:
        arguments = self.arguments() if callable(self.arguments) else self.arguments
        return ray.remote(self.actor_class).options(**self.options | place).remote(*arguments)


class ActorPool:
    """An actor lost `limit` times with no `succeeded` between ends the run."""

    def __init__(self, limit: int = 10) -> None:
        self.actors: list[Any] = []
        """The current handles, in the order of `start`."""
        self._limit = limit
        self._recipes: list[_Recipe] = []
        self._losses: Counter[int | None] = Counter()

    def start(
        self, label: str, actor_class: type, arguments: Arguments | Callable[[], Arguments], **options: Any
    ) -> None:
        """If `arguments` is a function, each replacement calls it again."""
        self._recipes.append(_Recipe(label, actor_class, arguments, options))
        self.actors.append(self._recipes[-1].start({}))

    def label(self, index: int) -> str:
        return self._recipes[index].label

    def succeeded(self, index: int | None = None) -> None:
        """Forget the losses of one actor, or of all."""
        for key in list(self._losses) if index is None else (index, None):
            del self._losses[key]

    def recover(self, error: Exception, context: str = "", patience: float | None = None) -> list[int]:
        """After a call has failed: raise an actor's own exception, or else `replace_lost`.

        `context` says when that was, such as "in round 7".
        """
        cause = unwrapped(error)
        if not isinstance(cause, RayActorError | ObjectLostError):
            raise cause from None
        contexts = dict.fromkeys(range(len(self.actors)), context)
        if not (lost := self.replace_lost(contexts, patience)):
            self._count(None, "an actor's reply", context, cause)
        return lost

    def replace_lost(self, contexts: Mapping[int, str], patience: float | None = None) -> list[int]:
        """Name and replace the dead actors, and return their indices. `contexts` are by index.

        An actor that is still busy after `patience` seconds counts as alive.
        """
        signs = {actor.__ray_ready__.remote(): index for index, actor in enumerate(self.actors)}
        labels = {sign: self.label(index) for sign, index in signs.items()}
        lost, place = [], places()
        for sign in wait(labels, len(signs), patience):
            try:
                ray.get(sign)
            except RayActorError as error:
                index = signs[sign]
                if error.actor_init_failed:
                    raise RunError(f"Could not start {labels[sign]}: {error}") from error
                # A trial's placement group still holds the place of the lost one. A new place comes from
                # the head, and is found first: if the head is lost, that is the one thing to report.
                where = {} if get_current_placement_group() else next(place)
                self._count(index, labels[sign], contexts.get(index, ""), error)
                ray.kill(self.actors[index])
                self.actors[index] = self._recipes[index].start(where)
                lost.append(index)
        return sorted(lost)

    def close(self) -> None:
        while self.actors and ray.is_initialized():
            ray.kill(self.actors.pop())

    def _count(self, index: int | None, label: str, context: str, error: BaseException) -> None:
        self._losses[index] += 1
        loss = f"Lost {label} {context}".strip()
        if self._losses[index] >= self._limit:
            raise RunError(f"{loss}, {self._limit} times in a row. Ray says: {cause_of(error)}") from error
        logging.getLogger("fedrl").warning("%s. Ray says: %s", loss, cause_of(error))


def cause_of(loss: BaseException) -> str:
    """Ray's account of a loss in one line, without its ids and its general advice."""
    lines = [line for line in str(loss).splitlines() if not line.startswith("\t")]
    return textwrap.shorten(" ".join(lines).partition(" Some common causes")[0], 400)


def raised_in(where: str, error: RayTaskError) -> Exception:
    """What to raise from an actor's own exception, to say where that was."""
    cause = unwrapped(error)
    if isinstance(cause, InputError | RunError):
        return type(cause)(f"{cause} (in {where})")
    return failed_call(f"The call to {where}", cause)


def unwrapped(error: BaseException) -> BaseException:
    """The exception that an actor raised, without Ray's wrappers."""
    while isinstance(error, RayTaskError):
        error = error.cause
    return error
