"""Tune's searchers and schedulers, with what an earlier attempt at the search has taught them."""

import math
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from fedrl.search.objective import OBJECTIVE
from fedrl.search.trial_store import FINISHED, TrialStore


def searcher_for(store: TrialStore, at_once: int | None) -> Any:
    space = store.space
    points = [record.point for record in store.pending()]
    if space.method != "optuna":
        return BasicVariantGenerator(points_to_evaluate=points, max_concurrent=at_once or 0)
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (space.job.seed + len(store.records)) % 2**32  # a resumed search does not repeat its draws
    searcher = OptunaSearch(
        space.domains(grids=False), OBJECTIVE, "max", points_to_evaluate=points, seed=seed
    )
    for record in store.records:
        if record.status in FINISHED and record.report.get(OBJECTIVE) is not None:
            searcher.add_evaluated_point(record.point, record.report[OBJECTIVE])
    return searcher


def scheduler_for(store: TrialStore) -> Any:
    space = store.space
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
    for record in store.records:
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
