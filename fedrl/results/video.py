"""An agent's first episode as a GIF."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.environments import Env, agent_env
from fedrl.core.episodes import run_episodes
from fedrl.core.sections import AgentSpec
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl.results.player import Player
from fedrl.storage.atomic import replacing

_MOST_FRAMES = 500


def record_video(job: Job, entry: AgentSpec, player_in: Callable[[Env], Player], file: Path) -> None:
    from PIL import Image

    with agent_env(job, entry) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{job.env.id} cannot draw itself: its metadata lists no render mode rgb_array.")
    frames = []

    def shoot() -> None:
        try:
            frames.append(Image.fromarray(np.asarray(env.render())).quantize())
        except Exception as error:
            raise InputError(f"{job.env.id} cannot draw itself for a video: {error}") from error

    def full(*_: object) -> bool:
        return len(frames) + 1 >= _MOST_FRAMES

    def shoot_and_choose(observation: NDArray[Any], mask: NDArray[np.bool_]) -> int:
        shoot()
        return player.choose(observation, mask)

    with agent_env(job, entry.model_copy(update={"args": {**entry.args, "render_mode": "rgb_array"}})) as env:
        player = player_in(env)
        list(run_episodes(player.runner, shoot_and_choose, range(1), full))
        shoot()
        milliseconds = max(1000 / env.metadata.get("render_fps", 30), 20)
    with replacing(file) as draft:
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
