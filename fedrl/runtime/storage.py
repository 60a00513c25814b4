"""Storage that every node of a cluster can reach."""

import secrets
from dataclasses import dataclass
from typing import Any

import ray
from pyarrow import fs
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedrl.errors import InputError


@dataclass(frozen=True)
class Shared:
    filesystem: Any
    path: str

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(f"{self.path}/{name}") as file:
            return bytes(file.read())

    def clear(self) -> None:
        if self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound:
            self.filesystem.delete_dir(self.path)

    def require_on_all_nodes(self) -> None:
        """Tune would find out only at a trial's first checkpoint."""
        here = ray.get_runtime_context().get_node_id()
        others = [
            node
            for node in ray.nodes()
            if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
        ]
        if not others:
            return
        marker = f"marker-{secrets.token_hex(8)}"
        self.filesystem.create_dir(self.path)
        self.filesystem.open_output_stream(f"{self.path}/{marker}").close()
        look = ray.remote(Shared.exists)
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in others)
        seen = ray.get(
            [look.options(num_cpus=0, scheduling_strategy=place).remote(self, marker) for place in places]
        )
        self.filesystem.delete_file(f"{self.path}/{marker}")
        if blind := [node["NodeManagerAddress"] for node, sees in zip(others, seen, strict=True) if not sees]:
            self.clear()
            raise InputError(
                f"A search on several nodes needs storage that all can reach, and the node at {blind[0]} "
                f"cannot see {self.path}. Give --out a directory on a shared volume, or an s3:// address."
            )
