"""The gRPC endpoint in front of the sites' connections: TLS, tokens, and refusals as status codes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from fedrl.errors import InputError
from fedrl.transport.grpc.codec import LIMITS, PROTOCOL, SERVICE
from fedrl.transport.grpc.connections import Connections, FailedError, SessionError
from fedrl.transport.grpc.credentials import digest
from fedrl.transport.grpc.wire_pb2 import Answer, Hello, Introduction, Invitation, Session

log = logging.getLogger("fedrl")


@contextmanager
def gateway(
    sites: Connections, invitations: Sequence[Invitation], credentials: dict[str, Any], listen: str
) -> Iterator[int]:
    """Serve until the block ends. Yields the port."""
    if missing := [invited.name for invited in invitations if invited.name not in credentials["sites"]]:
        raise InputError(f"The credentials have no token for {missing[0]}. Make them from this job.")
    by_token = {credentials["sites"][invited.name]: invited for invited in invitations}

    def greet(invited: Invitation, hello: Hello) -> Invitation:
        if hello.protocol != PROTOCOL:
            raise InputError(f"{invited.name} speaks protocol {hello.protocol}, and the server {PROTOCOL}.")
        return invited

    def handler(method: Callable[[Invitation, Any], Any], request_type: Any) -> Any:
        def handle(data: bytes, context: Any) -> Any:
            invited = by_token[_token_digest(context.invocation_metadata())]
            try:
                return method(invited, request_type.FromString(data)).SerializeToString()
            except (InputError, DecodeError) as error:
                log.warning("Refused %s: %s", invited.name, error)
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            except FailedError:  # the cause is not passed on, since it may be about another site
                context.abort(grpc.StatusCode.ABORTED, "The run has failed.")
            except SessionError as error:
                if error.superseded:
                    context.abort(
                        grpc.StatusCode.ALREADY_EXISTS, f"Another process has joined as {invited.name}."
                    )
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, "Join first.")

        return grpc.unary_unary_rpc_method_handler(handle)

    methods = {
        "Greet": handler(greet, Hello),
        "Join": handler(
            lambda invited, introduction: Session(id=sites.join(invited.number, introduction)), Introduction
        ),
        "Poll": handler(lambda invited, answer: sites.poll(invited.number, answer), Answer),
    }

    def refuse(requests: Any, context: Any) -> None:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token is not one of this federation's.")

    def route(call: Any) -> Any:
        """A stranger is refused on its headers, so that it can neither hold a thread nor fill memory."""
        if _token_digest(call.invocation_metadata) not in by_token:
            return grpc.stream_unary_rpc_method_handler(refuse)
        return methods.get(call.method.removeprefix(f"/{SERVICE}/"))

    # Without so_reuseport=0, a second server on the same port would silently take half of the calls.
    server = grpc.server(
        ThreadPoolExecutor(2 * len(invitations) + 4), options=[*LIMITS, ("grpc.so_reuseport", 0)]
    )
    server.add_generic_rpc_handlers([SimpleNamespace(service=route)])
    tls = grpc.ssl_server_credentials([(credentials["key"].encode(), credentials["certificate"].encode())])
    try:
        port = server.add_secure_port(listen, tls)
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {listen}. Is it an address of this machine, and is the port free?"
        ) from None
    server.start()
    try:
        yield port
    finally:
        stopped = server.stop(grace=1.0)
        sites.close()
        stopped.wait()


def _token_digest(metadata: Any) -> str:
    return digest(str(dict(metadata).get("authorization", "")).removeprefix("Bearer "))
