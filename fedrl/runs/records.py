"""The framing of TensorBoard's event files. Its own writer is slow to import, and every run would wait."""

import struct
from functools import reduce

_CASTAGNOLI = 0x82F63B78
_MASK_OFFSET = 0xA282EAD8
_WORD = 0xFFFFFFFF
_REMAINDERS = [
    reduce(lambda crc, _: (crc >> 1) ^ (_CASTAGNOLI * (crc & 1)), range(8), byte) for byte in range(256)
]


def record(data: bytes) -> bytes:
    """The length and the data, each followed by its checksum."""
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as the TFRecord format has it."""
    crc = _WORD
    for byte in data:
        crc = _REMAINDERS[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= _WORD
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK_OFFSET) & _WORD)
