"""The environment variables that shape Ray, and a way to set them for a while."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

Variables = Mapping[str, str | None]
"""Values by name; None unsets."""

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

QUIET: Variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
NO_ROUTE_LOOK_UP: Variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""127.0.0.1 stays 127.0.0.1, on Linux too. Ray reads it at import."""


def private(token: str) -> Variables:
    """What makes a Ray loopback-only, guarded by `token`, and deaf to settings meant for a cluster."""
    return {
        **NO_ROUTE_LOOK_UP,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        "RAY_AUTH_TOKEN_PATH": None,
        "RAY_ENABLE_K8S_TOKEN_AUTH": None,
        "RAY_ADDRESS": None,
        "RAY_REDIS_ADDRESS": None,
        "RAY_GCS_SERVER_PORT": None,
        "RAY_JOB_CONFIG_JSON_ENV_VAR": None,
        "RAY_LOG_TO_STDERR": None,
    }


def overwritten_by_ray() -> Variables:
    """The present values of what importing and initialising Ray will overwrite."""
    return {name: os.environ.get(name) for name in ("PYTHONBREAKPOINT", "RAY_CLIENT_MODE")}


def for_child(variables: Variables) -> dict[str, str]:
    """This process's environment with `variables` applied."""
    return {name: value for name, value in {**os.environ, **variables}.items() if value is not None}


@contextmanager
def exported(variables: Variables) -> Iterator[None]:
    """Apply `variables` to this process, then put back these and no others."""
    before = {name: os.environ.get(name) for name in variables}
    try:
        _export(variables)
        yield
    finally:
        _export(before)


def _export(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
