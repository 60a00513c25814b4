"""Running a ledger's pending trials on Tune, and writing down what Tune reports."""

import json
import math
import secrets
from collections.abc import Callable
from time import monotonic
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from fedrl.environments import env_spec
from fedrl.job.schema import Job
from fedrl.runs.watcher import Watcher
from fedrl.runtime.environment import exported
from fedrl.runtime.resources import require, total_cpus
from fedrl.runtime.storage import Shared
from fedrl.search.ledger import FINISHED, Ledger, Record
from fedrl.search.objective import Objective
from fedrl.search.space import Space
from fedrl.search.trial import Briefing, Trial, key_of
from fedrl.silence import silenced

_RETRIES = 3  # of a trial whose process or node has died
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the ledger is what a search resumes from
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def bundles_of(jobs: list[Job], seeds: int) -> list[dict[str, float]]:
    """What one trial reserves."""
    resources = jobs[0].resources
    on_gpu = any(dict(job.algorithm).get("device", "cpu") != "cpu" for job in jobs)
    main = {"CPU": resources.cpus or 1.0, "GPU": resources.gpus or float(on_gpu)}
    return [main, *[{"CPU": resources.cpus or 1.0}] * (resources.env_runners * seeds)]


def run_trials(
    ledger: Ledger,
    objective: Objective,
    bundles: list[dict[str, float]],
    storage: Shared,
    watcher: Watcher,
    changed: Callable[[Record], None],
) -> None:
    """Call this inside a Ray session. `changed` hears of each trial that begins, reports or ends."""
    space, pending = ledger.space, ledger.pending()
    count = len(pending) + space.trials - min(len(ledger.records), space.trials)
    seconds = space.tune.seconds - ledger.seconds if space.tune.seconds else math.inf
    if not count or seconds <= 0:
        return
    require(bundles)
    at_once = space.tune.parallel or max(int(total_cpus() / sum(bundle["CPU"] for bundle in bundles)), 1)
    checkpoints = {
        key_of(record.point): tune.Checkpoint(f"{storage.path}/{record.checkpoint}", storage.filesystem)
        for record in pending
        if record.checkpoint and storage.exists(record.checkpoint)
    }
    briefing = Briefing(space, objective, env_spec(space.job), checkpoints)
    scribe = _Scribe(ledger, storage, watcher, changed, seconds)
    limited = space.tune.parallel or (at_once if space.method == "optuna" else None)
    if space.tune.scheduler == "pbt":
        at_once, limited = count, None  # the whole population takes turns
    quiet = silenced("ray", "ray.tune", "ray.train", "ray.air")  # Tune logs what the ledger records
    with quiet, exported({**_SETTINGS, "TUNE_MAX_PENDING_TRIALS_PG": str(at_once)}):
        try:
            tune.run(
                tune.with_parameters(Trial, briefing=briefing),
                name=secrets.token_hex(4),
                storage_path=storage.path,
                storage_filesystem=storage.filesystem,
                config={} if space.method == "optuna" else space.domains(grids=False),
                search_alg=_searcher(space, ledger, limited),
                max_concurrent_trials=limited if space.method == "optuna" else None,
                scheduler=_scheduler(space, ledger),
                num_samples=count,
                resources_per_trial=tune.PlacementGroupFactory(bundles),
                reuse_actors=True,
                max_failures=_RETRIES,
                checkpoint_config=tune.CheckpointConfig(
                    num_to_keep=4 if space.tune.scheduler == "pbt" else 2
                ),
                trial_dirname_creator=lambda trial: trial.trial_id,
                stop=_Until(scribe.over),
                callbacks=[scribe],
                raise_on_failed_trial=False,
                verbose=0,
            )
        finally:
            scribe.close()


def _searcher(space: Space, ledger: Ledger, at_once: int | None) -> Any:
    points = [record.point for record in ledger.pending()]
    if space.method != "optuna":
        return BasicVariantGenerator(points_to_evaluate=points, max_concurrent=at_once or 0)
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (
        space.job.seed + len(ledger.records)
    ) % 2**32  # so that a resumed search does not repeat its draws
    searcher = OptunaSearch(space.domains(grids=False), "merit", "max", points_to_evaluate=points, seed=seed)
    for record in ledger.records:
        if record.status in FINISHED and record.report.get("merit") is not None:
            searcher.add_evaluated_point(record.point, record.report["merit"])
    return searcher


def _scheduler(space: Space, ledger: Ledger) -> Any:
    stages = space.tune.stages
    by: dict[str, Any] = {"time_attr": "stage", "metric": "standing", "mode": "max"}
    if space.tune.scheduler == "pbt":
        domains = space.domains(grids=False)
        mutations = {key: getattr(domain, "categories", domain) for key, domain in domains.items()}
        return _Population(
            **by,
            perturbation_interval=max(stages // 5, 1),
            hyperparam_mutations=mutations,
            custom_explore_fn=space.within,
            log_config=False,
            synch=True,  # else, with fewer CPUs than trials, one could end before another has begun
        )
    if space.tune.scheduler is None:
        return None
    # Trials end by themselves. None is judged on less than a fifth of its budget, which spares slow starters.
    asha: Any = ASHAScheduler(**by, max_t=stages + 1, grace_period=max(stages // 5, 1), reduction_factor=2)
    for record in ledger.records:
        earlier: Any = SimpleNamespace(trial_id=f"earlier-{record.trial}")
        if record.status in FINISHED:
            asha.on_trial_add(None, earlier)
            for stage, standing in enumerate(record.standings, 1):
                asha.on_trial_result(
                    None, earlier, {"stage": stage, "standing": math.nan if standing is None else standing}
                )
    return asha


class _Population(PopulationBasedTraining):
    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune's waits for ever if the last trial that the others wait for ends, and does not report."""
        live = tune_controller.get_live_trials()
        times = [self._trial_state[trial].last_train_time for trial in live]
        if (
            live
            and all(trial.status == trial.PAUSED for trial in live)
            and min(times) >= self._next_perturbation_sync
        ):
            self._next_perturbation_sync = min(times) + self._perturbation_interval
        return super().choose_trial_to_run(tune_controller)


class _Scribe(tune.Callback):
    def __init__(
        self,
        ledger: Ledger,
        storage: Shared,
        watcher: Watcher,
        changed: Callable[[Record], None],
        seconds: float,
    ) -> None:
        self._ledger, self._storage, self._watcher, self._changed = ledger, storage, watcher, changed
        self._clock = monotonic()
        self._deadline = self._clock + seconds
        self._records: dict[str, Record] = {}
        self._stopping = False
        self._fault: BaseException | None = None

    def over(self) -> bool:
        self._stopping |= (
            self._watcher.stop.is_set() or monotonic() >= self._deadline or self._fault is not None
        )
        return self._stopping

    def close(self) -> None:
        self._ledger.suspend()
        self._save()
        if self._fault is not None:
            raise self._fault

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._note(self._record(trial), "running")

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        record = self._record(trial)
        record.point, record.stage, record.report = (
            dict(trial.config),
            result["stage"],
            json.loads(result["report"]),
        )
        standing = record.report.pop("standing", None)
        record.standings += [standing] * (record.stage - len(record.standings))
        ended = "failed" if "error" in record.report else "completed"
        self._note(record, ended if record.report.pop("ended") else "running")

    def on_checkpoint(self, iteration: int, trials: Any, trial: Any, checkpoint: Any, **info: Any) -> None:
        self._record(trial).checkpoint = checkpoint.path.removeprefix(f"{self._storage.path}/")
        self._save()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if (
            (record := self._records.get(trial.trial_id))
            and record.status == "running"
            and not self._stopping
        ):
            self._note(record, "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        record, lines = self._record(trial), str(trial.get_error() or "").strip().splitlines()
        record.report = {
            "error": f"Its process died, {_RETRIES + 1} times. {lines[-1] if lines else ''}".strip()
        }
        self._note(record, "failed")

    def _record(self, trial: Any) -> Record:
        if trial.trial_id not in self._records:
            taken = {record.trial for record in self._records.values()}
            mine = (r for r in self._ledger.pending() if r.point == trial.config and r.trial not in taken)
            self._records[trial.trial_id] = next(mine, None) or self._ledger.add(dict(trial.config))
        return self._records[trial.trial_id]

    def _note(self, record: Record, status: str) -> None:
        record.status = status
        try:
            if status in FINISHED:
                self._save()
            self._changed(record)
        except BaseException as error:  # Tune would take it for the trial's own, and try the trial again
            self._fault = self._fault or error

    def _save(self) -> None:
        now = monotonic()
        self._ledger.seconds, self._clock = self._ledger.seconds + now - self._clock, now
        self._ledger.save()


class _Until(tune.Stopper):
    def __init__(self, over: Callable[[], bool]) -> None:
        self._over = over

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its stopper with the experiment, which is never read back."""
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._over()
