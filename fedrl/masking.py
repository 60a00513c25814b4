"""A job's secrets: reading them from environment variables, and keeping them out of all that is shown."""

import json
import logging
import os
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from fedrl.errors import InputError, RunError

MASK = "***"
VARIABLE = re.compile(r"\$\{env:(\w+)\}")

_WORDS = (
    r"(pass(word|wd|phrase|code)|secret|credential|(api|access|auth|private|licen[cs]e|secret)_?(key|token))"
)
_TEXT_WORDS = r"(?<![a-z])(token|auth|authorization|cookie|pass|pwd?)"
_ALWAYS = re.compile(rf"{_WORDS}s?[_\d]*$")
_IF_TEXT = re.compile(rf"{_TEXT_WORDS}s?[_\d]*$")
_IF_RANDOM = re.compile(rf"({_WORDS}|{_TEXT_WORDS}|(?<![a-z])(key|sig|signature))s?(?![a-z])")
_RANDOM = re.compile(r"(?=.*\d\d|.*\d.+\d|.{20})[^\s/~]\S{5,}")
_PREFIXED = re.compile(r"\b(?:Bearer |sk-|ghp_|hf_|xox[bp]-|AKIA)(?=[\w.=/+-]*\d)[\w.=/+-]{8,}")
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*:(?!\d+[/?]))([^\s/]+|[^\s@]+)(?=@)")
_ASSIGNMENT = re.compile(
    r"(?i)(?<![\w-])([\w-]*(?:pass|pw|secret|cred|key|token|auth|sig)[\w-]*=)([^\s&;,'\"]+)"
)

_seen: set[str] = set()
"""The secrets of the jobs that this process has met. An env may echo one in any message."""


def resolved(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for a user's code, with the value of the variable in place of each `${env:NAME}`."""

    def value_of(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise InputError(
                f"The job names the environment variable {found[1]}, which is empty or not set on "
                f"{os.uname().nodename}. Set it there before fedrl starts, or on a cluster before Ray does."
            )
        return os.environ[found[1]]

    def resolve(name: str, value: Any) -> Any:
        return VARIABLE.sub(value_of, value) if isinstance(value, str) else value

    remember(args)
    return dict(_mapped(args, resolve))


def remember(data: Any) -> None:
    """From now on, `masked_text` hides the secrets in this part of a job, and its variables' values."""

    def keep(secret: str) -> str:
        forms = [repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret), quote_plus(secret)]
        forms += [unquote(secret), secret.removeprefix("Bearer "), *secret.splitlines()]
        _seen.update(form for form in forms if len(form.strip()) > 2 + form.isdigit())
        return MASK

    masked(data, keep)
    for name in VARIABLE.findall(str(data)):
        keep(value := os.environ.get(name, ""))
        _masked_inside(value, keep)


def masked(data: Any, mask: Callable[[str], str] = lambda secret: MASK) -> Any:
    """A copy of a part of a job, with `mask(secret)` for each secret. A variable's name is none."""

    def hide(name: str, value: Any) -> Any:
        if _is_secret(name, value):
            return mask(str(value))
        return _masked_inside(value, mask) if isinstance(value, str) else value

    return _mapped(data, hide)


def masked_text(text: str) -> str:
    for secret in sorted(_seen, key=len, reverse=True):
        if secret in text:  # a short one may also be a part of an innocent word
            pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, MASK, text)
    return _masked_inside(text, lambda secret: MASK)


def masked_messages(result: Any) -> Any:
    """A copy of a result with no secret in any `error`."""
    return _mapped(
        result, lambda name, text: masked_text(text) if name == "error" and isinstance(text, str) else text
    )


@contextmanager
def masked_errors() -> Iterator[None]:
    """An error that shows a secret, or whose causes do, gives way to one that does not."""
    try:
        yield
    except Exception as error:
        causes: list[str] = []
        cause: traceback.TracebackException | None = traceback.TracebackException.from_exception(error)
        while cause:
            causes += cause.format_exception_only()
            cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
        if all(masked_text(line) == line for line in causes):
            raise
        ours = isinstance(error, InputError | RunError)
        message = masked_text(str(error) if ours else f"{type(error).__name__}: {error}")
        kind = InputError if isinstance(error, InputError) else RunError
        raise kind(message).with_traceback(error.__traceback__) from None


def _mapped(data: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """Each value is changed under the name of its key, or of a secret's section that it lies in."""
    if isinstance(data, Mapping):
        inherits = _is_secret(name, "text")
        return {key: _mapped(item, change, name if inherits else str(key)) for key, item in data.items()}
    if isinstance(data, list):
        return [_mapped(item, change, name) for item in data]
    return change(name, data)


def _is_secret(name: str, value: Any) -> bool:
    """By its name, and where that is ambiguous, as `obs_key` and `start_token` are, by its look too."""
    if isinstance(value, bool) or value is None or _is_public(str(value)):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.rpartition(".")[2]).lower()
    if _ALWAYS.search(name):
        return True
    return isinstance(value, str) and bool(
        _IF_TEXT.search(name) or (_IF_RANDOM.search(name) and _RANDOM.fullmatch(value))
    )


def _is_public(text: str) -> bool:
    return not text or text.startswith(MASK) or bool(VARIABLE.fullmatch(text))


def _masked_inside(text: str, mask: Callable[[str], str]) -> str:
    """Passwords in URLs, `name=secret` in queries and connection strings, and well-known kinds of token."""
    text = _URL_PASSWORD.sub(lambda at: at[0] if _is_public(at[2]) else at[1] + mask(at[2]), text)
    text = _ASSIGNMENT.sub(lambda at: at[1] + (mask(at[2]) if _is_secret(at[1][:-1], at[2]) else at[2]), text)
    return _PREFIXED.sub(lambda at: mask(at[0]), text)


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = masked_text(record.getMessage()), None
    return True


logging.getLogger("fedrl").addFilter(_mask_record)
