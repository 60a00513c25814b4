"""Connect this process to a Ray node, and undo what `ray.init` does to the process besides."""

import faulthandler
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, worker
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.job_config import JobConfig

from fedrl.runtime import environment
from fedrl.runtime.deferring import signals_deferred
from fedrl.runtime.private import overridden, supported_ray
from fedrl.runtime.watchdog import watching_head

_DRIVER: environment.Variables = {**environment.QUIET, "RAY_RUNTIME_ENV_IGNORE_GITIGNORE": "1"}


@contextmanager
def connected(
    address: str,
    variables: environment.Variables,
    *,
    import_paths: Sequence[Path] = (),
    runtime_env: dict[str, Any] | None = None,
) -> Iterator[None]:
    """Be a quiet driver of the node at `address`, with `variables` exported.

    Workers search `import_paths`, which unlike a `runtime_env` lets prestarted workers serve.
    """
    with ExitStack() as stack:
        with signals_deferred(), supported_ray(), ThreadPoolExecutor(1) as thread:
            stack.callback(_reread_settings)
            stack.enter_context(environment.exported({**_DRIVER, **variables}))
            _reread_settings()
            stack.enter_context(_tamed())
            stack.enter_context(watching_head(address))
            stack.callback(_disconnect)
            thread.submit(  # on the main thread, it would take over SIGTERM
                ray.init,
                address,
                job_config=JobConfig(_py_driver_sys_path=[str(path) for path in import_paths]),
                runtime_env=runtime_env,
                logging_level=logging.ERROR,
                log_to_driver=False,
            ).result()
        yield


def _disconnect() -> None:
    with signals_deferred():
        ray.shutdown()


@supported_ray()
def _reread_settings() -> None:
    """Make native code forget the settings and the token that it read from the environment."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _tamed() -> Iterator[None]:
    """Override the behaviour that Ray fixes at import, or for which it has no switch."""
    ray_logger = logging.getLogger("ray")
    with ExitStack() as stack:
        stack.callback(ray_logger.setLevel, ray_logger.level)
        if not faulthandler.is_enabled():
            stack.callback(faulthandler.disable)
        constants = overridden(
            ray_constants,
            ENABLE_RAY_CLUSTER=False,  # else 127.0.0.1 gives way to the address of the route to a public host
            RAY_ENABLE_UV_RUN_RUNTIME_ENV=False,  # else, under `uv run`, each worker installs the project
            RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True,  # else native code takes over SIGTERM
        )
        stack.enter_context(constants)
        stack.enter_context(overridden(worker, print_to_stdstream=_log_notice))
        yield


def _log_notice(notice: dict[str, Any], ignore_prefix: bool) -> None:
    logging.getLogger("fedrl").debug("Ray: %s", "\n".join(notice["lines"]))
