"""Pieces of the messages about a job."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from fedrl.masking import masked

Key = tuple[str | int, ...]
"""The way from the top of a job to one value: `("agents", 0, "weight")`."""


def dotted(key: Key) -> str:
    return ".".join(map(str, key)) or "The job"


def show(value: object) -> str:
    """A value as it would be written in a job file, cut to fit a message."""
    text = json.dumps(masked(value), ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, choices: Sequence[str], plural: str) -> str:
    """A sentence that offers the nearest choice, or all of them if none is near."""
    if match := nearest(word, choices):
        return f"Did you mean {match}?"
    return f"The {plural} are: {', '.join(choices)}."
