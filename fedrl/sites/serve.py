"""`fedrl.serve`: the usual federated trainer, with its agents at sites."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from fedrl.algorithms.federated.placement import Placement
from fedrl.algorithms.federated.policies import PolicyClass
from fedrl.algorithms.federated.server import Server
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.specs import named_agents
from fedrl.algorithms.federated.trainer import FederatedTrainer
from fedrl.algorithms.registry import strategy_class
from fedrl.core.policy import Policy
from fedrl.core.sections import AgentSpec
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError, Interrupted
from fedrl.job.load import JobSource, load_job, with_fresh_code
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.runs.run import Run
from fedrl.runs.watcher import Callback, ProgressCallback, Watcher, watching
from fedrl.sites import DEFAULT_ADDRESS
from fedrl.sites.agreement import Agreement, problem_in
from fedrl.sites.briefing import briefing
from fedrl.storage.directory import SITES_FILE, Result, RunDirectory
from fedrl.storage.location import local_only
from fedrl.transport.grpc.codec import host_of
from fedrl.transport.grpc.connections import Connections
from fedrl.transport.grpc.credentials import read_credentials, write_credentials
from fedrl.transport.grpc.gateway import gateway
from fedrl.transport.grpc.wire_pb2 import Invitation
from fedrl.transport.messages import Transport
from fedrl.transport.quorum import Quorum

PRIVATE_ENV = "the sites' own envs"


def make_credentials(
    job: JobSource, out: str | PathLike[str], *, overrides: Sequence[str] = (), hosts: Sequence[str] = ()
) -> dict[str, Any]:
    """Write a certificate for `hosts` and loopback, and a token for each agent. Returns the files."""
    names = [str(spec.name) for spec in named_agents(_server_job(job, overrides))]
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
    settings, names = loaded.algorithm, [str(spec.name) for spec in named_agents(loaded)]
    assert isinstance(settings, StrategySettings)
    host_of(listen)
    path = local_only(out)
    restarting = (path / SITES_FILE).exists()
    claim = RunDirectory.reopen(path) if restarting else RunDirectory.create(path)
    with claim as directory, watching(callback, progress) as watcher:
        if restarting and (finished := _finished(directory, loaded)):
            return finished
        agreement = Agreement(path / SITES_FILE)
        sites = Connections(names, Quorum(len(names), settings.timeout, settings.quorum), agreement.admit)
        wishes = {
            "wants_network": settings.asks_for_network,
            "wants_dynamics_digest": settings.wants_exploring_starts,
        }
        invitations = [
            Invitation(name=name, number=i, run=agreement.run, **wishes) for i, name in enumerate(names)
        ]
        with gateway(sites, invitations, secrets, listen) as port:
            if listening:
                listening(port)
            try:
                return _federate(loaded, settings, sites, agreement, directory, watcher)
            except Interrupted:
                raise Interrupted("Stopped. The same command goes on, and the sites wait for it.") from None


class _AtSites(Placement):
    hands_back_memory = False

    def __init__(self, job: Job, sites: Connections, agreement: Agreement) -> None:
        assert agreement.agreed
        self._sites, self.specs = sites, named_agents(job)
        self.problem, self.models = problem_in(agreement.agreed), []

    @contextmanager
    def connected(self, server: Server, policies: PolicyClass, address: str | None) -> Iterator[Transport]:
        self._sites.briefings = [briefing(policies, spec) for spec in self.specs]
        yield self._sites


class _SitesTrainer(FederatedTrainer):
    agreement: Agreement

    def agent_policies(self) -> dict[str, Policy]:
        """Sites keep theirs, and tell only the scores."""
        return {}

    def summary(self) -> Metrics:
        changed = self.agreement.agreed and list(self.agreement.agreed.changed_sites)
        return super().summary() | ({"changed_sites": changed} if changed else {})


def _federate(
    job: Job,
    settings: StrategySettings,
    sites: Connections,
    agreement: Agreement,
    directory: RunDirectory,
    watcher: Watcher,
) -> Result:
    # If a restart is refused, the sites wait for the corrected command. Any other failure ends them too.
    restarting = agreement.agreed is not None
    try:
        if not restarting:
            sites.when_joined(agreement.settle)
        placement = _AtSites(job, sites, agreement)
        trainer = _SitesTrainer(strategy_class(settings.name, job.code), settings, job, placement)
        trainer.agreement = agreement
        resolved = job.model_copy(update={"algorithm": trainer.settings})  # as its checkpoints have it
        with Run.opened(resolved, directory, build=lambda _: trainer) as run:
            if not restarting:
                agreement.save()
            restarting = False
            while not run.done:
                watcher.report(run.step(), run.loop.progress())
            result = run.finish()
    except Exception:
        if not restarting:
            sites.dismiss(None)
        raise
    sites.dismiss(trainer.last_call)
    return result


def _finished(directory: RunDirectory, job: Job) -> Result | None:
    """The stored result, if that run has all that the job asks for. Its sites have left."""
    result, begun = Result(directory.read_result()), load_job(directory.job_file)
    result.directory, stored = directory.location, begun.algorithm.model_dump(mode="json")
    asked = job.algorithm.model_dump(mode="json", exclude_unset=True)
    same = all(value in (None, stored.get(key)) for key, value in asked.items())
    same &= all(getattr(job, key) == getattr(begun, key) for key in ("seed", "agents", "stop", "aggregation"))
    return result if result.status == "completed" and same else None


def _server_job(source: JobSource, overrides: Sequence[str]) -> Job:
    """The job without any env or reward, which the server neither needs nor keeps."""
    job = with_fresh_code(load_job(source, overrides, defaults={"env": {"id": PRIVATE_ENV}}))
    shared = job.algorithm.federated and strategy_class(job.algorithm.name, job.code).shared
    if not shared or job.search or job.seeds:
        raise InputError("A server runs one federation with a shared policy, and no search or seeds.")
    if job.stop.gap is not None:
        raise InputError("stop.gap could never be met: a server knows no reward, and so no optimum.")
    specs = [
        AgentSpec(name=spec.name, weight=spec.weight, local_steps=spec.local_steps)
        for spec in named_agents(job)
    ]
    return job.model_copy(update={"env": type(job.env)(id=PRIVATE_ENV), "agents": specs})
