"""One job on several seeds: a run directory for each, and one summary."""

import logging
import os
from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from statistics import fmean, median, stdev
from typing import NamedTuple

from fedrl.core.trainer import Metrics, Progress
from fedrl.errors import InputError, RunError
from fedrl.job.load import dump_job
from fedrl.job.schema import Job
from fedrl.runs.loop import Loop
from fedrl.runs.parallel import in_parallel
from fedrl.runs.reporting import leave_report
from fedrl.runs.run import Run, check_resumable, facts
from fedrl.runs.sources import file_checksums
from fedrl.runs.watcher import Watcher
from fedrl.runtime.session import session
from fedrl.stopping import check_stop
from fedrl.storage.directory import Result, RunDirectory
from fedrl.text import scores_of
from fedrl.user_code import user_modules

log = logging.getLogger("fedrl")

AVERAGED = (
    "value",
    "value_within_limit",
    "optimal_value",
    "gap",
    "gap_closed",
    "baseline_gap_closed",
    "eval_return",
    "success_rate",
)
SUMMED = ("train_seconds", "rounds", "iterations", "episodes", "env_steps", "updates", "cut_episodes")


class News(NamedTuple):
    """What a seed's run has done since it was last asked."""

    seed: int
    rows: list[Metrics]
    progress: Progress | None = None
    result: Metrics | None = None


def seed_jobs(job: Job) -> list[Job]:
    return [
        job.model_copy(update={"seed": job.seed + offset, "seeds": None}) for offset in range(job.seeds or 1)
    ]


def run_seed(job: Job, parent: Path, address: str | None = None) -> Generator[News]:
    """Train one seed, or go on with it. Closing the generator leaves a checkpoint. A failure is a result."""
    try:
        with (
            RunDirectory.claim(parent / f"seed-{job.seed}") as directory,
            Run.opened(job, directory, address) as run,
        ):
            while not run.done:
                try:
                    yield News(job.seed, run.step(), run.loop.progress())
                except GeneratorExit:
                    return
            result = dict(run.finish())
    except Exception as error:
        result = {"status": "failed", "error": str(error) or type(error).__name__}
        result["bad_input"] = isinstance(error, InputError)
    yield News(job.seed, [], result=result)


def check_seeds(job: Job, parent: Path) -> bool:
    """Refuse the job if one of its seeds cannot go on. Returns whether any has trained."""
    runs = [(one, RunDirectory(parent / f"seed-{one.seed}")) for one in seed_jobs(job)]
    return sum(check_resumable(one, run) for one, run in runs if run.job_file.exists()) > 0


def train_seeds(job: Job, directory: RunDirectory, address: str | None, watcher: Watcher) -> Result:
    job = Loop.outline(job).job
    trained = check_seeds(job, directory.path)
    directory.begin(dump_job(job), 0)
    directory.note_sources(file_checksums(job), trained)
    directory.write_result({"status": "running", **facts(job)})
    jobs = seed_jobs(job)
    try:
        with closing(_news(jobs, directory.path, address)) as stream:
            results = _results(stream, jobs, watcher)
    except BaseException:
        directory.write_result({"status": "interrupted", **facts(job)})
        raise

    failed = {
        seed: result["error"] for seed, result in sorted(results.items()) if result["status"] == "failed"
    }
    status = "failed" if failed else "completed"
    summary = directory.write_result({"status": status, **facts(job), **summarise(results)})
    leave_report(directory.path)
    if failed:
        seed = min(failed)
        raise (InputError if all(result.get("bad_input") for result in results.values()) else RunError)(
            f"{len(failed)} of {len(jobs)} seeds failed in {directory.path}. Seed {seed}: {failed[seed]}"
        )
    return summary


def summarise(results: dict[int, Metrics]) -> Metrics:
    """Scores are means over the seeds, with their `spread`. Counts and times are totals."""
    summary: Metrics = {"spread": {}}
    for key in (*AVERAGED, *SUMMED):
        values = scores_of(list(results.values()), key)
        if values and key in SUMMED:
            summary[key] = sum(values)
        elif values:
            summary[key] = fmean(values)
            deviation = stdev(values) if len(values) > 1 else 0.0
            summary["spread"][key] = {
                "min": min(values),
                "median": median(values),
                "max": max(values),
                "std": deviation,
            }
    kept = ("status", "stopped_by", "error", *AVERAGED, *SUMMED)
    summary["seeds"] = [
        {"seed": seed, **{key: result[key] for key in kept if key in result}}
        for seed, result in sorted(results.items())
    ]
    return summary


def _results(stream: Iterable[News], jobs: list[Job], watcher: Watcher) -> dict[int, Metrics]:
    """Tell the watcher how the seeds are doing, and return their results."""
    results: dict[int, Metrics] = {}
    shares = dict.fromkeys((job.seed for job in jobs), 0.0)
    for news in stream:
        if news.result is not None:
            results[news.seed], shares[news.seed] = news.result, 1.0
        elif news.progress and news.progress.budget:
            shares[news.seed] = min(news.progress.position / news.progress.budget, 0.99)
        latest = news.progress.metrics if news.progress else news.result or {}
        progress = Progress(len(results), len(jobs), "seed", latest, fmean(shares.values()))
        watcher.report([{"seed": news.seed, **row} for row in news.rows], progress)
        if len(results) < len(jobs):
            check_stop()
    return results


def _news(jobs: list[Job], parent: Path, address: str | None) -> Generator[News]:
    """Seeds share the cores, unless one run spreads over them by itself, or was told to stay in process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs[0].fits_one_process:
        jobs = [job.in_one_process() for job in jobs]
        if min(cores, len(jobs)) > 1 or address is not None:
            yield from in_parallel(
                run_seed, {f"seed {job.seed}": (job, parent) for job in jobs}, jobs[0], address, parent
            )
            return
    shared_ray = jobs[0].algorithm.needs_ray(jobs[0].resources)  # else each seed would start its own
    with session(address, user_modules(jobs[0])) if shared_ray else nullcontext():
        for job in jobs:
            yield from run_seed(job, parent, address)
