"""Where the replacement of a lost actor goes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedrl.runtime.cluster import listens
from fedrl.runtime.private import supported_ray

_CONNECT_SECONDS = 1
# Ray puts an actor that reserves nothing at all on a random node, whatever its strategy prefers.
_NEXT_TO_NOTHING = {"num_cpus": 0, "memory": 1}


def places() -> Iterator[dict[str, Any]]:
    """Actor options for one replacement after another, each on the node with the fewest actors a CPU.

    A replacement reserves no CPU: the lost one may never come back, and Ray would wait for it. Nodes are
    tried first, since Ray counts a lost one as alive until several health checks have failed.
    """
    nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")}
    with supported_ray():
        from ray._private.state import actors  # the public list needs the dashboard

        crowds = Counter(actor["Address"]["NodeID"] for actor in actors(actor_state_name="ALIVE").values())
    while nodes:
        best = min(nodes, key=lambda name: (crowds[name] + 1) / nodes[name]["Resources"]["CPU"])
        if listens(nodes[best]["NodeManagerAddress"], nodes[best]["NodeManagerPort"], _CONNECT_SECONDS):
            crowds[best] += 1
            with supported_ray():
                strategy = NodeAffinitySchedulingStrategy(best, soft=True, _spill_on_unavailable=True)
            yield {**_NEXT_TO_NOTHING, "scheduling_strategy": strategy}
        else:
            del nodes[best]
    while True:
        yield {**_NEXT_TO_NOTHING, "scheduling_strategy": "SPREAD"}
