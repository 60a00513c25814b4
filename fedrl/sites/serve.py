"""`fedrl.serve`: the usual federated trainer, with its agents at sites."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from fedrl.errors import InputError, Interrupted
from fedrl.federated.families import Family, family_for
from fedrl.federated.members import Terms, named_entries
from fedrl.federated.messages import Replies, Request, ScoreRequest
from fedrl.federated.placement import Placement
from fedrl.federated.server import Server, ServerState
from fedrl.federated.trainer import FederatedTrainer
from fedrl.job.federated import FederatedSettings
from fedrl.job.load import JobSource, load_job
from fedrl.job.schema import Agent, Job
from fedrl.runs.atomic import replacing
from fedrl.runs.directory import SITES_FILE, Result, RunDirectory
from fedrl.runs.location import local_only
from fedrl.runs.run import Run
from fedrl.runs.trainer import Metrics
from fedrl.runs.watcher import Callback, ProgressCallback, watching
from fedrl.sites import DEFAULT_ADDRESS, codec
from fedrl.sites.credentials import read_credentials, write_credentials
from fedrl.sites.gateway import gateway
from fedrl.sites.switchboard import Switchboard
from fedrl.sites.wire_pb2 import Seat, Spaces, Task
from fedrl_envs.mdp import MDP

PRIVATE_ENV = "the sites' own envs"


def make_credentials(
    job: JobSource, out: str | PathLike[str], *, overrides: Sequence[str] = (), hosts: Sequence[str] = ()
) -> dict[str, Any]:
    """Write a certificate for `hosts` and loopback, and a token for each agent. Returns the files."""
    names = [str(entry.name) for entry in named_entries(_server_job(job, overrides))]
    return write_credentials(names, hosts, Path(out).expanduser())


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
    with claim as directory, watching(directory.path, callback, progress) as watcher:
        if stored.exists() and (finished := _finished(directory, loaded)):
            return finished

        def heed() -> None:
            if watcher.stop.is_set():
                raise Interrupted("Stopped. The same command goes on, and the sites wait for it.")

        board = Switchboard([str(entry.name) for entry in entries], settings.timeout, settings.quorum, heed)
        if stored.exists():
            board.agreed = Spaces.FromString(stored.read_bytes())
        wishes = {
            "wants_network": settings.asks_for_network,
            "wants_dynamics_digest": settings.lr is None and not settings.asks_for_network,
        }
        seats = [Seat(name=entry.name, number=number, **wishes) for number, entry in enumerate(entries)]
        with gateway(board, seats, secrets, listen) as port:
            if listening:
                listening(port)
            sites = _Sites(board, entries, board.agree())
            resolved = family_for(loaded, sites.terms, len(entries)).job  # as its checkpoints have it
            with Run.opened(resolved, directory, build=lambda job: _SitesTrainer(job, sites)) as run:
                assert board.agreed is not None
                with replacing(stored) as draft:
                    draft.write_bytes(board.agreed.SerializeToString())
                while not run.done:
                    heed()
                    watcher.report(run.step(), run.loop.progress())
                result = run.finish()
            board.dismiss(sites.final_task(Task.LEAVE))
            return result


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
        Agent(name=entry.name, weight=entry.weight, local_steps=entry.local_steps)
        for entry in named_entries(job)
    ]
    return job.model_copy(update={"env": type(job.env)(id=PRIVATE_ENV), "agents": entries})


class _Sites:
    """The roster and the placement of agents that dial in."""

    def __init__(self, board: Switchboard, entries: list[Agent], terms: Terms) -> None:
        self.board, self.entries, self.terms = board, entries, terms
        self.models: list[MDP] = []
        self.final: ScoreRequest | None = None

    def placed(
        self, server: Server, family: Family, address: str | None
    ) -> AbstractContextManager[Placement]:
        if len(family.start) > codec.MAX_PARAMETERS:
            raise InputError(
                f"The policy has {len(family.start):,} parameters, and sites take {codec.MAX_PARAMETERS:,}."
            )
        self._server = server
        self.board.brief([codec.settings_of(family, entry.local_steps) for entry in self.entries])
        return nullcontext(self)

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        due = codec.SCORES if isinstance(request, ScoreRequest) else request.parameters
        return self.board.ask(codec.task_of(request), agents, due)

    def final_task(self, kind: Any) -> Task:
        assert self.final is not None
        task = codec.task_of(self.final)
        task.kind = kind
        return task

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        return self._server.play(state, self, until)

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        raise AssertionError("Sites personalise by themselves, and keep the outcome.")


class _SitesTrainer(FederatedTrainer):
    def __init__(self, job: Job, sites: _Sites) -> None:
        super().__init__(job, sites)
        self._sites = sites

    def conclude(self) -> None:
        """Hand each site the final policy."""
        self._sites.final = self.judge.request(self.state.parameters, self.job.evaluation, final=True)
        task = self._sites.final_task(Task.KEEP)
        replies = self._sites.board.ask(task, range(len(self.server.names)), codec.SCORES)
        self._personal = dict(zip(replies.agents.tolist(), replies.vectors[:, 0].tolist(), strict=True))

    def summary(self) -> Metrics:
        summary = super().summary()
        for number, row in enumerate(summary["agents"] if self.settings.personalize else ()):
            row[f"personal_{self.judge.key}"] = self._personal.get(number)
        return summary
