"""`fedrl.serve`: the usual federated trainer, with its agents at sites."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from fedrl.algorithms.federated.families import family_for
from fedrl.algorithms.federated.members import named_entries
from fedrl.algorithms.federated.settings import FederatedSettings
from fedrl.algorithms.federated.trainer import FederatedTrainer
from fedrl.core.sections import AgentSpec
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError, Interrupted
from fedrl.job.load import JobSource, load_job
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.runs.run import Run
from fedrl.runs.watcher import Callback, ProgressCallback, Watcher, watching
from fedrl.sites import DEFAULT_ADDRESS, codec
from fedrl.sites.credentials import read_credentials, write_credentials
from fedrl.sites.gateway import gateway
from fedrl.sites.roster import Sites
from fedrl.sites.switchboard import Switchboard
from fedrl.sites.wire_pb2 import Seat, Spaces
from fedrl.storage.atomic import replacing
from fedrl.storage.directory import SITES_FILE, Result, RunDirectory
from fedrl.storage.location import local_only

PRIVATE_ENV = "the sites' own envs"


def make_credentials(
    job: JobSource, out: str | PathLike[str], *, overrides: Sequence[str] = (), hosts: Sequence[str] = ()
) -> dict[str, Any]:
    """Write a certificate for `hosts` and loopback, and a token for each agent. Returns the files."""
    names = [str(entry.name) for entry in named_entries(_server_job(job, overrides))]
    return write_credentials(names, hosts, Path(out).expanduser())


@masked_errors()
def serve(
    job: JobSource,
    out: str | PathLike[str],
    *,
    credentials: str | PathLike[str],
    listen: str = DEFAULT_ADDRESS,
    overrides: Sequence[str] = (),
    callback: Callback | None = None,
    progress: ProgressCallback | None = None,
    listening: Callable[[int], object] | None = None,
) -> Result:
    """Run a federation's server. The same call goes on with a run that `out` holds already.

    `listening` is called with the port, which the system picks if `listen` has port 0.
    """
    loaded, secrets = _server_job(job, overrides), read_credentials(credentials, "server")
    settings, entries = loaded.algorithm, named_entries(loaded)
    assert isinstance(settings, FederatedSettings)
    codec.host_of(listen)
    path = local_only(out)
    stored = path / SITES_FILE
    claim = RunDirectory.reopen(path) if stored.exists() else RunDirectory.create(path)
    with claim as directory, watching(callback, progress) as watcher:
        if stored.exists() and (finished := _finished(directory, loaded)):
            return finished

        names = [str(entry.name) for entry in entries]
        board = Switchboard(names, settings.timeout, settings.quorum, partial(_heed, watcher))
        if stored.exists():
            board.agreed = Spaces.FromString(stored.read_bytes())
        with gateway(board, _seats(names, settings), secrets, listen) as port:
            if listening:
                listening(port)
            return _federate(loaded, entries, board, directory, watcher)


def _federate(
    job: Job, entries: list[AgentSpec], board: Switchboard, directory: RunDirectory, watcher: Watcher
) -> Result:
    # If a restart is refused, the sites wait for the corrected command. Any other failure ends them too.
    restarting = board.agreed is not None
    try:
        sites = Sites(board, entries, board.agree())
        resolved = family_for(job, sites.terms, len(entries)).job  # as its checkpoints have it
        with Run.opened(resolved, directory, build=partial(FederatedTrainer, roster=sites)) as run:
            restarting = False
            assert board.agreed is not None
            with replacing(directory.path / SITES_FILE) as draft:
                draft.write_bytes(board.agreed.SerializeToString())
            while not run.done:
                _heed(watcher)
                watcher.report(_step(run), run.loop.progress())
            result = run.finish()
    except Exception:
        if not restarting:
            board.dismiss(None)
        raise
    sites.dismiss()
    return result


def _step(run: Run) -> list[Metrics]:
    """A stop cuts short the wait for a site, and so the step. What came before the step is saved."""
    before = run.loop.get_state()
    try:
        return run.step()
    except Interrupted:
        run.loop.set_state(before)
        run.save()
        raise


def _heed(watcher: Watcher) -> None:
    if watcher.stop.asked:
        raise Interrupted("Stopped. The same command goes on, and the sites wait for it.")


def _seats(names: list[str], settings: FederatedSettings) -> list[Seat]:
    network = settings.asks_for_network
    wishes = {"wants_network": network, "wants_dynamics_digest": settings.lr is None and not network}
    return [Seat(name=name, number=number, **wishes) for number, name in enumerate(names)]


def _finished(directory: RunDirectory, job: Job) -> Result | None:
    """The stored result, if that run has all that the job asks for. Its sites have left."""
    result, begun = Result(directory.read_result()), load_job(directory.job_file)
    result.directory = directory.location
    asked = {key: value for key, value in job.algorithm if key in job.algorithm.model_fields_set}
    same = all(value in (None, getattr(begun.algorithm, key)) for key, value in asked.items())
    same &= (job.seed, job.agents, job.stop) == (begun.seed, begun.agents, begun.stop)
    return result if result.status == "completed" and same else None


def _server_job(source: JobSource, overrides: Sequence[str]) -> Job:
    """The job without any env or reward, which the server neither needs nor keeps."""
    job = load_job(source, overrides, defaults={"env": {"id": PRIVATE_ENV}})
    if job.algorithm.name not in ("fast-fedpg", "fedavg-pg") or job.search or job.seeds:
        raise InputError("A server runs one job of fast-fedpg or fedavg-pg, with no search or seeds.")
    if job.stop.gap is not None:
        raise InputError("stop.gap could never be met: a server knows no reward, and so no optimum.")
    entries = [
        AgentSpec(name=entry.name, weight=entry.weight, local_steps=entry.local_steps)
        for entry in named_entries(job)
    ]
    return job.model_copy(update={"env": type(job.env)(id=PRIVATE_ENV), "agents": entries})
