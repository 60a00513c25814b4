"""`fedrl.join`: one agent at a site, on an env and a reward that never leave it."""

import json
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from time import monotonic
from urllib.parse import quote

import numpy as np
from threadpoolctl import threadpool_limits

from fedrl.algorithms.federated.federation import make_server
from fedrl.algorithms.federated.placement import make_agent
from fedrl.algorithms.federated.policies import policy_class
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.federated.specs import ProblemSpec, agent_specs, inspect_env
from fedrl.algorithms.registry import strategy_class
from fedrl.core.trainer import Metrics, Progress
from fedrl.errors import InputError, RunError, exit_as_error
from fedrl.job.fixed import fixed_settings
from fedrl.job.load import JobSource, dump_job, load_job
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.runs.run import facts
from fedrl.runs.sources import file_checksums
from fedrl.runs.watcher import ProgressCallback
from fedrl.sites import DEFAULT_ADDRESS
from fedrl.sites.agreement import introduce
from fedrl.sites.briefing import UNNAMED, briefed
from fedrl.sites.site import SiteParticipant
from fedrl.storage.atomic import write_text
from fedrl.storage.directory import SITE_FILE, Result, RunDirectory
from fedrl.storage.location import local_only
from fedrl.transport.grpc.codec import PROTOCOL, pack, unpack
from fedrl.transport.grpc.credentials import digest, read_credentials
from fedrl.transport.grpc.link import Link, RejoinError
from fedrl.transport.grpc.wire_pb2 import Answer, Hello, Invitation, Task
from fedrl.transport.messages import Call, LostError
from fedrl.user_code import forget_stale, user_modules

_LAST_WORD_SECONDS = 60.0


@masked_errors()
@exit_as_error()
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
    source = job.model_dump(exclude_unset=True) if isinstance(job, Job) else job
    loaded = load_job(source, overrides, defaults={"agents": [{}], "algorithm": {"name": UNNAMED}})
    if loaded.search or loaded.seeds:
        raise InputError("A site takes part in one run, so its job takes no search or seeds.")
    forget_stale(user_modules(loaded))
    secrets = read_credentials(credentials, "site")
    with closing(Link(server, secrets, patience)) as link, ExitStack() as stack, threadpool_limits(1):
        site = _Site(loaded, digest(secrets["token"]), progress, stack)
        if out is not None:
            site.claim(local_only(out))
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
    def __init__(self, job: Job, identity: str, progress: ProgressCallback | None, held: ExitStack) -> None:
        self._own, self._identity, self._progress, self._held = job, identity, progress, held
        self._directory: RunDirectory | None = None
        self._invitation: Invitation | None = None
        self.result: Result | None = None
        self._effort, self._concluded = {"rounds": 0, "env_steps": 0, "train_seconds": 0.0}, b""

    def claim(self, path: Path) -> RunDirectory:
        """A site may come back to its own directory."""
        ours = (path / SITE_FILE).is_file() and (path / SITE_FILE).read_text() == self._identity
        self._directory = self._held.enter_context(
            (RunDirectory.reopen if ours else RunDirectory.create)(path)
        )
        return self._directory

    def attend(self, link: Link) -> Result:
        """One session. Its agent begins with no memory, so no call of the last one can count twice."""
        if (invitation := link.call("Greet", Hello(protocol=PROTOCOL))) != self._invitation:
            self._accept(invitation)
        session = link.call("Join", self._introduction).id
        answer = Answer(session=session)
        with ExitStack() as stack:
            while True:
                task, answer = link.call("Poll", answer), Answer(session=session)
                if task.briefing:
                    participant = stack.enter_context(closing(self._participant(task.briefing, invitation)))
                if task.id and not (task.leave and self._concluded == task.arrays):
                    self._answer(participant, task, answer)
                if task.leave:
                    assert self.result is not None
                    return self.result

    def _accept(self, invitation: Invitation) -> None:
        specs, name = agent_specs(self._own), invitation.name
        named = [spec for spec in specs if spec.name == name or len(specs) == 1]
        if not named:
            raise InputError(f"The token is that of {name}, and the job has no such agent.")
        self._spec = named[0].model_copy(update={"name": name})
        spaces, self._model = inspect_env(self._own, self._spec, invitation.wants_network)
        self._problem = ProblemSpec(spaces, self._model.mask if self._model else None, False)
        directory = self._directory or self.claim(
            Path("runs", f"site-{quote(name, safe='')}-{invitation.run:08x}")
        )

        if (begun := directory.read_sources().get("fingerprint")) == invitation.run:
            directory.note_sources(self._checksums(), True, begun)
        elif begun and (directory.policy_file.exists() or directory.checkpoints.exists()):
            raise InputError(
                f"{directory.path} holds the policy or the memory of another run than this server's. "
                "Check the server's --out, or choose another directory here."
            )
        changed = begun == invitation.run and bool(directory.read_sources()["changed_files"])
        self._introduction = introduce(spaces, self._model, invitation.wants_dynamics_digest)
        self._introduction.changed, self._invitation = changed, invitation

    def _checksums(self) -> dict[str, int]:
        own = self._own.model_copy(update={"agents": [self._spec]})
        arguments = json.dumps([fixed_settings(own)[key] for key in ("env", "agents")], sort_keys=True)
        return {**file_checksums(own), "The site's job": zlib.crc32(arguments.encode())}

    def _participant(self, briefing: str, invitation: Invitation) -> SiteParticipant:
        job, problem = briefed(briefing, self._own, self._spec, self._problem)
        directory, settings, [spec] = self._directory, job.algorithm, agent_specs(job)
        assert directory and isinstance(settings, StrategySettings)
        policies = policy_class(settings, job, problem, 1)
        server = make_server(strategy_class(settings.name, job.code), policies, [invitation.name], np.ones(1))
        directory.begin(dump_job(job), 0)
        write_text(directory.path / SITE_FILE, self._identity)
        if directory.read_sources().get("fingerprint") != invitation.run:
            directory.note_sources(self._checksums(), False, invitation.run)

        def record(scores: Metrics) -> None:
            self.result = directory.write_result(
                {"status": "completed", **facts(job), **self._effort, **scores}
            )

        return SiteParticipant(
            make_agent(policies, invitation.number, spec, self._model, {}), server, directory, record
        )

    def _answer(self, participant: SiteParticipant, task: Task, answer: Answer) -> None:
        answer.task, answer.round, began = task.id, task.round, monotonic()
        try:
            arrays, answer.env_steps = participant.answer(Call(task.method, task.round, unpack(task.arrays)))
        except LostError:
            answer.lost = True
            return
        answer.arrays = pack(arrays)
        self._effort["env_steps"] += answer.env_steps
        self._effort["train_seconds"] += monotonic() - began
        if task.method == "@conclude":
            self._concluded = task.arrays
        elif not task.method.startswith("@"):
            self._effort["rounds"] = task.round + 1
            if self._progress:
                self._progress(Progress(task.round + 1, None, "round", {}))
