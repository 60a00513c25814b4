"""QuantEcon's side of planning.py. It runs in the peer's Python, and answers each line of JSON with one."""

import json
import sys
import time

import numpy as np
from quantecon.markov import DiscreteDP
from scipy.sparse import load_npz


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "folder" in request:
            folder = request["folder"]
            pairs, rows = np.load(f"{folder}/pairs.npz"), load_npz(f"{folder}/rows.npz")
            if request["dense"]:
                rows = rows.toarray()
            problem = DiscreteDP(pairs["rewards"], rows, request["gamma"], pairs["states"], pairs["actions"])
            print("{}", flush=True)
            continue
        began = time.perf_counter()
        result = problem.solve(**request)
        seconds = time.perf_counter() - began
        difference = float(np.abs(result.v - pairs["values"]).max())
        print(json.dumps({"seconds": seconds, "difference": difference}), flush=True)


if __name__ == "__main__":
    main()
