"""fedrl/RandomMDP-v0."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from fedrl_envs.arguments import checked_keywords, integer, number
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.mdp import MDP

MAX_TRANSITIONS = 10**8
_DYNAMICS, _REWARDS = range(2)


class RandomMDPEnv(FiniteEnv):
    """A family of random MDPs, fixed by `model_seed`, of which `task` (any integer from 0) picks one.

    A draw gives each of the `states` x `actions` pairs a reward, uniform in [0, 1), and `branching` distinct
    successors (default: 5, or all if there are fewer) with probabilities uniform on the simplex. The family
    has one shared draw, and each task one of its own. A task's model mixes the two, (1 - h) x shared + h x
    own, where h is `reward_heterogeneity` for rewards and `dynamics_heterogeneity` for transitions. Rewards
    are then multiplied by `reward_scale`.

    The observation is the state's index. The start is uniform, all actions are valid and nothing terminates.
    Episodes are truncated at 200 steps. `reset(seed=...)` seeds the steps, and leaves the model alone.
    """

    @checked_keywords
    def __init__(
        self,
        states: int = 10,
        actions: int = 4,
        branching: int | None = None,
        reward_heterogeneity: float = 0.5,
        dynamics_heterogeneity: float = 0.0,
        reward_scale: float = 1.0,
        model_seed: int = 0,
        task: int = 0,
        render_mode: str | None = None,
    ) -> None:
        states, actions = integer("states", states, 1), integer("actions", actions, 1)
        branching = min(5, states) if branching is None else integer("branching", branching, 1, states)
        own_rewards = number("reward_heterogeneity", reward_heterogeneity, 0, 1)
        own_dynamics = number("dynamics_heterogeneity", dynamics_heterogeneity, 0, 1)
        scale = number("reward_scale", reward_scale)
        seed, task = integer("model_seed", model_seed), integer("task", task)
        if (size := states * actions * branching) > MAX_TRANSITIONS:
            raise ValueError(f"states x actions x branching is {size:,}; the limit is {MAX_TRANSITIONS:,}")

        shared = _shared_model(seed, states, actions, branching)
        own = _stream(seed, _REWARDS, task).random((states, actions))
        model = replace(shared, rewards=scale * ((1 - own_rewards) * shared.rewards + own_rewards * own))
        if own_dynamics > 0:
            rows = _random_rows(_stream(seed, _DYNAMICS, task), states, actions, branching)
            model = replace(model, rows=(1 - own_dynamics) * shared.rows + own_dynamics * rows)
        super().__init__(model, render_mode)


@lru_cache(maxsize=2)
def _shared_model(seed: int, states: int, actions: int, branching: int) -> MDP:
    """Cached, so that the tasks of a family hold the same arrays."""
    return MDP(
        rows=_random_rows(_stream(seed, _DYNAMICS), states, actions, branching),
        row_of=np.arange(states * actions, dtype=np.int32).reshape(states, actions),
        rewards=_stream(seed, _REWARDS).random((states, actions)),
        mask=np.ones((states, actions), dtype=np.bool_),
        initial=np.full(states, 1 / states),
    )


def _stream(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def _random_rows(rng: np.random.Generator, states: int, actions: int, branching: int) -> csr_array:
    pairs = states * actions
    # Sorted draws plus 0, 1, 2, ... are distinct with no rejection step.
    # Rotating them by a uniform offset then makes every state an equally likely successor.
    successors = np.sort(rng.integers(states - branching + 1, size=(pairs, branching), dtype=np.int32))
    successors += np.arange(branching, dtype=np.int32)
    successors += rng.integers(states, size=(pairs, 1), dtype=np.int32)
    successors %= states
    successors.sort()
    probabilities = rng.dirichlet(np.ones(branching), size=pairs)
    starts = np.arange(pairs + 1, dtype=np.int32) * branching
    return csr_array((probabilities.ravel(), successors.ravel(), starts), shape=(pairs, states))
