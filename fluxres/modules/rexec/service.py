"""The subprocess server of RFC 42. Its commands end when it is unloaded."""

import asyncio
import errno
import os
import signal
import weakref
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from fluxres.broker.module import Context, Module, Request, rpc, stream
from fluxres.messages import rexec as msg
from fluxres.model.errors import InputError, quote
from fluxres.modules.rexec.command import RunningCommand
from fluxres.process.run import Outcome, check_command
from fluxres.wire.message import ROLE_LOCAL

MAX_COMMANDS = 128

_OPTIONS = ("stdout_LINE_BUFFER", "stderr_LINE_BUFFER", "stdin_BUFSIZE")
_STDIO_FALLTHROUGH = 1


@dataclass
class _Background:
    is_waitable: bool
    logger: "asyncio.Task[None] | None"  # It reads the output. None while a client is attached.
    is_awaited: bool = False


class RexecModule(Module):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._running: dict[RunningCommand, asyncio.Task[None]] = {}
        self._background: dict[RunningCommand, _Background] = {}
        # By client and matchtag. An entry goes when its stream does, even one that never began.
        self._by_request = weakref.WeakValueDictionary[tuple[str, int], RunningCommand]()

    @stream(msg.Exec)
    def run(self, ask: msg.Exec, request: Request) -> AsyncGenerator[msg.Response, None]:
        """Not itself a generator, since a write may come before a generator's first step."""
        if ask.flags & msg.WAITABLE:
            raise InputError("a stream tells its own end, so only a background command is waitable")
        command = self._new_command(ask, request)
        self._by_request[request.sender, request.message.matchtag] = command
        return self._run(command, ask.flags)

    async def _run(self, command: RunningCommand, flags: int) -> AsyncGenerator[msg.Response, None]:
        self._start(command)
        try:
            async with aclosing(command.responses()) as responses:
                async for response in responses:
                    if _is_wanted(response, flags):
                        yield response
        finally:
            self._forget(command)

    @rpc(msg.Exec)
    async def run_in_background(self, ask: msg.Exec, request: Request) -> msg.Response:
        command = self._new_command(ask, request)
        command.write(b"", eof=True)
        self._start(command)
        try:
            async with aclosing(command.responses()) as responses:
                started = await anext(responses)
        except BaseException:
            self._forget(command)
            raise
        self._background[command] = _Background(bool(ask.flags & msg.WAITABLE), None)
        self._detach(command)
        return started

    @rpc(msg.Write)
    def write(self, ask: msg.Write, request: Request) -> None:
        command = self._by_request.get((request.sender, ask.matchtag))
        if command and ask.io.stream == "stdin":
            command.write(ask.io.to_bytes(), eof=ask.io.eof)

    @rpc(msg.Kill)
    def kill(self, ask: msg.Kill, request: Request) -> None:
        self._check_local(request)
        command = self._find(ask.pid, ask.label)
        if not 0 <= ask.signum < signal.NSIG:
            raise InputError(f"{ask.signum} is not a signal's number")
        if command.status is None:
            os.killpg(command.pid, ask.signum)

    @stream(msg.Attach)
    async def attach(self, ask: msg.Attach, request: Request) -> AsyncGenerator[msg.Response, None]:
        self._check_local(request)
        command = self._find(ask.pid, ask.label, errno.ENOENT)  # As RFC 42 says.
        if (background := self._background.get(command)) is None or background.logger is None:
            raise OSError(errno.EBUSY, f"process {command.pid} has a client already")
        background.logger.cancel()
        background.logger = None
        try:
            yield msg.Response("attached", command.pid, cmd=command.command)
            async with aclosing(command.responses()) as responses:
                async for response in responses:
                    if _is_wanted(response, ask.flags):
                        yield response
            self._forget(command)
        finally:
            self._detach(command)

    @rpc(msg.Wait)
    async def wait(self, ask: msg.Wait) -> msg.Ending:
        command = self._find(ask.pid, ask.label)
        if (background := self._background.get(command)) is None or not background.is_waitable:
            raise InputError(f"process {command.pid} was not started with --waitable")
        if background.is_awaited or background.logger is None:
            raise InputError(f"process {command.pid} has a client attached, or one that waits")
        background.is_awaited = True
        try:
            await asyncio.wait([self._running[command]])
        finally:
            background.is_awaited = False
        self._forget(command)
        if command.status is None:
            raise OSError(errno.ECHILD, f"process {command.pid} was lost: see 'fluxres dmesg'")
        return msg.Ending(command.status)

    @rpc(msg.List)
    def list_(self, _: msg.List) -> msg.Processes:
        return msg.Processes(
            self.rank,
            [
                msg.Process(
                    one.pid,
                    one.command.cmdline[0],
                    one.command.label or "",
                    "R" if one.status is None else "Z",
                )
                for one in self._running
                if one.pid
            ],
        )

    def _check_local(self, request: Request) -> None:
        """Where users share the nodes, one node's broker must not give a shell on the head node."""
        is_shared = self.context.config.settings.allows("allow-guest-user")
        if self.rank == 0 and is_shared and not request.message.rolemask & ROLE_LOCAL:
            text = "with access.allow-guest-user, only rank 0's own clients run commands there"
            raise OSError(errno.EPERM, f"{text}: log in to it, or add --exclude 0")

    def _new_command(self, ask: msg.Exec, request: Request) -> RunningCommand:
        self._check_local(request)
        cmd = ask.cmd
        check_command(cmd.cmdline, cmd.env)
        if cmd.channels or cmd.msgchan or ask.local_flags & _STDIO_FALLTHROUGH:
            raise InputError("a command has stdin, stdout and stderr, and no other channel")
        if unknown := cmd.opts.keys() - _OPTIONS:
            raise InputError(f"no option {quote(min(unknown))}: there are {', '.join(_OPTIONS)}")
        if cmd.label is not None and not cmd.label:
            raise InputError("the label is empty: give one, or leave it out")
        return RunningCommand(cmd, self.rank)

    def _start(self, command: RunningCommand) -> None:
        label = command.command.label
        if label and any(other.command.label == label for other in self._running):
            raise OSError(errno.EEXIST, f"another command has the label {quote(label)}")
        if len(self._running) >= MAX_COMMANDS:
            raise OSError(errno.EAGAIN, f"rank {self.rank} runs {MAX_COMMANDS} commands: end one")
        env = command.command.env | dict.fromkeys(["FLUXRES_URI", "FLUX_URI"], self.context.uri)
        self._running[command] = self.spawn(command.run(env), vital=False)

    def _forget(self, command: RunningCommand) -> None:
        self._background.pop(command, None)
        if task := self._running.pop(command, None):
            task.cancel()

    def _find(self, pid: int, label: str | None, errnum: int = errno.ESRCH) -> RunningCommand:
        for command in self._running:
            if command.pid and (command.command.label == label if label else command.pid == pid):
                return command
        raise OSError(errnum, f"rank {self.rank} runs no command {quote(label or str(pid))}")

    def _detach(self, command: RunningCommand) -> None:
        if background := self._background.get(command):
            background.logger = self.spawn(self._log_output(command, background), vital=False)

    async def _log_output(self, command: RunningCommand, background: _Background) -> None:
        name = f"{os.path.basename(command.command.cmdline[0])}[{command.pid}]"
        name = f"{label}: {name}" if (label := command.command.label) else name
        try:
            async for response in command.responses():
                if response.io and (data := response.io.to_bytes()):
                    self.log.info("%s: %s", name, data.decode(errors="replace").rstrip("\n"))
                    await asyncio.sleep(0)
                elif response.status is not None:
                    outcome = Outcome(os.waitstatus_to_exitcode(response.status))
                    self.log.info("%s %s", name, outcome.ending)
        except OSError as error:
            self.log.warning("%s: %s", name, error.strerror)
        if not background.is_waitable or command.status is None:
            self._forget(command)


def _is_wanted(response: msg.Response, flags: int) -> bool:
    if response.io:
        return bool(flags & msg.STREAMS[response.io.stream])
    return response.type != "add-credit" or bool(flags & msg.WRITE_CREDIT)
