"""A DQN run's count of episodes and losses: its rows of metrics, and the stops that go by episodes."""

import math
from collections import deque
from statistics import fmean
from typing import Any

STEPS_A_ROW = 1000
RECENT_EPISODES = 100


class EpisodeStats:
    def __init__(self, most_episodes: int | None, train_return: float | None) -> None:
        self._most_episodes, self._train_return = most_episodes, train_return
        self.episodes = 0
        self.recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.finished: str | None = None
        """Why no more steps should be taken."""
        self.loss, self.losses = 0.0, 0
        """The sum and the number of the losses since the last row."""
        self.last_row_at = 0
        self._last_row_loss: float | None = None
        self._new_returns: list[float] = []

    def end_episode(self, total: float) -> None:
        self.episodes += 1
        self.recent.append(total)
        self._new_returns.append(total)
        self._check_finished()

    def counts(self, updates: int) -> dict[str, Any]:
        counts = {"episodes": self.episodes, "updates": updates}
        return {**counts, "mean_return": fmean(self.recent)} if self.recent else counts

    def latest_loss(self) -> float:
        """The mean in the open row, or else in the last row that had an update."""
        if self.losses:
            return self.loss / self.losses
        return math.nan if self._last_row_loss is None else self._last_row_loss

    def close_row(self, steps: int, updates: int, epsilon: float) -> dict[str, Any]:
        """Sum up the steps since the last row. It is empty if there were none."""
        if steps == self.last_row_at:
            return {}
        row = {"env_steps": steps, **self.counts(updates), "epsilon": epsilon}
        row["episode_returns"] = self._new_returns
        if self.losses:
            row["loss"] = self._last_row_loss = self.latest_loss()
        self.last_row_at, self._new_returns, self.loss, self.losses = steps, [], 0.0, 0
        return row

    def get_state(self) -> dict[str, Any]:
        return {
            "counts": [self.episodes, self.loss, self.losses, self.last_row_at, self._last_row_loss],
            "recent": list(self.recent),
            "new_returns": list(self._new_returns),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.episodes, self.loss, self.losses, self.last_row_at, self._last_row_loss = state["counts"]
        self.recent, self._new_returns = deque(state["recent"], RECENT_EPISODES), list(state["new_returns"])
        self._check_finished()

    def _check_finished(self) -> None:
        goal, self.finished = self._train_return, None
        if goal is not None and len(self.recent) == RECENT_EPISODES and fmean(self.recent) >= goal:
            self.finished = "train_return"
        elif self._most_episodes and self.episodes >= self._most_episodes:
            self.finished = "episodes"
