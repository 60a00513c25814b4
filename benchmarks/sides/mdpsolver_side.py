"""mdpsolver's side of planning.py. It holds one model at a time, and reports the solver's own clock."""

import gc
from itertools import pairwise
from typing import Any

import mdpsolver
import numpy as np
from answering import serve
from scipy.sparse import load_npz

held: dict[str, Any] = {}


def load(folder: str, gamma: float) -> None:
    """mdpsolver takes nested lists, by state and then by action."""
    held.clear()
    pairs, rows = np.load(f"{folder}/pairs.npz"), load_npz(f"{folder}/rows.npz")
    firsts = np.append(0, np.bincount(pairs["states"]).cumsum())

    def split(entries: list[Any], starts: Any) -> list[list[Any]]:
        return [entries[begin:end] for begin, end in pairwise(starts.tolist())]

    def by_pair(entries: Any) -> list[list[Any]]:
        by_row = split(entries.tolist(), rows.indptr)
        return split([by_row[row] for row in pairs["rows"].tolist()], firsts)

    held["values"] = pairs["values"]
    held["model"] = {
        "discount": gamma,
        "rewards": split(pairs["rewards"].tolist(), firsts),
        "tranMatProbs": by_pair(rows.data),
        "tranMatColumns": by_pair(rows.indices),
    }


def solve(**settings: Any) -> tuple[float, float]:
    """The seconds, and the largest difference from fedrl's values."""
    model = mdpsolver.model()  # One that has been solved would start from its solution.
    model.mdp(**held["model"])
    model.solve(makeFinalCheck=False, **settings)
    return model.getRuntime() / 1e3, float(np.abs(model.getValueVector() - held["values"]).max())


gc.disable()  # It would walk the millions of lists again and again.
serve(lambda **request: (load if "folder" in request else solve)(**request))
