"""The protocol's constants, and named arrays as bytes."""

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedrl.errors import InputError
from fedrl.transport.messages import Arrays

PROTOCOL = 2
SERVICE = "fedrl.v1.Federation"
MAX_MESSAGE = 256 * 2**20
LIMITS = [("grpc.max_receive_message_length", MAX_MESSAGE), ("grpc.max_send_message_length", MAX_MESSAGE)]


def host_of(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16 and "/" not in host):
        raise InputError(f"{address!r} is not an address. Write HOST:PORT, such as 127.0.0.1:7600.")
    return host.strip("[]")


def pack(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(value, order="C") for name, value in arrays.items()})


def unpack(data: bytes) -> Arrays:
    """An array with no axes becomes a number."""
    try:
        arrays = safetensors.numpy.load(data)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"A message's arrays are malformed: {error}") from None
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}
