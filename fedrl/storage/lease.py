"""One writer for a run on S3, which has no locks.

A claimant writes a file of its own, and then lists them all. Of two claimants, at least one sees the other
and stands back. The holder keeps rewriting its file, so that one left by a dead process expires.
"""

import logging
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from threading import Event, Lock, Thread
from typing import Self

from filelock import FileLock, Timeout

from fedrl.errors import InputError, RunError
from fedrl.storage.location import LEASE
from fedrl.storage.s3 import Prefix, StorageError

log = logging.getLogger("fedrl")

RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 30.0
_NAME = re.compile(rf"{re.escape(LEASE)}[0-9a-f]{{16}}")


class Lease:
    def __init__(self, prefix: Prefix) -> None:
        self._prefix, self._name = prefix, LEASE + secrets.token_hex(8)
        self.folder = _folder(self._name)
        """On this machine, for as long as the lease lasts."""
        self._renewed_at = 0.0  # by the wall clock, which unlike the monotonic one counts a laptop's sleep
        self._renewing = Lock()
        self._lost = False

    @classmethod
    @contextmanager
    def held(cls, prefix: Prefix) -> Iterator[Self]:
        lease, ended = cls(prefix), Event()
        with ExitStack() as stack:
            lease.folder.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, lease.folder, ignore_errors=True)
            stack.enter_context(_sign_of_life(lease._name))
            stack.callback(lease._release)
            lease._acquire()
            renewer = Thread(target=lease._keep, args=(ended,), name="fedrl-lease", daemon=True)
            renewer.start()
            stack.callback(renewer.join)
            stack.callback(ended.set)
            yield lease

    def check(self) -> None:
        """Call this before each write. Raises RunError if another process has the run now."""
        if self._lapsed():
            self._renew()
        if self._lost:
            raise RunError(f"Another process has taken over {self._prefix.uri}.")

    def _acquire(self) -> None:
        first_seen: dict[str, float] = {}
        while rivals := self._claim():
            self._prefix.delete(self._name)
            if not first_seen:
                first_seen = rivals
            if rivals != first_seen or any(map(_alive_here, rivals)):
                raise InputError(f"Another process is writing to {self._prefix.uri}.")
            if rivals is first_seen:
                log.warning("%s is leased. Waiting to see if its writer is still alive.", self._prefix.uri)
            time.sleep(RENEWAL_SECONDS / 2)

    def _claim(self) -> dict[str, float]:
        """Write our file, remove those of dead writers, and return the others."""
        self._renewed_at = time.time()
        self._prefix.write(self._name, b"")
        rivals = self._leases()
        now = rivals.pop(self._name, None)
        if now is None:
            raise StorageError(f"The server of {self._prefix.uri} does not list a file that it just took.")
        for name, written in list(rivals.items()):
            dead = _alive_here(name) is False
            if dead:
                shutil.rmtree(_folder(name), ignore_errors=True)
            if dead or now - written > EXPIRY_SECONDS:
                self._prefix.delete(name)
                del rivals[name]
        return rivals

    def _keep(self, ended: Event) -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(StorageError):  # `check` reports it, if it lasts
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            began = time.time()
            if self._lost or self._name not in self._leases():
                self._lost = True
                return
            self._prefix.write(self._name, b"")
            # After a long silence, a rival may have found the file expired just before this write.
            self._lost = self._lapsed() and set(self._leases()) != {self._name}
            self._renewed_at = began

    def _release(self) -> None:
        with suppress(StorageError):  # it then expires
            self._prefix.delete(self._name)

    def _lapsed(self) -> bool:
        return time.time() - self._renewed_at > EXPIRY_SECONDS / 2

    def _leases(self) -> dict[str, float]:
        return {name: at for name, at in self._prefix.files(recursive=False).items() if _NAME.fullmatch(name)}


def _folder(name: str) -> Path:
    return Path(gettempdir(), f"fedrl-staging-{name.removeprefix(LEASE)}")


def _sign_of_life(name: str) -> FileLock:
    return FileLock(_folder(name) / "alive", blocking=False)


def _alive_here(name: str) -> bool | None:
    """Whether the lease's holder is alive, or None if it was never on this machine."""
    try:
        if not _folder(name).is_dir():
            return None
        with _sign_of_life(name):
            return False
    except Timeout:
        return True
    except OSError:  # another user's
        return None
