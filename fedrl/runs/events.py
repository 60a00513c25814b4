"""A run's metrics as TensorBoard events."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from fedrl.core.trainer import Metrics

_MOST_AGENTS = 16  # that get curves of their own


class Events:
    """Each start of a run has a file, which tells TensorBoard to forget what came after the checkpoint."""

    def __init__(self, directory: Path, position_key: str, position: int) -> None:
        self._file, self._key = directory / f"events.out.tfevents.{time.time_ns()}.fedrl", position_key
        restart = SessionLog(status=SessionLog.START)
        self._append([Event(file_version="brain.Event:2"), Event(step=position + 1, session_log=restart)])

    def add(self, rows: list[Metrics]) -> None:
        """The last row only, which holds any evaluation: a checksum takes longer than a small round."""
        if not rows:
            return
        values = []
        for key, value in rows[-1].items():
            if isinstance(value, int | float) and key != self._key:
                values.append(Summary.Value(tag=key, simple_value=value))
            elif key.startswith("agent_"):
                values += [
                    Summary.Value(tag=f"{key}/{i}", simple_value=v)
                    for i, v in enumerate(value[:_MOST_AGENTS])
                ]
        self._append([Event(step=rows[-1][self._key], summary=Summary(value=values))])

    def _append(self, events: list[Event]) -> None:
        with self._file.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())
