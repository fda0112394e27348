"""The scheduler process: `python -m fluxres.sched.main NAME|PATH[:CLASS] READY_FD`.

The process writes one line to READY_FD: "ok", or why the plugin cannot be loaded. If its standard
input is a pipe, it connects only after that pipe is closed. This lets the broker stop the previous
scheduler first.
"""

import asyncio
import contextlib
import errno
import gc
import os
import stat
import sys
import traceback

from fluxres.model.errors import InputError, describe, inert
from fluxres.sched import driver, stock, watchdog
from fluxres.sched.loader import SHIPPED, blame, files_of, load
from fluxres.sched.plugin import Scheduler
from fluxres.sched.shell import serve

_CONNECTION_LOST = (errno.ECONNRESET, errno.EPIPE)


def main(arguments: list[str]) -> int:
    if len(arguments) != 2 or not arguments[1].isdecimal():
        print("usage: python -m fluxres.sched.main NAME|PATH[:CLASS] READY_FD", file=sys.stderr)
        return 2
    spec, ready_fd = arguments[0], int(arguments[1])
    watchdog.arm()
    try:
        plugin = stock.find(spec) if spec.startswith(stock.PREFIX) else load(spec)
    except InputError as error:
        _report(ready_fd, inert(str(error)))
        return 1
    watchdog.disarm()
    _report(ready_fd, "ok")
    collect_rarely()
    _await_turn()
    if isinstance(plugin, list):
        return stock.run(plugin)
    return _run(plugin, spec.lower() if spec.lower() in SHIPPED else spec)


def collect_rarely() -> None:
    """Make garbage collection rare.

    A long queue is a million objects without cycles, which the collector would walk in vain.
    """
    gc.freeze()
    gc.set_threshold(50_000)


def _report(fd: int, line: str) -> None:
    with contextlib.suppress(BrokenPipeError), open(fd, "wb") as pipe:
        pipe.write(f"{line}\n".encode())


def _await_turn() -> None:
    with contextlib.suppress(OSError):
        while stat.S_ISFIFO(os.fstat(0).st_mode) and os.read(0, 1024):
            pass


async def _serve(plugin: Scheduler, name: str) -> None:
    watchdog.keep_watch()
    await serve(plugin, None, name)


def _run(plugin: Scheduler, name: str) -> int:
    try:
        asyncio.run(_serve(plugin, name))
    except KeyboardInterrupt:
        return 130
    except (Exception, SystemExit) as error:
        if not isinstance(error, OSError) or _is_from_hook(error):
            print(blame(error, files_of(plugin), name), file=sys.stderr)
        elif error.errno in _CONNECTION_LOST:
            return 0
        else:
            print(inert(f"{name}: {describe(error)}"), file=sys.stderr)
        return 1
    return 0


def _is_from_hook(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals is vars(driver) for frame, _ in frames)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
