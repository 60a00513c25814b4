"""Finds the table of transitions in a CSV file, and splits it into columns of text."""

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, count, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from fedrl_envs.csv_column import Column
from fedrl_envs.csv_numbers import readings

MAX_BYTES = 200_000_000

_HEADINGS = {
    "state": "state s from fromstate statefrom currentstate source sourcestate origin",
    "action": "action a act decision",
    "next_state": "nextstate next s' snext nexts sprime to tostate stateto statenext newstate successor "
    "target targetstate destination",
    "probability": "probability probabilities prob proba pr p transitionprobability transitionprob",
    "reward": "reward rewards rew r payoff immediatereward",
}
_MEANING = {heading: name for name, headings in _HEADINGS.items() for heading in headings.split()}
_ENDING = re.compile(
    r"(is|has|not)?(next|to)?(state|episode|game)?(is)?"
    r"(done|term|terminals?|terminat\w*|absor[bp]\w*|end(s|ed|ing)?|final|finish(e[sd])?|last|stop(s|ped)?|over)"
    r"s?(of)?(the)?(next)?(state|episode|game|step)?(flag|indicator)?"
)
"""The heading of a column that says where episodes end. To ignore it would change the model."""
_NEEDED = ("state", "action", "next_state", "probability", "reward")
_DELIMITERS = ",;\t| "
_HEADER_WITHIN = 50

_BATCH = 256

_Rows = list[list[str]]


def read_columns(path: Path) -> tuple[list[Column], str, list[str]]:
    """The columns in the order of `_NEEDED`, the delimiter, and the headings of the other columns."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}")
    with path.open("rb") as raw, TextIOWrapper(raw, "utf-8-sig", newline="") as file:
        try:
            return _read(file)
        except UnicodeDecodeError as error:
            # The decoder saw only the chunk that ends where the file now stands.
            position = raw.tell() - len(error.object) + error.start
            line = len(path.read_bytes()[: position + 1].splitlines())
            raise ValueError(f'line {line} is not UTF-8 text; save the file as "CSV UTF-8"') from None


def _read(lines: Iterator[str]) -> tuple[list[Column], str, list[str]]:
    top = list(islice(lines, _HEADER_WITHIN))
    above, delimiter = _find_header(top)
    batches = _batches(chain(top[above:], lines), delimiter, above)
    header, *first = next(batches)
    places, width = _places(above + 1, header)
    ignored = [
        heading.strip() for place, heading in enumerate(header) if place not in places and heading.strip()
    ]
    for heading in ignored:
        if _ENDING.fullmatch(_letters(heading)):
            raise ValueError(
                f"row {above + 1}: the column {heading!r} is not supported; "
                "remove it, and end an episode by leading to a state that has no rows"
            )
    sample = [cells for cells in first if not _is_blank(cells)][:_HEADER_WITHIN]
    if _has_row_names(sample, places, width, quoted=top[above].startswith('"')):
        places, width = [place + 1 for place in places], width + 1
    return _columns(chain([first], batches), above + 2, places, width), delimiter, ignored


def _letters(heading: str) -> str:
    """What counts in a heading. Case, punctuation, "id" and a unit in brackets do not."""
    letters = re.sub(r"\(.*\)|\[.*\]|[^\w']|_", "", heading.casefold().replace("\u2019", "'"))
    return letters.removeprefix("id").removesuffix("id")


def _meaning(heading: str) -> str | None:
    return _MEANING.get(_letters(heading))


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The line and delimiter that give the most columns that we need. Titles may stand above it."""
    if not "".join(lines).strip():
        raise ValueError("the file is empty")

    def found(candidate: tuple[int, str]) -> int:
        index, delimiter = candidate
        return len({_meaning(cell) for cell in lines[index].split(delimiter)}.intersection(_NEEDED))

    # A tie goes to the earlier delimiter, so a title in prose, split at spaces, does not pass for the header.
    best = max(((index, delimiter) for delimiter in _DELIMITERS for index in range(len(lines))), key=found)
    if found(best) < 2:
        raise ValueError(f"there is no header; the first row must name the columns: {','.join(_NEEDED)}")
    return best


def _batches(lines: Iterable[str], delimiter: str, above: int) -> Iterator[_Rows]:
    """The rows, empty ones too, in lists. Python code that ran for each row would take most of the time."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        batch: _Rows = []
        try:
            batch.extend(islice(reader, _BATCH))
        except csv.Error as error:
            row = above + len(batch) + 1
            raise ValueError(f"row {row}: a quotation mark is unclosed or misplaced ({error})") from error
        if not batch:
            return
        above += len(batch)
        yield batch


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _places(row: int, header: list[str]) -> tuple[list[int], int]:
    """Where each needed column is, and how many columns there are."""
    meanings = [_meaning(heading) for heading in header]
    places = []
    for name in _NEEDED:
        named = [place for place, meaning in enumerate(meanings) if meaning == name]
        if not named:
            raise ValueError(f"row {row}: there is no {name} column among {header}")
        place, *rivals = [place for place in named if _letters(header[place]) == _letters(name)] or named
        if rivals:
            raise ValueError(
                f"row {row}: both {header[place]!r} and {header[rivals[0]]!r} name the {name} column"
            )
        places.append(place)
    return places, len(header)


def _has_row_names(rows: _Rows, places: list[int], width: int, quoted: bool) -> bool:
    """Whether R's write.table has put a name before each row, with no heading above it.

    A spare cell may as well be the last one. So the first cells must look like R's names, and the rows must
    make no sense with them under the first heading.
    """
    if not all(len(cells) == width + 1 and cells[-1].strip() for cells in rows):
        return False
    names = {cells[0] for cells in rows}
    if len(names) < len(rows) or not (quoted or all(map(str.isdigit, names))):
        return False
    *_, probability, reward = places
    return not all(
        any(0 <= chance <= 1 for chance in readings(cells[probability].strip()).values())
        and readings(cells[reward].strip())
        for cells in rows
    )


def _columns(batches: Iterable[_Rows], row: int, places: list[int], width: int) -> list[Column]:
    """`row` is the number of the first row, as a spreadsheet shows it."""
    known: list[dict[str, int]] = [defaultdict(count().__next__) for _ in places]
    rows, codes = array("i"), [array("i") for _ in places]
    for batch in batches:
        numbers: Iterable[int] = range(row, row := row + len(batch))
        if set(map(len, batch)) != {width} or not all(map(str.strip, map(itemgetter(places[0]), batch))):
            kept = {n: cells for n, cells in zip(numbers, batch, strict=True) if not _is_blank(cells)}
            numbers, batch = kept, [_fitted(number, cells, width) for number, cells in kept.items()]
        rows.extend(numbers)
        for place, code_of, listed in zip(places, known, codes, strict=True):
            listed.fromlist(list(map(code_of.__getitem__, map(str.strip, map(itemgetter(place), batch)))))
    if not rows:
        raise ValueError("there are no transitions below the header")

    columns = []
    for name, code_of, listed in zip(_NEEDED, known, codes, strict=True):
        columns.append(Column(name, list(code_of), np.asarray(listed), np.asarray(rows)))
        if "" in code_of:
            raise columns[-1].fault(code_of[""], "is empty; every row needs all five cells")
    return columns


def _fitted(row: int, cells: list[str], width: int) -> list[str]:
    if not _is_blank(cells[width:]):
        raise ValueError(
            f"row {row}: there are {len(cells)} cells under {width} headings; "
            "give every column a heading (in R, write with row.names = FALSE), "
            "and put quotes around a number or label that holds the delimiter"
        )
    return cells + [""] * (width - len(cells))
