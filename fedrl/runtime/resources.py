"""What the connected Ray can hold. Call these inside a session."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import ray

from fedrl.errors import InputError

Amounts = Mapping[str, float]

_UNITS = 10_000  # Ray counts each resource in whole ten-thousandths
_INFEASIBLE = 2  # scipy.optimize.milp's status
_PACKING_SECONDS = 2


def total_cpus() -> float:
    """The CPUs of all living nodes."""
    return float(ray.cluster_resources().get("CPU", 0))


def free_cpus() -> float:
    """The CPUs that no actor or task holds. Ray reports a change after about 0.1 s."""
    return float(ray.available_resources().get("CPU", 0))


def require(bundles: list[dict[str, float]]) -> None:
    """Refuse bundles that the cluster could not hold together even when idle: Ray would wait for ever.

    A bundle, such as {"CPU": 1, "GPU": 0.5}, must fit on one node. An autoscaling cluster may still
    grow, so there a message is logged instead of the InputError.
    """
    nodes = [node for node in ray.nodes() if node["Alive"]]
    capacities = [node["Resources"] for node in nodes]
    if fits(bundles, capacities):
        return
    names = _names(bundles)
    shortage = (
        f"The job needs {_describe(bundles, names)} at once, "
        f"and the cluster's nodes have {_describe(capacities, names)}."
    )
    if not any(node["Labels"].get("ray.io/node-group") for node in nodes):  # an autoscaler names them
        raise InputError(f"{shortage} Ask for less under `resources`, or use a larger cluster.")
    logging.getLogger("fedrl").warning("%s Waiting for the autoscaler to add nodes.", shortage)


def fits(bundles: Sequence[Amounts], nodes: Sequence[Amounts]) -> bool:
    """Whether each bundle can be given a node, with no node over its capacity."""
    names = _names(bundles)
    if not names:
        return True
    kinds = Counter(_units(bundle, names) for bundle in bundles)
    sizes, counts = np.array(list(kinds)).T, np.array(list(kinds.values()))
    room = np.array([_units(node, names) for node in nodes])
    if (sizes @ counts > room.sum(axis=0)).any():
        return False
    if len(nodes) == 1:
        return True

    from scipy import optimize, sparse  # slow to import, and one node does without

    # The unknowns count the bundles of each kind on each node.
    within_capacity = optimize.LinearConstraint(sparse.kron(sparse.eye(len(nodes)), sizes), ub=room.ravel())
    all_placed = optimize.LinearConstraint(np.tile(np.eye(len(kinds)), len(nodes)), counts, counts)
    packing = optimize.milp(
        np.zeros(len(nodes) * len(kinds)),
        integrality=1,
        constraints=[within_capacity, all_placed],
        options={"time_limit": _PACKING_SECONDS},
    )
    return bool(packing.status != _INFEASIBLE)


def _names(bundles: Sequence[Amounts]) -> list[str]:
    return sorted({name for bundle in bundles for name, amount in bundle.items() if amount})


def _units(resources: Amounts, names: Sequence[str]) -> tuple[float, ...]:
    return tuple(float(int(resources.get(name, 0) * _UNITS)) for name in names)


def _describe(groups: Sequence[Amounts], names: Sequence[str]) -> str:
    """Such as "3 x (1 CPU, 0 GPU) + 1 x (4 CPU, 1 GPU)"."""
    kinds = Counter(", ".join(f"{group.get(name, 0):g} {name}" for name in names) for group in groups)
    return " + ".join(f"{count} x ({kind})" for kind, count in kinds.items())
