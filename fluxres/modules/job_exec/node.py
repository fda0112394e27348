"""The runs that this rank holds. They go on whether or not anybody watches them."""

import asyncio
import contextlib
import errno
import math
import struct
from collections.abc import Callable
from functools import partial

from fluxres.broker.module import Context, Request, rpc
from fluxres.client.reconnect import Retry
from fluxres.config.access import imp_socket
from fluxres.config.jobs import job_settings
from fluxres.messages.exec import CloseInput, FindInputMark, InputMark, Key, Prepare, Resize, Settle
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import EMPTY
from fluxres.modules.job_exec.continuity import Continuity
from fluxres.modules.job_exec.forker import Forker
from fluxres.modules.job_exec.hardware import Hardware
from fluxres.modules.job_exec.kept_output import KeptOutput
from fluxres.modules.job_exec.links import link_plan
from fluxres.modules.job_exec.output import Outputs
from fluxres.modules.job_exec.owners import Owners
from fluxres.modules.job_exec.planning import NodeFacts
from fluxres.modules.job_exec.protocol import AskAge, Audit, HeldRun, Progress, Watch
from fluxres.modules.job_exec.recent import RecentSet
from fluxres.modules.job_exec.run import KILLED, Host, Run
from fluxres.modules.job_exec.shells import Listener, Reports, Shell, ShellPool
from fluxres.shell.plan import Result
from fluxres.wire import jobio

_AGE_QUESTIONS = 20
_AUDIT_S = 0.5
_AUDIT_FINISHED_S = 300.0  # Only for the rare run whose release was lost.


class Node:
    def __init__(self, context: Context, forker: Forker, hardware: Hardware) -> None:
        settings, rank, clock = context.config.settings, context.rank, context.clock
        self._context, self._hardware = context, hardware
        self._folder = folder = f"{settings.rundir}/exec-{rank}"
        # Whether a later broker could find this one's shells.
        self._may_restart = context.tree.is_system_instance and not settings.has_temporary_rundir
        kept = KeptOutput(f"{context.statedir}/output-{rank}")
        self._owners = Owners(context.client)
        self.outputs = Outputs(folder, kept, self._is_running, self._owners)
        self._shells = ShellPool(folder, forker, self._patience_s)
        self._host = Host(rank, clock, self._shells, self.outputs, self._warn, self._may_restart)
        self._continuity = Continuity(folder, clock, is_kept=self._may_restart)
        self._runs: dict[Key, Run] = {}
        self._beginning: dict[Run, asyncio.Task[None]] = {}  # Those that have no shell yet.
        self._audit_at: dict[Run, float] = {}  # For the runs that nobody watches.
        self._leftovers: set[Run] = set()  # Unwatched runs that are being ended.
        self._warnings: RecentSet[str] = RecentSet()
        self._auditing: asyncio.Task[None] | None = None
        self._is_stopping = self._is_detached = False
        hardware.on_change = self._wake_beginning_runs

    def _patience_s(self) -> float:
        config = self._context.config.site.config
        return job_settings(config).reattach_timeout_s if self._may_restart else 0.0

    async def adopt(self) -> None:
        """Take up the runs and the output that this rank's earlier brokers left."""
        self._shells.adopt(self._adopt_run, self._continuity.restart)
        await self._shells.has_adopted.wait()
        await self.outputs.adopt()

    def _adopt_run(self, key: Key, note: object, reports: Reports, shell: Shell) -> Listener:
        if (run := self._runs.get(key)) is None:
            run = self._runs[key] = Run(self._host, Watch(key, EMPTY))
            self._audit_after(run, _AUDIT_S / 2)
        elif task := self._beginning.pop(run, None):
            task.cancel()
        return run.adopt(note, reports, shell)

    def watch(self, watch: Watch, watcher: Callable[[Progress], None]) -> Run:
        """Start the run or take it up. `watcher` may be called before this returns."""
        run = self._runs.get(watch.key)
        if is_new := run is None:
            run = self._runs[watch.key] = Run(self._host, watch)
        assert run is not None
        self._audit_at.pop(run, None)
        run.watchers.add(watcher)
        run.update(watch)
        if not is_new:
            watcher(run.progress)
        elif self._is_stopping:
            if not self._is_detached:  # Or else the next broker is asked.
                run.fail("node-failure", "its exec module was stopped")
                run.finish(KILLED._replace(all_dead=not watch.resume))
        elif watch.resume or not self._may_start(watch):
            self._beginning[run] = self._context.spawn(self._begin_later(run, watch))
        else:
            run.begin(self._facts(watch))
        return run

    def unwatch(self, run: Run, watcher: Callable[[Progress], None]) -> None:
        run.watchers.discard(watcher)
        if not run.watchers and run.key in self._runs:
            self._audit_after(run, _AUDIT_FINISHED_S if run.is_finished else _AUDIT_S / 2)

    def _audit_after(self, run: Run, wait_s: float) -> None:
        self._audit_at[run] = self._context.clock.monotonic() + wait_s
        if self._auditing is None and not self._is_stopping:
            self._auditing = self._context.spawn(self._audit_unwatched())

    def release(self, key: Key) -> None:
        """A run that is still alive is left to the audit."""
        if (run := self._runs.get(key)) and run.is_finished:
            self._forget(run)

    def _forget(self, run: Run) -> None:
        self._runs.pop(run.key, None)
        self._audit_at.pop(run, None)
        run.release()

    def running_jobs(self) -> list[int]:
        return sorted({job_id for (job_id, _), run in self._runs.items() if not run.is_finished})

    def _is_running(self, key: Key) -> bool:
        return key in self._runs and not self._runs[key].is_finished

    def _facts(self, watch: Watch) -> NodeFacts:
        settings, rank = self._context.config.settings, self._context.rank
        return NodeFacts(
            rank,
            settings.uri(rank),
            bool(settings.site.simulate),
            settings.open_files,
            self._hardware.devices.cpus,
            self._hardware.gpus,
            partial(link_plan, settings, watch),
            self.outputs.path_of(watch.key, keep=bool(watch.start and watch.start.keep)),
            f"{self._folder}/jobtmp-{watch.key[0]}",
            settings.site.config.get("exec", {}).get(
                "sdexec-constrain-resources", self._may_restart
            ),
            imp_socket(settings.site.config),
        )

    def _may_start(self, watch: Watch) -> bool:
        """A run with GPUs waits for hwloc, since a guess could give two jobs one device."""
        if self._hardware.is_known or watch.start is None:
            return True
        return self._hardware.is_overdue and not any(
            "gpu" in entry["children"] for entry in watch.start.R["execution"]["R_lite"]
        )

    def _wake_beginning_runs(self) -> None:
        for run in self._beginning:
            run.changed.notify()

    async def _begin_later(self, run: Run, watch: Watch) -> None:
        self._hardware.find()
        if watch.resume:
            await self._shells.has_adopted.wait()  # If a shell has the run, this task is canceled.
        if watch.resume and not await self._never_began(run.key):
            run.fail("node-failure", "its tasks did not survive a restart of the broker")
            run.finish(KILLED)
        else:
            if watch.start:
                self._prepare_shells()
            while not (run.is_ending or self._may_start(watch)):
                await run.changed.wait()
            run.begin(self._facts(watch))
        del self._beginning[run]

    async def _never_began(self, key: Key) -> bool:
        """A run is held until its end is on disk, so one that began is known, unless it is old."""
        retry, question = Retry(give_up_s=math.inf), AskAge(key, self._context.rank)
        for _ in range(_AGE_QUESTIONS):
            while True:
                async with retry:
                    memory_s = self._continuity.age_s
                    age_s = (await self._context.client.call(question, rank=0)).age_s
                    break
            if age_s is None or age_s > self._continuity.age_s:
                return False
            if age_s < memory_s:
                return True
            await asyncio.sleep(_AUDIT_S)  # The answer took too long to tell which is older.
        return False

    async def _audit_unwatched(self) -> None:
        while self._audit_at:
            await asyncio.sleep(_AUDIT_S)
            now = self._context.clock.monotonic()
            with contextlib.suppress(OSError):  # Rank 0 will be back.
                await self._audit([run for run, at in self._audit_at.items() if at <= now])
        self._auditing = None

    async def _audit(self, runs: list[Run]) -> None:
        """End and drop those of `runs` that the job manager does not want."""
        if not runs:
            return
        held = [HeldRun(run.key, run.name, not run.is_finished) for run in runs]
        verdict = await self._context.client.call(Audit(self._context.rank, held), rank=0)
        unwanted = set(verdict.keys)
        if verdict.may_be_wanted_again:
            self._continuity.restart()
        for run in runs:
            if run.key not in unwanted:
                if run.is_finished and run in self._audit_at:
                    self._audit_at[run] = self._context.clock.monotonic() + _AUDIT_FINISHED_S
            elif run not in self._leftovers:
                self._leftovers.add(run)
                self._audit_at.pop(run, None)
                self._context.spawn(self._end_leftover(run))

    async def _end_leftover(self, run: Run) -> None:
        run.end()
        await _finishing(run)
        self._forget(run)
        self._leftovers.remove(run)

    @rpc(Settle)
    async def settle(self, _: Settle) -> None:
        await self._shells.has_adopted.wait()
        try:
            await self._audit([run for run in self._runs.values() if not run.is_finished])
        except OSError as error:
            raise OSError(errno.EAGAIN, describe(error)) from None
        for run in list(self._leftovers):
            await _finishing(run)

    @rpc(Prepare)
    def prepare(self, _: Prepare) -> None:
        self._hardware.find()
        self._prepare_shells()

    def _prepare_shells(self) -> None:
        with contextlib.suppress(OSError):  # The first job will fail, and say why.
            self._shells.prepare()

    @rpc("input", guests=True)
    async def input(self, request: Request) -> None:
        try:
            key, offset, data, number = jobio.unpack_input(request.message.payload or b"")
        except struct.error:
            raise OSError(errno.EPROTO, "exec.input: the payload is too short") from None
        if len(data) > jobio.MAX_INPUT_BYTES:
            raise InputError(f"send up to {jobio.MAX_INPUT_BYTES} bytes of input at a time")
        await self._owners.check(key, request)
        await self._run_of(key).feed(offset, data, number)

    @rpc(FindInputMark, guests=True)
    async def input_mark(self, query: FindInputMark, request: Request) -> InputMark:
        await self._owners.check(query.key, request)
        return self._run_of(query.key).input_mark

    @rpc(CloseInput, guests=True)
    async def close_input(self, order: CloseInput, request: Request) -> None:
        await self._owners.check(order.key, request)
        await self._run_of(order.key).close_input(order.tasks)

    @rpc(Resize, guests=True)
    async def resize(self, resize: Resize, request: Request) -> None:
        await self._owners.check(resize.key, request)
        size = (min(count, 2**16 - 1) for count in (resize.rows, resize.columns))
        self._run_of(resize.key).send("resize", *size)

    def _run_of(self, key: Key) -> Run:
        if (run := self._runs.get(key)) is None:
            raise OSError(errno.ESRCH, f"job {key[0]} does not run on this rank")
        return run

    def _warn(self, text: str) -> None:
        """Each warning is logged once, whichever cgroup it names."""
        if (gist := text.partition(" (")[0]) not in self._warnings:
            self._warnings.add(gist)
            self._context.log.warning("%s", text)

    async def stop(self) -> None:
        """A broker that may be back leaves its runs to their shells. Otherwise they are ended."""
        self._is_stopping = True
        if self._patience_s() and self._context.lifecycle.may_return:
            self._is_detached = True
            for task in self._beginning.values():
                task.cancel()
            if self._context.lifecycle.failure and not self._context.tree.has_joined:
                self._shells.disown()
        else:
            self._continuity.end()
            await self._end_all()
        self._shells.close(for_good=not self._is_detached)

    async def _end_all(self) -> None:
        runs = [run for run in self._runs.values() if not run.is_finished]
        for run in runs:
            run.fail("node-failure", "its exec module was stopped")
            run.end()
            if task := self._beginning.pop(run, None):
                task.cancel()
                run.finish(Result(all_dead=False))
        for run in runs:
            await _finishing(run)


async def _finishing(run: Run) -> None:
    while not run.is_finished:
        await run.changed.wait()
