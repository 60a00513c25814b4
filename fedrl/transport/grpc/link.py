"""A site's line to the server: calls that wait out its absence, and refusals as errors."""

import logging
import time
from typing import Any

import grpc

from fedrl.errors import InputError, RunError
from fedrl.transport.grpc.codec import LIMITS, SERVICE, host_of
from fedrl.transport.grpc.wire_pb2 import Invitation, Session, Task

log = logging.getLogger("fedrl")

_CALL_SECONDS = 300.0
_RETRY_SECONDS = 0.2
_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
]
_REPLIES: dict[str, Any] = {"Greet": Invitation, "Join": Session, "Poll": Task}


class RejoinError(Exception):
    """The server was away, or has restarted."""


class Link:
    def __init__(self, address: str, credentials: dict[str, Any], patience: float) -> None:
        host = host_of(address)
        options = [
            *LIMITS,
            *_OPTIONS,
            ("grpc.enable_http_proxy", int(host not in ("localhost", "127.0.0.1", "::1"))),
        ]
        self._channel = grpc.secure_channel(
            address, grpc.ssl_channel_credentials(credentials["certificate"].encode()), options
        )
        self._calls = {
            name: self._channel.unary_unary(
                f"/{SERVICE}/{name}", lambda message: message.SerializeToString(), reply.FromString
            )
            for name, reply in _REPLIES.items()
        }
        self._token = (("authorization", f"Bearer {credentials['token']}"),)
        self._address, self.patience = address, patience
        self._away_since: float | None = None

    def call(self, name: str, message: Any) -> Any:
        try:
            reply = self._calls[name](message, timeout=_CALL_SECONDS, metadata=self._token)
        except grpc.RpcError as error:
            raise self._explained(error.code().name, error.details() or "") from None
        if name == "Poll":
            self._away_since = None
        return reply

    def close(self) -> None:
        self._channel.close()

    def _explained(self, code: str, details: str) -> Exception:
        if code == "FAILED_PRECONDITION":
            return RejoinError()
        if code in ("UNAUTHENTICATED", "INVALID_ARGUMENT", "ALREADY_EXISTS", "RESOURCE_EXHAUSTED"):
            return InputError(f"The server refused this site. {details}")
        if code == "ABORTED":
            return RunError(
                f"The run on the server at {self._address} has failed, and its operator has the cause. "
                "If it is started again, the same command rejoins."
            )
        if code == "UNIMPLEMENTED":
            return InputError(f"{self._address} is no fedrl server of this protocol version.")
        if any(sign in details.lower() for sign in ("verify", "verification", "peer name", "wrong_version")):
            return InputError(
                f"{self._address} did not show this federation's certificate for its address. "
                "Check the address, and that `fedrl credentials` was given it as --host."
            )
        if self._away_since is None:
            self._away_since = time.monotonic()
            log.warning("The server at %s does not answer. Waiting for it.", self._address)
        if time.monotonic() - self._away_since > self.patience:
            return RunError(
                f"The server at {self._address} has not answered for {self.patience:g} s: {details}"
            )
        time.sleep(_RETRY_SECONDS)
        return RejoinError()
