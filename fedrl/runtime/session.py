"""One way to get a Ray: the one already running, a cluster by address, or a private embedded one."""

import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from inspect import getmodulename
from pathlib import Path
from tempfile import TemporaryDirectory

from fedrl.errors import InputError
from fedrl.runtime import cluster, environment
from fedrl.runtime.deferring import signals_deferred
from fedrl.runtime.embedded import private_head
from fedrl.runtime.private import supported_ray
from fedrl.user_code import module_files


@dataclass
class _Shared:
    """A process has one connection to Ray, which lasts until its last session ends."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    connection: ExitStack = field(default_factory=ExitStack)
    sessions: int = 0


_shared = _Shared()


@contextmanager
def session(
    address: str | None = None, modules: Sequence[Path] = (), meanwhile: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Have Ray initialised inside the block.

    A Ray that is already initialised is used as it is and left running. Otherwise `address`
    (HOST:PORT or "auto") names a cluster to join, and None starts a private Ray on this machine.
    `modules` are the user's .py files and packages, which actors can then import.
    `meanwhile` is called while a private Ray starts, for the imports that the caller needs next.

    Raises InputError if a module is missing, or if the cluster cannot be joined.
    """
    paths = [_checked(module) for module in modules]
    with _shared.lock:
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            with ExitStack() as stack:
                stack.enter_context(environment.exported(environment.overwritten_by_ray()))
                stack.enter_context(
                    _embedded(paths, meanwhile) if address is None else _joined(address, paths)
                )
                _shared.connection.push(stack.pop_all())
        elif address not in (None, "auto"):
            _refuse_other_cluster(address)
        _shared.sessions += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.sessions -= 1
            if not _shared.sessions:
                _shared.connection.close()


@contextmanager
def _embedded(modules: Sequence[Path], meanwhile: Callable[[], object]) -> Iterator[None]:
    @signals_deferred()
    def imports() -> None:
        with supported_ray():
            import_module("fedrl.runtime.driver")
        meanwhile()

    with private_head(imports) as head:
        from fedrl.runtime.driver import connected

        folders = [module.parent for module in modules]
        with connected(head.address, environment.private(head.token), import_paths=folders):
            yield


@contextmanager
def _joined(address: str, modules: Sequence[Path]) -> Iterator[None]:
    with supported_ray():
        from ray.exceptions import RuntimeEnvSetupError

        from fedrl.runtime.driver import connected

    runtime_env: dict[str, object] = {"env_vars": environment.ONE_THREAD}
    with ExitStack() as stack:
        if copies := _copied(modules, Path(stack.enter_context(TemporaryDirectory()))):
            runtime_env["py_modules"] = copies  # with an empty list, no actor can start
        try:
            stack.enter_context(connected(cluster.joinable(address), {}, runtime_env=runtime_env))
        except RuntimeEnvSetupError as error:
            raise InputError(str(error)) from error
        yield


def _copied(modules: Sequence[Path], folder: Path) -> list[str]:
    """Ray would upload all that a package's directory holds. Of single files, it takes only source."""
    for place, file in module_files(modules).items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / place)
    for copy in folder.iterdir():
        if copy.is_file() and copy.suffix != ".py":
            raise InputError(
                f"Ray cannot send {copy.name}. Move it into a package, or install it on the nodes."
            )
    return [str(copy) for copy in sorted(folder.iterdir())]


def _checked(module: Path) -> Path:
    if not (module.is_dir() or (module.is_file() and getmodulename(module))):
        raise InputError(f"{module} is neither a Python file nor a package.")
    return module.absolute()


def _refuse_other_cluster(address: str) -> None:
    import ray

    current = ray.get_runtime_context().gcs_address
    if not cluster.same(address, current):
        raise InputError(
            f"This process already uses the Ray at {current}, so it cannot join {address}. "
            "Drop the address, or call ray.shutdown() first."
        )
