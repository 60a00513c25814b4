"""Reads numbers as spreadsheets show them, with either decimal mark."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from fedrl_envs.csv_column import Column

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_TWOFOLD = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}$")
"""A number with two readings, such as 1,234 or 1.234."""
_PLAIN = re.compile(rf"(?!{_TWOFOLD.pattern})[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+){_EXPONENT}", re.ASCII)
"""What most cells hold: a number with no format, and with one reading."""
_FORMATTED = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
    )
    for mark, group in (".,", ",.")
}
_CURRENCY = re.compile(r"^([-+(]?)\s*[$€£¥]\s*|\s*[$€£¥]\s*(?=\)?$)")
"""A currency sign before or after a number, and any sign or bracket in front of it."""
_FRACTION = re.compile(r"([+-]?\d+) */ *([1-9]\d*)")


def read_numbers(
    probability: Column, reward: Column, delimiter: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's probability and reward. Other numbers in the file settle what 1,234 or 1.234 means."""
    chances, unsure = _values(probability)
    for code, by_mark in unsure.items():
        chances[code] = min(by_mark.values())  # No probability has thousands.
    if (wrong := (chances < 0) | (chances > 1.0005)).any():
        raise probability.fault(int(wrong.argmax()), "is not from 0 to 1, or from 0% to 100%")

    rewards, unsure = _values(reward)
    mark = _decimal_mark(probability.texts + reward.texts) if unsure else None
    for code, by_mark in unsure.items():
        if mark is None and (delimiter == ";" or "," in reward.texts[code]):
            small, large = sorted(by_mark.values(), key=abs)
            raise reward.fault(code, f"could mean {small:g} or {large:g}; write {small:.6f} or {large:g}")
        rewards[code] = by_mark[mark or "."]
    return chances[probability.codes], rewards[reward.codes]


def _values(column: Column) -> tuple[NDArray[np.float64], dict[int, dict[str, float]]]:
    """The value of each text, and the readings of those that have two."""
    plain = (float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else math.nan for text in column.texts)
    values = np.fromiter(plain, np.float64, len(column.texts))
    unsure = {}
    for code in np.flatnonzero(~np.isfinite(values)).tolist():
        by_mark = readings(column.texts[code])
        distinct = set(by_mark.values())
        if not distinct or not all(map(math.isfinite, distinct)):
            forbids = column.texts[code].casefold().startswith("-inf")
            hint = "; to make an action invalid, leave out its rows" if forbids else ""
            raise column.fault(code, f"is not a finite number{hint}")
        if len(distinct) == 1:
            values[code] = distinct.pop()
        else:
            unsure[code] = by_mark
    return values, unsure


def readings(text: str) -> dict[str, float]:
    """What `text` is worth under each decimal mark that it can be read with."""
    if twofold := _TWOFOLD.fullmatch(text):
        whole = float(text.replace(twofold[1], ""))
        return {mark: whole / 1000 if mark == twofold[1] else whole for mark in _FORMATTED}
    text, is_money = _CURRENCY.subn(r"\1", text.replace("\u2212", "-"), count=1)
    if is_money and text in ("-", "\u2013"):  # The accounting format shows 0 as a dash.
        text = "0"
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if fraction := _FRACTION.fullmatch(text):
        return dict.fromkeys(_FORMATTED, float(fraction[1]) / float(fraction[2]))
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    return {
        mark: float(Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / scale)
        for mark, pattern in _FORMATTED.items()
        if pattern.fullmatch(text)
    }


def _decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that the file's numbers use. None if they use both, or none gives it away."""
    possible = set(_FORMATTED)
    for text in texts:
        if _PLAIN.fullmatch(text):
            possible -= {"," if "." in text else "." if "," in text else ""}
        else:
            possible.intersection_update(readings(text))
    return possible.pop() if len(possible) == 1 else None
