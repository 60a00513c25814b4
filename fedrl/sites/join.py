"""`fedrl.join`: one agent at a site, on an env and a reward that never leave it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from time import monotonic

import numpy as np
from threadpoolctl import threadpool_limits

from fedrl.algorithms.federated.agent import Host
from fedrl.algorithms.federated.families import family_for
from fedrl.algorithms.federated.members import Member, agent_entries, member_of
from fedrl.algorithms.federated.messages import ScoreRequest
from fedrl.algorithms.federated.objective import Objective
from fedrl.algorithms.federated.rules import Vector
from fedrl.algorithms.federated.trainer import server_for
from fedrl.core.policy import save_policies
from fedrl.core.sections import AgentSpec
from fedrl.core.trainer import Progress
from fedrl.errors import InputError, RunError
from fedrl.job.load import JobSource, dump_job, load_job
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.runs.run import facts
from fedrl.runs.watcher import ProgressCallback
from fedrl.sites import DEFAULT_ADDRESS, codec
from fedrl.sites.credentials import digest, read_credentials
from fedrl.sites.link import Link, RejoinError
from fedrl.sites.wire_pb2 import Answer, Hello, Seat, Settings, Spaces, Task
from fedrl.storage.atomic import write_text
from fedrl.storage.directory import SITE_FILE, Result, RunDirectory, default_path
from fedrl.storage.location import local_only

_LAST_WORD_SECONDS = 60.0
_OWN_KEYS = {"module", "module_args", "device"}  # of `algorithm`: code and hardware are the site's to choose


@masked_errors()
def join(
    job: JobSource,
    out: str | PathLike[str] | None = None,
    *,
    credentials: str | PathLike[str],
    server: str = DEFAULT_ADDRESS,
    overrides: Sequence[str] = (),
    patience: float = 3600.0,
    progress: ProgressCallback | None = None,
) -> Result:
    """Take part in a federation until it ends, and keep its policy in `out`.

    The job needs only `env`. If it lists several agents, the site is the one that its token names.
    `patience` is how many seconds to wait for a server that is away.
    """
    loaded = load_job(job, overrides, defaults={"agents": [{}], "algorithm": {"name": "fast-fedpg"}})
    secrets = read_credentials(credentials, "site")
    path = default_path(loaded.algorithm.name) if out is None else local_only(out)
    identity, mark = digest(secrets["token"]), path / SITE_FILE
    ours = mark.is_file() and mark.read_text() == identity  # so a site can come back for a longer run
    link = Link(server, secrets, patience)
    with (
        closing(link),
        (RunDirectory.reopen if ours else RunDirectory.create)(path) as directory,
        threadpool_limits(1),
    ):
        site = _Site(loaded, directory, identity, progress)
        while True:
            try:
                return site.attend(link)
            except RejoinError:
                if site.result is not None:  # the server may have finished, and left
                    link.patience = min(patience, _LAST_WORD_SECONDS)
            except RunError:
                if site.result is None:
                    raise
                return site.result


class _Site:
    def __init__(
        self, job: Job, directory: RunDirectory, identity: str, progress: ProgressCallback | None
    ) -> None:
        self._job, self._directory, self._progress = job, directory, progress
        self._identity = identity
        self._introduced: tuple[Seat, Member, Spaces] | None = None
        self.result: Result | None = None
        self._rounds, self._env_steps, self._seconds, self._kept = 0, 0, 0.0, b""

    def attend(self, link: Link) -> Result:
        """One session. An agent keeps nothing from task to task, so a new session loses nothing."""
        seat = link.call("Greet", Hello(protocol=codec.PROTOCOL))
        if self._introduced is None or self._introduced[0] != seat:
            member = member_of(self._job, self._entry(seat), seat.wants_network)
            self._introduced = seat, member, codec.spaces_of(member, seat.wants_dynamics_digest)
        session = link.call("Join", self._introduced[2]).id
        answer, briefed = Answer(session=session), False
        while True:
            task = link.call("Poll", answer)
            answer = Answer(session=session)
            if task.kind == Task.WAIT:
                continue
            if not briefed:
                self._prepare(task.settings, *self._introduced)
                briefed = True
            if task.kind == Task.LEAVE:
                if self._kept != task.parameters:
                    self._answer(task)
                assert self.result is not None
                return self.result
            began = monotonic()
            vector, answer.env_steps = self._answer(task)
            answer.task, answer.round, answer.vector = task.id, task.round, codec.pack(vector)
            self._env_steps, self._seconds = (
                self._env_steps + answer.env_steps,
                self._seconds + monotonic() - began,
            )
            if task.kind == Task.ANCHOR or task.kind == Task.UPDATE:
                self._rounds = task.round + 1
                if self._progress:
                    self._progress(Progress(self._rounds, None, "round", {}))

    def _entry(self, seat: Seat) -> AgentSpec:
        entries = agent_entries(self._job)
        named = [entry for entry in entries if entry.name == seat.name or len(entries) == 1]
        if not named:
            raise InputError(f"The token is that of {seat.name}, and the job has no such agent.")
        return named[0].model_copy(update={"name": seat.name})

    def _prepare(self, settings: Settings, seat: Seat, member: Member, spaces: Spaces) -> None:
        """The server's settings go through the same validation as a job file's."""
        own = self._job.algorithm.model_dump(include=_OWN_KEYS)
        if settings.own_module != bool(own.get("module")):
            raise InputError(
                "The server and this site must both name a torch module in algorithm.module, or neither."
            )
        entry = {**member.entry.model_dump(), "local_steps": settings.own_local_steps or None}
        local = self._job.model_dump(include={"env", "code"})
        job = load_job(
            {
                **local,
                "seed": settings.seed,
                "agents": [entry],
                "algorithm": own | codec.algorithm_in(settings),
            }
        )
        if not (settings.network or settings.own_module):
            job = job.with_algorithm(device="cpu")  # a table has no use for a GPU
        if settings.on_model and member.model is None:
            raise InputError("The federation trains on finite models, and this site's env has none.")
        self._family = family_for(job, codec.terms_in(spaces, settings.on_model, settings.shared_dynamics), 1)
        self._agent = agent = self._family.agent(replace(member, entry=agent_entries(job)[0]), seat.number)
        if self._family.on_model and member.model is not None:
            exact = Objective([member.model], np.ones(1), job.algorithm.gamma, settings.entropy)
            agent.score = lambda request: np.append(
                exact.values(self._family.logits(request.parameters)), np.nan
            )

    def _answer(self, task: Task) -> tuple[Vector, int]:
        request = codec.request_of(task, self._family.start)
        if task.kind in (Task.KEEP, Task.LEAVE) and isinstance(request, ScoreRequest):
            self._kept = task.parameters
            return self._keep(request), 0
        replies = Host({0: self._agent}).ask(request, [0])
        return replies.vectors[0], replies.env_steps

    def _keep(self, request: ScoreRequest) -> Vector:
        family, agent = self._family, self._agent
        key = "value" if family.on_model else "eval_return"
        score, _ = agent.answer(request)
        scores, own = {key: score[0]}, {}
        if rounds := family.settings.personalize:
            alone = server_for(family, [agent.name], np.ones(1))
            [state] = (
                Host({0: agent}).play_alone(alone, {0: alone.start(request.parameters)}, rounds).values()
            )
            score, _ = agent.answer(request._replace(parameters=state.parameters))
            scores[f"personal_{key}"], own[agent.name] = score[0], family.policy(state.parameters)
        self._directory.begin(dump_job(family.job), 0)
        write_text(self._directory.path / SITE_FILE, self._identity)
        save_policies(self._directory.policy_file, family.policy(request.parameters), own)
        effort = {"rounds": self._rounds, "env_steps": self._env_steps, "train_seconds": self._seconds}
        rows = [{"name": agent.name, **scores}]
        self.result = self._directory.write_result(
            {"status": "completed", **facts(family.job), **effort, key: scores[key], "agents": rows}
        )
        return score
