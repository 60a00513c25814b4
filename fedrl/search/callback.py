"""The Tune callback that records results in the trial store, and tells when a search is over."""

import json
import logging
import math
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from ray import tune

from fedrl.runs.watcher import Watcher
from fedrl.search.storage import Shared
from fedrl.search.trial_store import FINISHED, Record, Throttle, TrialStore
from fedrl.stopping import QUIET_SECONDS

RETRIES = 3  # of a trial whose process or node has died
_SAVING_SECONDS = 3.0  # that the trials have for a checkpoint, after a signal


class TrialStoreCallback(tune.Callback):
    def __init__(
        self,
        store: TrialStore,
        storage: Shared,
        watcher: Watcher,
        changed: Callable[[Record], None],
        seconds: float,
    ) -> None:
        self._store, self._storage, self._watcher, self._changed = store, storage, watcher, changed
        self._clock = monotonic()
        self._deadline = self._clock + seconds
        self._records: dict[str, Record] = {}
        self._unclaimed: defaultdict[object, deque[Record]] = defaultdict(deque)
        for record in store.pending():
            self._unclaimed[frozenset(record.point.items())].append(record)
        self._throttle, self._unsaved = Throttle(store, 1e-3), False
        self._stopping, self._heard_at = False, math.inf
        self._fault: BaseException | None = None
        self.stop_file = f"stop-{secrets.token_hex(4)}"
        """A busy actor takes no call, so this file asks the trials to take a checkpoint and idle."""
        self._saving: set[str] | None = None

    def over(self) -> bool:
        self._stopping |= self._saving == set() or monotonic() >= self._deadline or self._fault is not None
        return self._stopping

    def close(self) -> None:
        self._store.suspend()
        self._save()
        if self._fault is not None:
            raise self._fault

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        with self._deferring_faults():
            self._save_if_due()
            if self._watcher.stop.asked and self._saving is None:
                self._saving = {one.trial_id for one in trials if one.status == "RUNNING"}
                self._deadline = min(self._deadline, monotonic() + _SAVING_SECONDS)
                self._storage.touch(self.stop_file)
        if monotonic() - self._heard_at > QUIET_SECONDS:
            self._heard_at = math.inf
            if running := [f"trial {self._record(one).trial}" for one in trials if one.status == "RUNNING"]:
                logging.getLogger("fedrl").warning("Waiting for %s.", ", ".join(running[:10]))

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._note(self._record(trial), "running")

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        if result["report"] is None:  # it has been asked to stop
            return
        record = self._record(trial)
        record.point, record.stage = dict(trial.config), result["stage"]
        record.report = json.loads(result["report"])
        standing = record.report.pop("standing", None)
        record.standings += [standing] * (record.stage - len(record.standings))
        ended = "failed" if "error" in record.report else "completed"
        self._note(record, ended if record.report.pop("ended") else "running")

    def on_checkpoint(self, iteration: int, trials: Any, trial: Any, checkpoint: Any, **info: Any) -> None:
        self._record(trial).checkpoint = checkpoint.path.removeprefix(f"{self._storage.path}/")
        self._unsaved = True
        if self._saving:
            self._saving.discard(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        record = self._records.get(trial.trial_id)
        if record and record.status == "running" and not (self._stopping or self._watcher.stop.asked):
            self._note(record, "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        record, lines = self._record(trial), str(trial.get_error() or "").strip().splitlines()
        record.report = {
            "error": f"Its process died, {RETRIES + 1} times. {lines[-1] if lines else ''}".strip()
        }
        self._note(record, "failed")

    def _record(self, trial: Any) -> Record:
        if trial.trial_id not in self._records:
            waiting = self._unclaimed[frozenset(trial.config.items())]
            self._records[trial.trial_id] = (
                waiting.popleft() if waiting else self._store.add(dict(trial.config))
            )
        return self._records[trial.trial_id]

    def _note(self, record: Record, status: str) -> None:
        record.status, self._heard_at = status, monotonic()
        self._unsaved |= status in FINISHED
        with self._deferring_faults():
            self._save_if_due()
            self._changed(record)

    @contextmanager
    def _deferring_faults(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # Tune would take it for the trial's own, and try the trial again
            self._fault = self._fault or error

    def _save_if_due(self) -> None:
        if self._unsaved and self._throttle.due():
            self._save()

    def _save(self) -> None:
        now = monotonic()
        self._store.seconds, self._clock = self._store.seconds + now - self._clock, now
        self._store.save()
        self._unsaved = False
