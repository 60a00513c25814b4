"""The names that users give to states and actions: how they are spelt, ordered and looked up."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from fedrl_envs.arguments import number
from fedrl_envs.validation import start_distribution

_NUMERAL = re.compile(r"[+-]?[0-9]{1,30}([.,][0-9]{1,30})?([eE][+-]?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}([., ][0-9]{3})+")
_FLOAT_SPELLING = re.compile(r"-?(0|[1-9][0-9]*)([.,](?!000$)0+|([.,][0-9]+)?[eE][+-][0-9]+)")
"""How programs print an id that they hold as a float. 1.000 is left out: it may be a thousand."""
_LONG_DECIMAL = re.compile(r"[0-9]+\.[0-9]{12,}")
_SPACING = re.compile(r"(?<![0-9 ]) +| +(?![0-9 ])|(?<=\w)[-.](?=[^\W\d])")
"""What only sets words apart. Between digits a space tells 1 11 from 11 1, and a hyphen may be a minus."""


def spelled(texts: Sequence[str]) -> list[str]:
    """The label in each text. Where all numbers are whole, 1.0 is the id 1, and 1e+05 the id 100000."""
    labels = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    values = {
        label: value for label in labels if not label.isdigit() and (value := _value(label)) is not None
    }
    if any(value != int(value) for value in values.values()):
        return labels
    ids = {label: str(int(value)) for label, value in values.items() if _FLOAT_SPELLING.fullmatch(label)}
    return [ids.get(label, label) for label in labels]


def ordered(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels: numbers by value, then words alphabetically, with s2 before s10."""

    def rank(label: str) -> tuple[bool, object, str]:
        value = _value(label)
        if value is not None:
            return False, value, label
        return True, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), label.casefold()), label

    return tuple(sorted(dict.fromkeys(labels), key=rank))


def likenesses(label: str) -> list[object]:
    """Keys that two spellings of one label share: Low and low, a_b and a b, 01 and 1, 1,000 and 1000."""
    visible = label if label.isprintable() else "".join(filter(str.isprintable, label))
    value = _value(visible)
    keys: list[object] = [_bare(visible) if value is None else _rounded(value)]
    if _THOUSANDS.fullmatch(visible):
        keys.append(Decimal(re.sub("[^-0-9]", "", visible)))
    return keys


def start_among(labels: Sequence[str], initial: object) -> NDArray[np.float64]:
    """The distribution that `initial` names: a label, equally likely labels, or labels with probabilities."""
    if isinstance(initial, Mapping):
        chances = [(label, number(f"initial[{label!r}]", chance, 0, 1)) for label, chance in initial.items()]
    else:
        listed = initial if isinstance(initial, list | tuple) else [initial]
        chances = [(label, 1 / len(listed)) for label in listed]
    index = {label: state for state, label in enumerate(labels)}
    start: dict[int, float] = {}
    for given, chance in chances:
        label = str(given) if str(given) in index else spelled([str(given)])[0]
        if label not in index:
            nearest = difflib.get_close_matches(label, labels, n=1)
            hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
            raise ValueError(f"initial names {given!r}, which is not a state{hint}")
        if index[label] in start:
            raise ValueError(f"initial names {given!r} twice; give probabilities as {{state: probability}}")
        start[index[label]] = chance
    distribution = np.zeros(len(labels))
    distribution[list(start)] = list(start.values())
    return start_distribution(distribution, len(labels))


def _bare(text: str) -> str:
    """The text without its case, its spacing, and the floating-point error of any numbers in it."""
    text = _LONG_DECIMAL.sub(lambda digits: str(float(_rounded(Decimal(digits[0])))), text)
    return _SPACING.sub("", text.casefold().replace("_", " ")) or text


def _rounded(value: Decimal) -> Decimal:
    """The value without floating-point error: 0.1 + 0.2 is 0.3, and 0.1 + 0.2 - 0.3 is 0. Ids stay exact."""
    if value == int(value):
        return value
    return Decimal(f"{value:.12g}") if abs(value) > 1e-14 else Decimal(0)


def _value(label: str) -> Decimal | None:
    return Decimal(label.replace(",", ".")) if _NUMERAL.fullmatch(label) else None
