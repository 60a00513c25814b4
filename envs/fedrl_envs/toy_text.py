"""The model of an env that lists its outcomes in `P`, as Gymnasium's toy-text envs do."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.spaces import Discrete

from fedrl_envs.build import Outcome, from_outcomes
from fedrl_envs.mdp import MDP


def toy_text_model(env: gym.Env[Any, Any]) -> MDP | None:
    """The model in `P` and `initial_state_distrib`, or None if `env` has no such two.

    `P[observation][action]` lists (probability, next observation, reward, terminated).
    """
    table, initial = getattr(env, "P", None), getattr(env, "initial_state_distrib", None)
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, Discrete) and isinstance(actions, Discrete)):
        return None
    if not isinstance(table, Mapping | list | tuple) or initial is None:
        return None
    try:
        outcomes = list(_outcomes(table, int(states.start), int(actions.start)))
    except (TypeError, ValueError):
        return None  # `P` has another form, so it means something else.
    # Taxi's steps report this mask, so learners never try the rest.
    if any(cls.__name__ == "TaxiEnv" for cls in type(env).__mro__):
        masks = [env.action_mask(state) for state in range(int(states.n))]  # type: ignore[attr-defined]
        outcomes = [outcome for outcome in outcomes if masks[outcome[0]][outcome[1]]]
    return from_outcomes(int(states.n), int(actions.n), outcomes, initial)


def _outcomes(table: Any, first_state: int, first_action: int) -> Iterator[Outcome]:
    for state, by_action in _indexed(table, first_state):
        for action, listed in _indexed(by_action, first_action):
            for probability, successor, reward, terminated in listed:
                yield state, action, probability, successor - first_state, reward, terminated


def _indexed(entries: Any, first: int) -> Iterator[tuple[int, Any]]:
    """Entries by 0-based index. A mapping is keyed by the space's own values, which begin at `first`."""
    if isinstance(entries, Mapping):
        return ((key - first, entry) for key, entry in entries.items())
    return enumerate(entries)
