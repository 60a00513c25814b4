"""rejax's side of dqn_speed.py. It runs in the peer's Python, and answers each line of JSON with one.

XLA keeps its default flags: on one core, single-threaded Eigen and wider vectors gain nothing.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest.mock import patch

import jax
import optax
from rejax import DQN
from rejax.buffers import ReplayBuffer


def with_replacement(buffer: ReplayBuffer, size: int, key: Any) -> Any:
    """As the other sides draw. rejax's own draw is without replacement, and visits every slot."""
    rows = jax.random.randint(key, (size,), 0, buffer.num_entries)
    return jax.tree.map(lambda column: column[rows], buffer.data)


@cache
def compiled(line: str) -> tuple[Callable[[Any, int], Any], Any]:
    """One compiled loop over any number of steps, with no evaluation, and a state that has begun to learn."""
    work = json.loads(line)
    algorithm = DQN.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "relu"},
        num_envs=1,
        num_epochs=1,
        ddqn=False,
        batch_size=work["batch_size"],
        buffer_size=work["buffer_size"],
        fill_buffer=work["learning_starts"],
        learning_rate=work["lr"],
        target_update_freq=work["target_every"],
        polyak=0.0,
        eps_start=work["epsilon"],
        eps_end=work["epsilon"],
    )
    # `create` takes no widths. The settings are constants of the loop, so unused branches are compiled away.
    algorithm = algorithm.replace(agent=algorithm.agent.clone(hidden_layer_sizes=tuple(work["hidden"])))

    def loop(state: Any, steps: int) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, state: algorithm.train_iteration(state), state)

    run = jax.jit(loop)
    sample = with_replacement if work.get("replacement") else ReplayBuffer.sample
    with patch.object(optax, "l2_loss", optax.huber_loss), patch.object(ReplayBuffer, "sample", sample):
        state = run(algorithm.init_state(jax.random.PRNGKey(0)), work["learning_starts"] + 1)
        return run, jax.block_until_ready(run(state, 1))


def main() -> None:
    for line in sys.stdin:
        run, state = compiled(line)
        updates = json.loads(line)["updates"]
        began = time.perf_counter()
        after = jax.block_until_ready(run(state, updates))
        seconds = time.perf_counter() - began
        print(json.dumps(int(after.q_ts.step - state.q_ts.step) / seconds), flush=True)


if __name__ == "__main__":
    main()
