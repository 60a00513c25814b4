"""Storage that every node of a cluster can reach."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
from pyarrow import fs
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedrl.errors import InputError
from fedrl.storage.location import TUNE_FOLDER, Location, locate


@dataclass(frozen=True)
class Shared:
    filesystem: Any
    path: str

    @classmethod
    def of_run(cls, location: Location) -> Self:
        """Where the trials of a search keep their checkpoints."""
        place = locate(location)
        if isinstance(place, Path):
            return cls(fs.LocalFileSystem(), str(place / TUNE_FOLDER))
        return cls(place.filesystem, f"{place.path}/{TUNE_FOLDER}")

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(f"{self.path}/{name}") as file:
            return bytes(file.read())

    def touch(self, name: str) -> None:
        self.filesystem.create_dir(self.path)
        self.filesystem.open_output_stream(f"{self.path}/{name}").close()

    def clear(self) -> None:
        if self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound:
            self.filesystem.delete_dir(self.path)

    def require_on_all_nodes(self) -> None:
        """Tune would find out only at a trial's first checkpoint."""
        on_disk = isinstance(self.filesystem, fs.LocalFileSystem)
        # On S3 this node is asked too: its workers have its credentials, which need not be this process's.
        here = ray.get_runtime_context().get_node_id() if on_disk else None
        others = [
            node
            for node in ray.nodes()
            if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
        ]
        if not others:
            return
        marker = f"marker-{secrets.token_hex(8)}"
        self.touch(marker)
        look = ray.remote(_sees)
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in others)
        seen = ray.get(
            [look.options(num_cpus=0, scheduling_strategy=place).remote(self, marker) for place in places]
        )
        self.filesystem.delete_file(f"{self.path}/{marker}")
        if blind := [node["NodeManagerAddress"] for node, sees in zip(others, seen, strict=True) if not sees]:
            if not on_disk:
                raise InputError(
                    f"The node at {blind[0]} cannot read s3://{self.path}. "
                    "Start each node with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                    "and give an AWS_ENDPOINT_URL that all can reach."
                )
            with suppress(OSError):
                Path(self.path).rmdir()  # unless it holds the checkpoints of an earlier attempt
            raise InputError(
                f"A search on several nodes needs storage that all can reach, and the node at {blind[0]} "
                f"cannot see {self.path}. Give --out a directory on a shared volume, or an s3:// address."
            )


def _sees(storage: Shared, name: str) -> bool:
    try:
        return storage.exists(name)
    except OSError:
        return False
