"""rejax's DQN, on gymnax's CartPole.

XLA keeps its default flags: on one core, single-threaded Eigen and wider vectors gain nothing.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import jax
import optax
from answering import serve
from rejax import DQN
from rejax.buffers import ReplayBuffer
from rejax.evaluate import evaluate


def dqn(hidden: list[int], **settings: Any) -> Any:
    algorithm = DQN.create(env="CartPole-v1", agent_kwargs={"activation": "relu"}, **settings)
    return algorithm.replace(
        agent=algorithm.agent.clone(hidden_layer_sizes=tuple(hidden))
    )  # `create` takes none


def train(algorithm: Any, state: Any, iterations: int) -> Any:
    """Compiled with the settings as constants, this drops the branches that they leave unused."""
    return jax.lax.fori_loop(0, iterations, lambda _, state: algorithm.train_iteration(state), state)


def with_replacement(buffer: ReplayBuffer, size: int, key: Any) -> Any:
    """As the other sides draw. rejax's own draw is without replacement, and visits every slot."""
    rows = jax.random.randint(key, (size,), 0, buffer.num_entries)
    return jax.tree.map(lambda column: column[rows], buffer.data)


@cache
def compiled(text: str) -> tuple[Callable[[Any, int], Any], Any]:
    """One compiled loop over any number of steps, with no evaluation, and a state that has begun to learn."""
    work = json.loads(text)
    algorithm = dqn(
        work["hidden"],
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
    run = jax.jit(partial(train, algorithm))
    sample = with_replacement if work.get("replacement") else ReplayBuffer.sample
    with patch.object(optax, "l2_loss", optax.huber_loss), patch.object(ReplayBuffer, "sample", sample):
        state = run(algorithm.init_state(jax.random.PRNGKey(0)), work["learning_starts"] + 1)
        return run, jax.block_until_ready(run(state, 1))


def speed(updates: int, **work: Any) -> float:
    run, state = compiled(json.dumps(work))
    began = time.perf_counter()
    after = jax.block_until_ready(run(state, updates))
    return int(after.q_ts.step - state.q_ts.step) / (time.perf_counter() - began)


def solve(seed: int, goal: dict[str, Any], steps: int, **settings: Any) -> dict[str, Any]:
    """Until an evaluation reaches the goal, or the budget ends. The best policy plays fresh episodes."""
    algorithm = dqn(total_timesteps=steps, **settings)

    @partial(jax.jit, static_argnames="episodes")
    def greedy_return(parameters: Any, key: Any, episodes: int) -> Any:
        def act(observation: Any, _: Any) -> Any:
            return algorithm.agent.apply(parameters, observation[None])[0].argmax()

        return evaluate(act, key, algorithm.env, algorithm.env_params, episodes)[1].mean()

    first, choosing, fresh = jax.random.split(jax.random.PRNGKey(seed), 3)
    run, state = jax.jit(partial(train, algorithm)), jax.jit(algorithm.init_state)(first)
    best, kept = -1.0, None
    while best < goal["target"] and state.global_step < steps:
        state = run(state, goal["every"] // algorithm.num_envs)
        if (score := float(greedy_return(state.q_ts.params, choosing, goal["episodes"]))) >= best:
            best, kept = score, state.q_ts.params
    final = float(greedy_return(kept, fresh, goal["final_episodes"]))
    return {"env_steps": int(state.global_step), "eval_return": final}


if __name__ == "__main__":
    serve({"speed": speed, "solve": solve}[sys.argv[1]])
