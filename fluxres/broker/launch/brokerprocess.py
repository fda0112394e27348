"""What a forked broker process does, from the fork to its exit."""

import asyncio
import contextlib
import json
import os
import resource
import shutil
import signal
import socket

from fluxres.broker.broker import Broker
from fluxres.broker.settings import Settings
from fluxres.model.errors import InputError, describe
from fluxres.process.tree import ENDING_SIGNALS
from fluxres.wire.message import Json


def run_broker(rank: int, settings: Settings, lifeline: socket.socket) -> int:
    """`lifeline` carries news to the supervisor, and closes when the supervisor is gone."""
    os.setpgid(0, 0)  # A terminal's Ctrl-C is for the command, not for the brokers.
    signal.set_wakeup_fd(-1)
    for number in (*ENDING_SIGNALS, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return asyncio.new_event_loop().run_until_complete(_run(rank, settings, lifeline))


async def _run(rank: int, settings: Settings, lifeline: socket.socket) -> int:
    loop, broker = asyncio.get_running_loop(), Broker(rank, settings)
    orphaned, announcing = False, None  # The loop holds a task only weakly.

    def tell(news: Json) -> None:
        with contextlib.suppress(OSError):
            lifeline.send(json.dumps(news).encode())

    def on_lifeline_closed() -> None:
        nonlocal orphaned
        orphaned = True
        loop.remove_reader(lifeline)
        broker.stop(whole_tree=rank == 0 or not settings.endpoints)

    def on_members(_: object) -> None:
        nonlocal announcing
        tell({"online": str(broker.overlay.members.online), "ready": rank != 0})
        if broker.has_quorum or rank != 0:
            broker.overlay.listeners.remove(on_members)
        if broker.has_quorum:
            announcing = loop.create_task(announce_quorum())

    async def announce_quorum() -> None:
        """Not before the streams have it, or the command could find its ranks offline."""
        with contextlib.suppress(OSError):
            await broker.overlay.caller.rpc("resource.sync")
        tell({"online": str(broker.overlay.members.online), "ready": True})

    loop.add_reader(lifeline, on_lifeline_closed)
    for number in ENDING_SIGNALS:
        loop.add_signal_handler(number, lambda: broker.stop(whole_tree=rank == 0))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if rank == 0 or settings.endpoints:
        broker.overlay.listeners.append(on_members)
    try:
        await broker.run()
    except (OSError, InputError) as error:
        tell({"error": f"rank {rank}: {describe(error)}" if rank else describe(error)})
        return 1
    finally:
        if orphaned:
            shutil.rmtree(settings.rundir, ignore_errors=True)
    return 0
