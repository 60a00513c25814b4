"""Run generators side by side, in Ray actors on this machine, and relay what they yield."""

import logging
import secrets
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

from fedrl.core.environments import env_spec, register
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.runtime.session import session
from fedrl.stopping import stoppable, wait_for
from fedrl.user_code import user_modules

Item = TypeVar("Item")
log = logging.getLogger("fedrl")

_CLOSING_SECONDS = 30.0  # for checkpoints, after which a worker counts as stuck in native code


class Worker:
    def __init__(self, spec: Any, stop_file: Path) -> None:
        """A busy actor takes no call, so a file asks it to stop."""
        register(spec)
        self._stop_file = stop_file
        self._warnings = BufferingHandler(1000)
        logging.getLogger("fedrl").addHandler(self._warnings)

    def begin(self, function: Callable[..., Generator[Any]], arguments: tuple[Any, ...]) -> Any:
        self._items = function(*arguments)
        return self.advance()

    def advance(self) -> tuple[Any, list[str]]:
        """The next item, or None at the end, and the warnings on the way."""
        item = None
        with suppress(KeyboardInterrupt), stoppable(self._stop_file.exists):
            item = next(self._items, None)
        warnings = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return item, warnings

    def close(self) -> None:
        with stoppable(self._stop_file.exists):
            self._items.close()


def in_parallel(
    function: Callable[..., Generator[Item]],
    calls: dict[str, tuple[Any, ...]],
    job: Job,
    address: str | None,
    folder: Path,
) -> Generator[Item]:
    """Items as they come. Actors are reused, and closing this closes the generators that are under way.

    `calls` has the arguments of each, by its name.
    """
    stop_file = folder / f".stop-{secrets.token_hex(4)}"
    with session(address, user_modules(job)):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = ray.get_runtime_context().get_node_id()  # the run directories are on this node's disk
        cores = next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)
        strategy = NodeAffinitySchedulingStrategy(here, soft=False)
        remote = ray.remote(Worker).options(num_cpus=0, scheduling_strategy=strategy)
        count = min(len(calls), max(int(cores / (job.resources.cpus or 1)), 1))
        workers: list[Any] = [remote.remote(env_spec(job), stop_file) for _ in range(count)]
        waiting, busy = deque(calls), {}

        def begin(worker: Any) -> None:
            name = waiting.popleft()
            busy[worker.begin.remote(function, calls[name])] = worker, name

        try:
            for worker in workers:
                begin(worker)
            while busy:
                [ready] = wait_for(
                    lambda seconds: ray.wait(list(busy), timeout=seconds)[0],
                    lambda: ", ".join(name for _, name in busy.values()),
                )
                worker, name = busy.pop(ready)
                item, warnings = ray.get(ready)
                for warning in warnings:
                    log.warning("%s", warning)
                if item is not None:
                    busy[worker.advance.remote()] = worker, name
                    yield item
                elif waiting:
                    begin(worker)
        except ray.exceptions.RayActorError as error:
            raise RunError(f"A worker was lost, and `fedrl resume` can go on. {error}") from error
        finally:
            if closing := [worker.close.remote() for worker, _ in busy.values()]:
                with suppress(OSError):
                    stop_file.touch()
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
                stop_file.unlink(missing_ok=True)
            for worker in workers:
                ray.kill(worker)
