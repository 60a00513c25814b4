"""Flower's side of rounds.py: fedrl's own server and agents, with Flower's simulation between them.

Its arguments are a pickle of (server, first state, agents) by name, and the numbers of rounds, agents and
actors. It prints the rounds a second and the last parameters of each.
"""

import json
import pickle
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation

from fedrl.transport.messages import Call, Reply


@cache
def federations(file: str) -> Any:
    return pickle.loads(Path(file).read_bytes())


def packed(*content: object) -> RecordDict:
    return RecordDict({"body": ConfigRecord({"pickle": pickle.dumps(content)})})


def unpacked(message: Message) -> Any:
    return pickle.loads(message.content["body"]["pickle"])


def answer(message: Message, context: Context) -> Message:
    file, name, request, agent = unpacked(message)
    return Message(packed(agent, federations(file)[name][2][agent].answer(request)), reply_to=message)


class OverFlower:
    def __init__(self, grid: Grid, file: str, name: str) -> None:
        self.grid, self.which, self.nodes = grid, (file, name), sorted(grid.get_node_ids())

    def ask(self, calls: dict[int, Call]) -> dict[int, Reply]:
        messages = [
            Message(packed(*self.which, call, i), self.nodes[i], "train") for i, call in calls.items()
        ]
        return dict(map(unpacked, self.grid.send_and_receive(messages)))


def main(file: str, rounds: str, agents: str, actors: str) -> None:
    server_app, client_app, results = ServerApp(), ClientApp(), {}
    client_app.train()(answer)

    @server_app.main()
    def drive(grid: Grid, context: Context) -> None:
        while len(list(grid.get_node_ids())) < int(agents):
            time.sleep(0.1)
        for name, (server, first, _) in federations(file).items():
            state, _ = server.run_rounds(OverFlower(grid, file, name), first, 1)
            began = time.perf_counter()
            state, _ = server.run_rounds(OverFlower(grid, file, name), state, 1 + int(rounds))
            results[name] = int(rounds) / (time.perf_counter() - began), state.policy["parameters"].tolist()

    backend = {"init_args": {"num_cpus": int(actors)}, "client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server_app, client_app, int(agents), backend_config=backend)
    print(json.dumps(results))


if __name__ == "__main__":
    import flower  # under its own name, so that Flower's actors import `answer` and keep its cache

    flower.main(*sys.argv[1:])
