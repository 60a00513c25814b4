"""Stopping a run between two env steps, and noticing an env that does not return.

`Interrupted` comes from `check_stop`, or from inside an env's `step` or `reset`, and code that catches it can
make its state whole. A plain KeyboardInterrupt may come from anywhere, and then nothing is saved.
"""

import logging
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from time import monotonic
from types import FrameType
from typing import TypeVar

import gymnasium as gym

from fedrl.errors import Interrupted

QUIET_SECONDS = 10.0  # of waiting, before that is said
_GRACE_SECONDS = 1.0  # that an env's call may last, once a stop is asked for
_TICK_SECONDS = 0.2
_CALLERS_OF_ENVS = ("fedrl.core.environments", "fedrl.core.finite_models", "fedrl.rllib.stock")
"""They import an env, make it, build its model or wait for it."""

Polled = TypeVar("Polled")
log = logging.getLogger("fedrl")


class StopRequest:
    """One run's request to stop."""

    asked = False
    waiting_for = "the env"

    def ask(self) -> None:
        self.asked = True


_current = ContextVar("stop", default=StopRequest())  # noqa: B039  (outside a run, one that is never asked)


def check_stop() -> None:
    """Raise Interrupted if this thread's run has been asked to stop."""
    if _current.get().asked:
        raise Interrupted


class waiting_for:
    """`with waiting_for(name):` says whose env is being called, in case it hangs."""

    def __init__(self, name: str) -> None:
        self._stop, self._name = _current.get(), name

    def __enter__(self) -> None:
        self._before, self._stop.waiting_for = self._stop.waiting_for, self._name

    def __exit__(self, *_: object) -> None:
        self._stop.waiting_for = self._before


def wait_for(poll: Callable[[float], Polled | None], names: Callable[[], str]) -> Polled:
    """The first true value of `poll(timeout)`. A stop ends the wait, and a long one is reported."""
    began, said = monotonic(), False
    while not (value := poll(_TICK_SECONDS)):
        check_stop()
        if not said and (said := monotonic() - began > QUIET_SECONDS):
            log.warning("Waiting for %s.", names())
    return value


@contextmanager
def stoppable(asked_elsewhere: Callable[[], bool] = bool) -> Iterator[StopRequest]:
    """Give this thread a StopRequest, and watch from another thread for calls of an env that last.

    Only the main thread can be woken from such a call, by SIGURG, which is otherwise ignored.
    """
    stop, thread, ended = StopRequest(), threading.get_ident(), threading.Event()
    stop.asked = asked_elsewhere()
    wakeable = threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGURG")

    def break_out(_: int, frame: FrameType | None) -> None:
        if stop.asked and (calls := _env_calls(frame)):
            raise (
                Interrupted
                if any(c.f_code.co_name in ("step", "reset") for c in calls)
                else KeyboardInterrupt
            )

    def watch() -> None:
        seen, since, said = None, 0.0, False
        while not ended.wait(_TICK_SECONDS):
            if asked_elsewhere():
                stop.ask()
            call = next(reversed(_env_calls(sys._current_frames().get(thread))), None)
            if call is None or call is not seen:
                seen, since, said = call, monotonic(), False
            elif stop.asked and wakeable and monotonic() - since > _GRACE_SECONDS:
                signal.pthread_kill(thread, signal.SIGURG)
            elif not said and (said := monotonic() - since > QUIET_SECONDS):
                log.warning("Waiting for %s: its %s has not returned.", stop.waiting_for, call.f_code.co_name)

    with ExitStack() as stack:
        stack.callback(_current.reset, _current.set(stop))
        if wakeable:
            before = signal.signal(signal.SIGURG, break_out)
            stack.callback(signal.signal, signal.SIGURG, before or signal.SIG_DFL)
        (watchdog := threading.Thread(target=watch, name="fedrl-stopping", daemon=True)).start()
        stack.callback(watchdog.join)
        stack.callback(ended.set)
        yield stop


def _env_calls(frame: FrameType | None) -> list[FrameType]:
    """The frames, from this one outwards, that are an env's methods or call on its code."""
    calls = [call for call, _ in traceback.walk_stack(frame)] if frame else []
    return [
        call for call in calls if call.f_globals.get("__name__") in _CALLERS_OF_ENVS or _is_env_method(call)
    ]


def _is_env_method(call: FrameType) -> bool:
    # Reading a frame's locals keeps them alive, and Ray's handles must not be freed here while it shuts down.
    if call.f_globals.get("__name__", "").partition(".")[0] in ("fedrl", "ray"):
        return False
    code = call.f_code
    first = type(call.f_locals.get(code.co_varnames[0])) if code.co_argcount else object
    return issubclass(first, gym.Env) and hasattr(first, code.co_name)
