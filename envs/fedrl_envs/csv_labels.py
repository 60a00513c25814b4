"""Refuses the labels of a CSV file that would add a state or an action which its author did not mean."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from fedrl_envs.csv_column import Column
from fedrl_envs.labels import likenesses

_Indices = NDArray[np.intp]
_Rows = NDArray[np.intc]

_SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/ ]*[!?]|#N/?[ABDV]|#GETTING_DATA|#{3,}|Err:\d{3}")
"""Such as #REF! and #N/A, in the common languages, and the #### of a narrow column."""
_MISSING = r"na|<na>|n/a|nan|null|\?+"
_ANY = r"\.?\*+|[(<\[]?(any|(any|all|each|every|other)[ _]?(state|action)s?)[)>\]]?"
_NO_SUCCESSOR = re.compile(f"{_MISSING}|{_ANY}|same([ _]?state)?|self|unchanged|=", re.IGNORECASE)
_ANY_STATE = re.compile(
    rf"{_MISSING}|{_ANY}|[(<\[]?all[)>\]]?|each|every|else|others?|otherwise|default|none|[-._:%]+",
    re.IGNORECASE,
)
_ANY_ACTION = re.compile(_ANY, re.IGNORECASE)

_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]+")
_ENDINGS = re.compile(r"win|won|los[est]|fail|dead|died?|done|end|sold|gone|goal|stop|exit|quit|bust|out|off")
"""Names of terminal states, which are no slips beside `worn`, `fair` or `deal`."""
_MOST_SUSPECTS, _MOST_ALIKE = 20, 10_000
"""More states than this with no way in or out, or of one pattern, were named by a program, as boards are."""


def check_present(source: Column, choice: Column, target: Column) -> None:
    """Refuse what is written in place of a label. NA or * is a next state only if it has rows of its own."""
    for column in (source, choice, target):
        for code, text in enumerate(column.texts):
            if _SPREADSHEET_ERROR.fullmatch(text):
                raise column.fault(code, "is a spreadsheet's error; mend the cell")
    for code, text in enumerate(target.texts):
        if _NO_SUCCESSOR.fullmatch(text) and text not in source.texts:
            raise target.fault(
                code, "marks a missing value or a wildcard; name the state, or a terminal one such as 'end'"
            )


def check_wildcards(source: Column, choice: Column, target: Column, moves: NDArray[np.bool_]) -> None:
    """Refuse NA or * for "any state" or "any action". `moves` marks the rows that lead to another state."""
    entered = {target.texts[code] for code in np.flatnonzero(np.bincount(target.codes[moves]))}
    for code, text in enumerate(source.texts):
        if entered and text not in entered and _ANY_STATE.fullmatch(text):
            raise source.fault(
                code,
                "looks like a wildcard, and no other state leads to it; "
                "repeat its rows for each state that it stands for, or rename it if it is a state",
            )
    for code, text in enumerate(choice.texts):
        # As a state's only action it means the same, wildcard or not.
        if _ANY_ACTION.fullmatch(text):
            own = choice.codes == code
            if np.isin(source.codes[own], source.codes[~own]).any():
                raise choice.fault(
                    code,
                    "looks like a wildcard; "
                    "repeat its rows for each action that it stands for, or rename it if it is an action",
                )


def check_states(labels: Sequence[str], rows: _Rows, state: _Indices, successor: _Indices) -> None:
    """Refuse a state that no row leaves, or that none leads to, if it is another one misspelt."""
    left, reached = (np.bincount(column, minlength=len(labels)) > 0 for column in (state, successor))
    check_spelling("state", labels, rows, [state, successor], set(np.flatnonzero(left & reached).tolist()))
    for column, suspect, sound, effect, remedy in (
        (successor, ~left, left, "has no rows", "give it a row that stays there with reward 0"),
        (state, ~reached, left & reached, "is never reached", "rename it"),
    ):
        if slip := _slip(labels, suspect, sound):
            wrong, right = slip
            raise ValueError(
                f"row {rows[np.argmax(column == wrong)]}: state {labels[wrong]!r} {effect}, and looks like "
                f"{labels[right]!r} misspelt; correct it, or {remedy} if it is a state of its own"
            )


def check_spelling(
    kind: str, labels: Sequence[str], rows: _Rows, columns: list[_Indices], trusted: Collection[int] = ()
) -> None:
    """Refuse two labels that look like one, unless both are `trusted`. A slip would add a state silently."""
    first_like: dict[object, int] = {}
    for index, key in ((index, key) for index, label in enumerate(labels) for key in likenesses(label)):
        other = first_like.setdefault(key, index)
        if other != index and not (other in trusted and index in trusted):
            (early, one), (late, two) = sorted(
                (rows[np.any([column == i for column in columns], axis=0)][0], labels[i])
                for i in (other, index)
            )
            raise ValueError(
                f"row {late}: {kind} {two!r} looks like {one!r} in row {early}; "
                "spell them alike, or rename one if they differ"
            )


def _slip(
    labels: Sequence[str], suspect: NDArray[np.bool_], sound: NDArray[np.bool_]
) -> tuple[int, int] | None:
    """A suspect label that is one keystroke from a sound one, and that one.

    Only words count: s1 and s7, or room_a and room_b, differ by design. So do HHT and HHH beside HTH,
    where the other labels are themselves one keystroke apart.
    """
    if not 0 < np.count_nonzero(suspect) <= _MOST_SUSPECTS:
        return None
    by_pattern = defaultdict(list)
    for index, label in enumerate(labels):
        by_pattern[_WORD.sub("\0", label.lower() if label.isupper() else label).rstrip(".,;")].append(index)
    for alike in by_pattern.values():
        suspects = [i for i in alike if suspect[i]]
        if not suspects or len(alike) > _MOST_ALIKE:
            continue
        near = defaultdict(set)
        for index in alike:
            for key in () if suspect[index] else _shortened(labels[index]):
                near[key].add(index)
        for wrong in suspects:
            text = labels[wrong].casefold()
            for right in sorted(
                {index for key in _shortened(text) for index in near.get(key, ()) if sound[index]}
            ):
                isolated = all(len(near[key]) == 1 for key in _shortened(labels[right]))
                if isolated and not _ENDINGS.fullmatch(text) and _mistyped(text, labels[right].casefold()):
                    return wrong, right
    return None


def _shortened(label: str) -> set[str]:
    """The label, and the label less each letter. Two that are one keystroke apart share one of these."""
    text = label.casefold()
    return {text[:i] + text[i + 1 :] for i in range(len(text) + 1)}


def _mistyped(text: str, word: str) -> bool:
    """Whether a letter was added, dropped or changed, or two were swapped.

    In a short word, another first letter makes another word: hold and fold.
    """
    same = next((i for i, letter in enumerate(text) if word[i : i + 1] != letter), len(text))
    ours, theirs = text[same:], word[same:]
    swapped = ours[:2] == theirs[1::-1] and ours[2:] == theirs[2:]
    edited = ours[1:] in (theirs, theirs[1:]) or ours == theirs[1:]
    return len(word) > 2 and (swapped or (edited and (same > 0 or len(word) > 5)))
