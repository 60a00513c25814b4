"""Random streams, each named by a tuple of plain values."""

from hashlib import blake2b


def seed_of(*parts: object, bits: int = 31) -> int:
    """By default it fits the seeds of every library."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> (64 - bits)
