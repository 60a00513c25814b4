"""Running a trial store's pending trials on Tune."""

import math
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from ray import tune

from fedrl.core.environments import env_spec
from fedrl.job.schema import Job
from fedrl.runs.watcher import Watcher
from fedrl.runtime.environment import exported
from fedrl.runtime.resources import total_cpus
from fedrl.runtime.tune import trials_on_idle_workers
from fedrl.search.callback import RETRIES, TrialStoreCallback
from fedrl.search.objective import Objective
from fedrl.search.searchers import scheduler_for, searcher_for
from fedrl.search.storage import Shared
from fedrl.search.trial import Trial, TrialContext, key_of
from fedrl.search.trial_store import Record, TrialStore
from fedrl.silence import silenced

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",  # for a trial that is stuck in native code
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the trial store is what a search resumes from
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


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


def bundles_of(jobs: list[Job], seeds: int) -> list[dict[str, float]]:
    """What one trial reserves."""
    resources = jobs[0].resources
    on_gpu = any(dict(job.algorithm).get("device", "cpu") != "cpu" for job in jobs)
    main = {"CPU": resources.cpus or 1.0, "GPU": resources.gpus or float(on_gpu)}
    return [main, *[{"CPU": resources.cpus or 1.0}] * (resources.env_runners * seeds)]


def run_trials(
    store: TrialStore,
    objective: Objective,
    bundles: list[dict[str, float]],
    storage: Shared,
    watcher: Watcher,
    changed: Callable[[Record], None],
) -> None:
    """Call this inside a Ray session. `changed` hears of each trial that begins, reports or ends."""
    space, pending = store.space, store.pending()
    count = len(pending) + space.trials - min(len(store.records), space.trials)
    seconds = space.tune.seconds - store.seconds if space.tune.seconds else math.inf
    if not count or seconds <= 0:
        return
    at_once = space.tune.parallel or max(int(total_cpus() / sum(bundle["CPU"] for bundle in bundles)), 1)
    checkpoints = {
        key_of(record.point): tune.Checkpoint(f"{storage.path}/{record.checkpoint}", storage.filesystem)
        for record in pending
        if record.checkpoint and storage.exists(record.checkpoint)
    }
    callback = TrialStoreCallback(store, storage, watcher, changed, seconds)
    context = TrialContext(
        space, objective, env_spec(space.job), checkpoints, partial(storage.exists, callback.stop_file)
    )
    limited = space.tune.parallel or (at_once if space.method == "optuna" else None)
    if space.tune.scheduler == "pbt":
        at_once, limited = count, None  # the whole population takes turns
    quiet = silenced("ray", "ray.tune", "ray.train", "ray.air")  # Tune logs what the trial store records
    with quiet, trials_on_idle_workers(), exported({**_SETTINGS, "TUNE_MAX_PENDING_TRIALS_PG": str(at_once)}):
        try:
            tune.run(
                tune.with_parameters(Trial, context=context),
                name=secrets.token_hex(4),
                storage_path=storage.path,
                storage_filesystem=storage.filesystem,
                config={} if space.method == "optuna" else space.domains(grids=False),
                search_alg=searcher_for(store, limited),
                max_concurrent_trials=limited if space.method == "optuna" else None,
                scheduler=scheduler_for(store),
                num_samples=count,
                resources_per_trial=tune.PlacementGroupFactory(bundles),
                reuse_actors=True,
                max_failures=RETRIES,
                checkpoint_config=tune.CheckpointConfig(
                    num_to_keep=4 if space.tune.scheduler == "pbt" else 2
                ),
                trial_dirname_creator=lambda trial: trial.trial_id,
                stop=_Until(callback.over),
                callbacks=[callback],
                raise_on_failed_trial=False,
                verbose=0,
            )
        finally:
            callback.close()
