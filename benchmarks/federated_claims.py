"""Measure the claims of docs/claims.md, and draw its figures. Name some measurements to make only those."""

import argparse
import time

from claims_exact import bias, convergence, dynamics
from claims_sampled import exchanges, speed_up, textbook

MEASUREMENTS = {
    measure.__name__: measure for measure in (bias, convergence, speed_up, dynamics, textbook, exchanges)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(MEASUREMENTS))
    names = parser.parse_args().names or list(MEASUREMENTS)
    if unknown := [name for name in names if name not in MEASUREMENTS]:
        parser.error(f"there is no measurement {unknown[0]}. Choose from {', '.join(MEASUREMENTS)}.")
    for name in names:
        began = time.perf_counter()
        print(f"## {name}\n\n{MEASUREMENTS[name].__doc__}\n", flush=True)
        MEASUREMENTS[name]()
        print(f"This took {time.perf_counter() - began:.0f} s.\n", flush=True)


if __name__ == "__main__":
    main()
