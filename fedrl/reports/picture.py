"""A policy drawn on its env's map. Only an env of fedrl's or Gymnasium's own is ever built for that."""

from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from fedrl.core.policy import Policy, load_policy
from fedrl.errors import InputError
from fedrl.job.load import load_job
from fedrl.job.schema import Job
from fedrl_envs.policy_map import Board, Move, PolicyMap, Square, map_maker

_TRUSTED = ("fedrl_envs.", "gymnasium.envs.toy_text.")
_MOST_SQUARES = 1600
_MOST_AGENTS = 10  # whose goals and hazards are marked
_MOST_POLICIES = 6


class Glyph(NamedTuple):
    style: str
    move: Move | None = None
    chance: float = 1.0


class Picture(NamedTuple):
    caption: str
    boards: list[tuple[Board, list[list[Glyph]]]]
    legend: list[tuple[str, str]]
    """Styles, and what they mean."""


def picture_of(directory: Path, result: dict[str, Any]) -> Picture | None:
    """None if the env offers no policy map, or if there is no policy that loads without trust."""
    spec = gym.registry.get(result["env"])
    if spec is None or not (isinstance(spec.entry_point, str) and spec.entry_point.startswith(_TRUSTED)):
        return None
    env_class = load_env_creator(spec.entry_point)
    if (map_of := map_maker(env_class)) is None:
        return None
    try:
        job = load_job(directory / "job.yaml")
        if job.env.id != spec.id:
            return None
        maps = [map_of(env_class(**spec.kwargs | args)) for args in _arguments(job)]
        if sum(len(row) for board in maps[0].boards for row in board.squares) > _MOST_SQUARES:
            return None
        return _picture(maps, _policies(directory, result))
    except (InputError, TypeError, ValueError):
        return None


def _arguments(job: Job) -> list[dict[str, Any]]:
    own: list[dict[str, Any]] = [{}]
    if job.agents:
        from fedrl.algorithms.federated.specs import agent_specs

        own = [entry.args for entry in agent_specs(job)[:_MOST_AGENTS]]
    of_make = ("render_mode", "max_episode_steps", "disable_env_checker")
    return [
        {key: value for key, value in (job.env.args | args).items() if key not in of_make} for args in own
    ]


def _policies(directory: Path, result: dict[str, Any]) -> dict[str, Policy]:
    """The shared policy, or else the first agents' own."""
    try:
        return {"": load_policy(directory)}
    except InputError:
        if not (agents := result.get("agents", [])[:_MOST_POLICIES]):
            raise
        return {row["name"]: load_policy(directory, index) for index, row in enumerate(agents)}


def _picture(maps: list[PolicyMap], policies: dict[str, Policy]) -> Picture:
    policy_map, boards, legend = maps[0], [], dict[str, str]()
    for agent, (name, policy) in enumerate(policies.items()):
        marked = maps[agent : agent + 1] if name else maps
        for views in zip(*(one.boards for one in marked), strict=False):
            glyphs = [
                [_glyph(squares, policy, policy_map, legend) for squares in zip(*rows, strict=False)]
                for rows in zip(*(view.squares for view in views), strict=False)
            ]
            boards.append((views[0]._replace(title=" ".join(filter(None, [name, views[0].title]))), glyphs))
    caption = policy_map.caption
    if any(policy.stochastic for policy in policies.values()):
        caption += " The fainter the mark, the less sure the policy."
    return Picture(caption, boards, sorted(legend.items()))


def _glyph(
    squares: tuple[Square, ...], policy: Policy, policy_map: PolicyMap, legend: dict[str, str]
) -> Glyph:
    """`squares` is one square as each agent sees it. It is marked as the first who finds it special does.

    Its style is added to `legend`.
    """
    square, kind = squares[0], next((one.kind for one in squares if one.kind != "floor"), "floor")
    glyph = Glyph(kind.replace(" ", "-"))
    if kind != "floor":
        legend[glyph.style] = kind
    if square.observation is None:
        return glyph
    chances = policy.probabilities(square.observation, square.mask)
    action = int(chances.argmax())
    move = policy_map.moves[action]
    if move.heading is None:
        glyph = Glyph(f"move-{action}")
        legend[glyph.style] = move.name
    return glyph._replace(move=move, chance=float(chances[action]))
