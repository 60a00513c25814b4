"""Reading a server's state from a checkpoint of any format."""

import numpy as np

from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.algorithms.federated.strategy import frozen
from fedrl.core.trainer import State


def server_state(stored: State, server: Server) -> ServerState:
    """Format 1 knew only the built-in strategies, and scaled inputs by their declared bounds."""
    if "strategy" in stored:
        return ServerState(**stored)
    policy = {"parameters": stored["parameters"]}
    if server.network:
        layout, plain = server.network.problem.spaces.layout, server.network.features({})
        bounded = (layout.high / 2 - layout.low / 2 < 5e4) & ~layout.categorical
        low, high = np.where(bounded, layout.low, -1), np.where(bounded, layout.high, 1)
        shift = np.where(layout.categorical, plain.shift, (low + high) / 2).astype(np.float32).astype(float)
        policy |= {
            "@shift": shift,
            "@limit": np.full(len(shift), np.inf, np.float32),
            "@scale": (2 / np.where(high > low, high - low, 2)).astype(np.float32),
            "@refits": 0,
        }
    state = server.start(policy)
    steps = {"scale": stored["scale"], "moments": stored["moments"], "server_steps": stored["round"]}
    if "moving" in state.strategy:
        steps["moving"] = stored["scale"].any()
    return state._replace(
        round=stored["round"], strategy=frozen(state.strategy | steps), totals=stored["totals"]
    )
