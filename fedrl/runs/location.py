"""For programs that read or add to runs, wherever those are stored."""

from fedrl.storage.location import put_file, readable

__all__ = ["put_file", "readable"]
