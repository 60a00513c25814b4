"""Run generators side by side, in Ray actors on this machine, and relay what they yield."""

import logging
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

from fedrl.core.environments import env_spec, register
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.runtime.session import session
from fedrl.user_code import user_modules

Item = TypeVar("Item")
log = logging.getLogger("fedrl")


class Worker:
    def __init__(self, spec: Any) -> None:
        register(spec)
        self._warnings = BufferingHandler(1000)
        logging.getLogger("fedrl").addHandler(self._warnings)

    def begin(self, function: Callable[..., Generator[Any]], arguments: tuple[Any, ...]) -> Any:
        self._items = function(*arguments)
        return self.advance()

    def advance(self) -> tuple[Any, list[str]]:
        """The next item, or None at the end, and the warnings on the way."""
        item = next(self._items, None)
        warnings = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return item, warnings

    def close(self) -> None:
        self._items.close()


def in_parallel(
    function: Callable[..., Generator[Item]], calls: list[tuple[Any, ...]], job: Job, address: str | None
) -> Generator[Item]:
    """Items as they come. Actors are reused, and closing this closes the generators that are under way."""
    with session(address, user_modules(job)):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = ray.get_runtime_context().get_node_id()  # the run directories are on this node's disk
        cores = next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)
        strategy = NodeAffinitySchedulingStrategy(here, soft=False)
        remote = ray.remote(Worker).options(num_cpus=0, scheduling_strategy=strategy)
        count = min(len(calls), max(int(cores / (job.resources.cpus or 1)), 1))
        workers: list[Any] = [remote.remote(env_spec(job)) for _ in range(count)]
        waiting = deque(calls)
        busy = {worker.begin.remote(function, waiting.popleft()): worker for worker in workers}
        try:
            while busy:
                [ready], _ = ray.wait(list(busy))
                worker = busy.pop(ready)
                item, warnings = ray.get(ready)
                for warning in warnings:
                    log.warning("%s", warning)
                if item is not None:
                    busy[worker.advance.remote()] = worker
                    yield item
                elif waiting:
                    busy[worker.begin.remote(function, waiting.popleft())] = worker
        except ray.exceptions.RayActorError as error:
            raise RunError(f"A worker was lost, and `fedrl resume` can go on. {error}") from error
        finally:
            for closed in [worker.close.remote() for worker in busy.values()]:
                with suppress(ray.exceptions.RayError):
                    ray.get(closed)
            for worker in workers:
                ray.kill(worker)
