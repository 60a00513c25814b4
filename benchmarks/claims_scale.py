"""The memory and the time that large tabular federations take through the real command, on Ray actors."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil
from claims_tools import SEEDS, random_federation
from harness import fedrl_train, print_table

ROUNDS = {10: 200, 100: 60, 1000: 20}
POLL_SECONDS = 1.0  # reading proportional sizes is slow, and takes CPU from the run


def memory_of_children() -> tuple[int, int]:
    """Bytes, as proportional set sizes, which count a shared page once, and as resident ones."""
    proportional = resident = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            memory = process.memory_full_info()
            proportional += getattr(memory, "pss", memory.rss)
            resident += memory.rss
    return proportional, resident


def scale() -> None:
    """Default Fast-FedPG on two host actors."""
    rows = []
    for count, rounds in ROUNDS.items():
        job = random_federation(SEEDS[0], rounds=rounds) | {"agents": count, "resources": {"actors": 2}}
        with ThreadPoolExecutor(1) as pool:
            training, readings = pool.submit(fedrl_train, job), [(0, 0)]
            while wait([training], POLL_SECONDS).not_done:
                readings.append(memory_of_children())
        result = training.result()
        milliseconds = 1000 * result["train_seconds"] / rounds
        peaks = (f"{max(sizes) / 1e9:.2f}" for sizes in zip(*readings, strict=True))
        rows.append((count, rounds, f"{milliseconds:.1f}", f"{milliseconds / count:.2f}", *peaks))
    print_table(("N", "Rounds", "ms a round", "ms a round and agent", "Peak PSS, GB", "Peak RSS, GB"), rows)
    print("Targets: under 2 GB, and no rise in the cost for each agent.\n")
