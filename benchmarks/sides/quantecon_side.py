"""QuantEcon's side of planning.py. It holds one model at a time, and times `solve` alone."""

import time
from typing import Any

import numpy as np
from answering import serve
from quantecon.markov import DiscreteDP
from scipy.sparse import load_npz

held: dict[str, Any] = {}


def load(folder: str, gamma: float, dense: bool = False) -> None:
    pairs, rows = np.load(f"{folder}/pairs.npz"), load_npz(f"{folder}/rows.npz")
    rows = rows[pairs["rows"]].toarray() if dense else rows[pairs["rows"]]
    held["problem"] = DiscreteDP(pairs["rewards"], rows, gamma, pairs["states"], pairs["actions"])
    held["values"] = pairs["values"]


def solve(tolerance: float, **settings: Any) -> tuple[float, float]:
    """The seconds, and the largest difference from fedrl's values."""
    began = time.perf_counter()
    result = held["problem"].solve(epsilon=tolerance, max_iter=10**5, **settings)
    return time.perf_counter() - began, float(np.abs(result.v - held["values"]).max())


serve(lambda **request: (load if "folder" in request else solve)(**request))
