"""Runs that differ only in seed, and labels that tell such groups apart."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedrl.core.trainer import Metrics
from fedrl.masking import masked
from fedrl.reports.curves import is_number
from fedrl.reports.iqm import interquartile_mean
from fedrl.reports.stored import Stored
from fedrl.text import scores_of, setting, short_key

_COUNTS = ("rounds", "exchanges", "iterations", "env_steps")
SUMMARISED = (
    "value",
    "value_within_limit",
    "gap",
    "gap_closed",
    "eval_return",
    "success_rate",
    *_COUNTS,
    "train_seconds",
)
_WITHOUT_EFFECT = ("seed", "seeds", "code", "resources.actors", "checkpoint.every", "checkpoint.seconds")
_NAMING = ("env.id", "algorithm.name")
_KEYS_IN_A_LABEL = 3


@dataclass
class Group:
    all_runs: list[Stored]
    label: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """The keys on which the groups differ."""

    @property
    def runs(self) -> list[Stored]:
        """Those that count: the completed ones, if there are any."""
        return [run for run in self.all_runs if run.completed] or self.all_runs

    def scores(self) -> Metrics:
        scores: Metrics = {}
        for key in SUMMARISED:
            if values := list(filter(is_number, scores_of([run.scores for run in self.runs], key))):
                figures = map(float, interquartile_mean(np.array(values, float)))
                mean, low, high = (round(figure) if key in _COUNTS else figure for figure in figures)
                scores |= {key: mean, f"{key}_interval": [low, high] if low < high else None}
        return scores


def grouped(runs: Sequence[Stored]) -> list[Group]:
    """A seed that comes again is no new evidence, so it goes to a group of its own."""
    groups: dict[tuple[str, int], Group] = {}
    repeats = Counter[tuple[str, Any]]()
    for run in runs:
        settings = {key: value for key, value in _flat(run.job) if key not in _WITHOUT_EFFECT}
        job = json.dumps(sorted(settings.items()))
        groups.setdefault((job, repeats[job, run.job["seed"]]), Group([], "", settings)).all_runs.append(run)
        repeats[job, run.job["seed"]] += 1
    _label(list(groups.values()))
    return list(groups.values())


def _label(groups: list[Group]) -> None:
    def kinds(*keys: str) -> int:
        return len({json.dumps([group.settings.get(key) for key in keys]) for group in groups})

    keys = dict.fromkeys([*_NAMING, *(key for group in groups for key in group.settings)])
    differing, telling = [key for key in keys if kinds(key) > 1], list[str]()
    for key in differing:
        if key in _NAMING or kinds(*telling, key) > kinds(*telling):
            telling.append(key)
    if not set(telling) & set(_NAMING):  # else the rest are mostly the defaults of an algorithm or an env
        telling += [key for key in differing if key not in telling][: max(_KEYS_IN_A_LABEL - len(telling), 0)]
    for group in groups:
        group.settings = dict(_flat(masked(group.all_runs[0].job)))
        parts = [
            ("" if key in _NAMING else f"{short_key(key)}=") + setting(group.settings[key])
            for key in telling
            if key in group.settings
        ]
        group.label = ", ".join(parts) or ("default" if telling else group.settings["algorithm.name"])
        group.settings = {key: group.settings.get(key) for key in differing}
    uses = Counter(group.label for group in groups)
    for group in groups:
        if uses[group.label] > 1:
            group.label += f" ({group.all_runs[0].name})"


def _flat(section: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
