"""The one scaling of a network's inputs that all agents share. The server fits it to their pooled sums."""

from fedrl.algorithms.federated.agents import Exchanges
from fedrl.algorithms.federated.aggregation import Array, mean
from fedrl.algorithms.federated.policies import NetworkClass
from fedrl.core.features import Features
from fedrl.core.scaling import MAX_PASSES, only_woken, refitted, without_clocks
from fedrl.transport.messages import Arrays


def first_scaling(network: NetworkClass, exchanges: Exchanges) -> Arrays:
    """From one batch of random actions at each agent, over which it makes a few passes."""
    features, everyone = network.features({}), list(range(len(exchanges.names)))
    for passes in range(MAX_PASSES):
        agents, replies = exchanges.ask("@survey", {**_arrays(features, 0), "again": passes > 0}, everyone)
        better = refitted(
            network.problem.spaces.layout, features, mean(replies["sums"], exchanges.weights[agents])
        )
        if better is None:
            break
        features = better
    return _arrays(features, 0)


def next_scaling(network: NetworkClass, scaling: Arrays, sums: Array) -> Arrays | None:
    """A better scaling, or None while this one is good enough. `@refits` counts changes of the inputs."""
    old, kept = network.features(scaling), {}
    new = refitted(network.problem.spaces.layout, old, sums)
    if new and network.settings.module:
        new = only_woken(old, new)
    elif new:
        new, kept["@drifts"] = without_clocks(old, new, scaling.get("@drifts"))
    if new is None:
        return None
    changed = ((new.scale != old.scale) | ((new.shift != old.shift) & (new.scale != 0))).any()
    return _arrays(new, scaling["@refits"] + int(changed)) | kept


def converted(network: NetworkClass, old: Arrays, new: Arrays, parameters: Array) -> Array:
    """Parameters that give the same outputs under the new scaling, unless a range has grown wildly."""
    if network.settings.module:
        return parameters.copy()
    on_cpu = NetworkClass(
        network.settings.model_copy(update={"device": "cpu"}), network.setup, network.problem, False
    )
    change = network.features(old), network.features(new)
    return on_cpu.model.rescaled(on_cpu.model.clipped(parameters, *change), *change)


def _arrays(features: Features, refits: int) -> Arrays:
    return {"@shift": features.shift, "@scale": features.scale, "@limit": features.limits, "@refits": refits}
