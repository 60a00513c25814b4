"""Let Tune's trials run on the workers that Ray has already started."""

from contextlib import AbstractContextManager
from functools import cache

import ray

from fedrl.runtime.private import overridden, supported_ray


@supported_ray()
def trials_on_idle_workers() -> AbstractContextManager[None]:
    """Tune copies variables to its actors, AWS keys among them, and so each would need a new process.

    Each node must have keys of its own anyway, and a trial reads none of the other variables.
    """
    from ray.tune.execution.class_cache import _ActorClassCache

    return overridden(_ActorClassCache, get=staticmethod(cache(ray.remote)))
