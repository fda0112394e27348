"""One broker as a process of its own, in the foreground: under systemd, or as a node that joins."""

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import socket

from fluxres.broker.broker import Broker
from fluxres.broker.launch.folders import make_rundir
from fluxres.broker.settings import Settings
from fluxres.process.tree import ENDING_SIGNALS
from fluxres.store.lock import lock_folder


def run_standalone(settings: Settings) -> None:
    """Returns when the broker is stopped. Without a rundir it makes one, and prints its URI."""
    assert settings.endpoints is not None
    with contextlib.ExitStack() as later:
        if not (rundir := settings.rundir):
            rundir = make_rundir()
            later.callback(shutil.rmtree, rundir, ignore_errors=True)
        lock = lock_folder(rundir, "--rundir", "broker.lock", 0o755)
        later.callback(os.close, lock)
        rundir = os.path.abspath(rundir)
        statedir = os.path.abspath(settings.statedir or rundir)
        # Only a system instance's rank 0 can be late, and here no supervisor would end the wait.
        endpoints = settings.endpoints._replace(
            waits_for_parent=settings.endpoints.is_system_instance
        )
        settings = settings._replace(
            rundir=rundir,
            statedir=statedir,
            endpoints=endpoints,
            has_temporary_rundir=not settings.rundir,
        )
        path = settings.socket_path(0)
        _unlink(path)  # The lock shows that the broker that left it is dead.
        later.callback(_unlink, path)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        asyncio.run(_run(settings))


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


async def _run(settings: Settings) -> None:
    assert settings.endpoints is not None
    rank, notify_path = settings.endpoints.rank, os.environ.pop("NOTIFY_SOCKET", "")
    broker = Broker(rank, settings)

    def on_online(_: object) -> None:
        broker.overlay.listeners.remove(on_online)
        with contextlib.suppress(OSError):
            print(f"FLUXRES_URI={settings.uri(rank)}", flush=True)
        _notify(notify_path, f"READY=1\nSTATUS=rank {rank} is serving")

    def on_signal() -> None:
        _notify(notify_path, "STOPPING=1")
        broker.stop(whole_tree=False)

    for number in ENDING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup.
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
    broker.overlay.listeners.append(on_online)
    await broker.run()


def _notify(path: str, state: str) -> None:
    """sd_notify(3). A path that begins with @ is in the abstract namespace."""
    if path:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(state.encode(), "\0" + path[1:] if path[0] == "@" else path)
