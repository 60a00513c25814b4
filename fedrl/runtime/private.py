"""Using Ray's private interfaces, which may change with any minor release."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from fedrl.errors import RunError

RAY_VERSIONS = ">=2.61,<2.62"


@contextmanager
def supported_ray() -> Iterator[None]:
    """Around a use of them, with none of the user's code: if one is missing, say which Ray works."""
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] != "ray":
            raise
        raise RunError(
            f"Ray {version('ray')} lacks something that fedrl needs ({error}). "
            f"Install a version that works: pip install 'ray[default,rllib,tune]{RAY_VERSIONS}'"
        ) from error


@contextmanager
def overridden(owner: object, **values: object) -> Iterator[None]:
    """Set attributes of one of Ray's modules for a while. Only for behaviour that has no other switch."""
    with ExitStack() as stack:
        for name, value in values.items():
            with supported_ray():
                stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
