"""The terminal: takes it over, draws on it as the board changes, and gives it back."""

import asyncio
import contextlib
import errno
import math
import os
import shutil
import signal
import sys
import termios
import time
import tty
from collections.abc import Awaitable
from itertools import zip_longest
from typing import Any

from rich.console import Console
from rich.control import Control
from rich.text import Text

from fluxres.cli.top.feeds import Feeds
from fluxres.cli.top.frame import frame
from fluxres.client.reconnect import Retry
from fluxres.client.session import CONNECT_TIMEOUT_S
from fluxres.model.errors import describe

_PATIENCE_S = 5.0  # For the whole picture. After that, what there is of it is shown.
_SETTLE_S = 0.5
_RETRY_S = 0.5
_FRAME_S = 0.2
_ERASE_LINE = "\033[2K"
_CTRL_L = b"\f"


async def show(*, once: bool, color: bool, queue: str | None = None) -> None:
    is_live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not once
    # Bold and reverse are no colors, so a terminal gets them in any case.
    console = Console(
        force_terminal=True,
        color_system="standard" if color or is_live else None,
        no_color=not color,
    )
    changed = asyncio.Event()
    feeds = Feeds(changed.set, queue)
    following = asyncio.create_task(feeds.follow())
    try:
        await _first_picture(feeds, following, _SETTLE_S if is_live else _PATIENCE_S)
        if is_live:
            await _Screen(console, feeds, changed).run(following)
        else:
            lines = frame(feeds.board, *shutil.get_terminal_size(), time.time())
            print(*(_encode(console, line) for line in lines), sep="\n")
    finally:
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)


async def _first_picture(feeds: Feeds, following: asyncio.Task[None], patience_s: float) -> None:
    ready, began = asyncio.create_task(feeds.ready.wait()), time.monotonic()
    while True:
        await asyncio.wait([ready, following], timeout=patience_s, return_when="FIRST_COMPLETED")
        if following.done():
            following.result()
        if feeds.has_nodes:
            ready.cancel()
            return
        if time.monotonic() - began > CONNECT_TIMEOUT_S:
            text = f"no answer within {CONNECT_TIMEOUT_S:g} s: see whether rank 0's broker runs"
            raise OSError(errno.ETIMEDOUT, text)


def _encode(console: Console, line: Text) -> str:
    with console.capture() as capture:
        console.print(line, end="", soft_wrap=True)
    return capture.get()


class _Screen:
    def __init__(self, console: Console, feeds: Feeds, changed: asyncio.Event) -> None:
        self._console, self._feeds, self._changed = console, feeds, changed
        self._board = feeds.board
        self._shown: list[Text] = []
        self._held, self._is_over = contextlib.ExitStack(), False

    async def run(self, following: asyncio.Task[None]) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGWINCH, self._draw_afresh)
        loop.add_signal_handler(signal.SIGTSTP, self._suspend)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            loop.add_signal_handler(number, self._quit)
        reconnecting = asyncio.create_task(self._reconnect(following))
        try:
            self._take_terminal()
            while not self._is_over:
                if reconnecting.done():
                    reconnecting.result()
                self._changed.clear()
                self._draw()
                await asyncio.sleep(_FRAME_S)
                with contextlib.suppress(TimeoutError):  # The clocks on the screen move on.
                    async with asyncio.timeout(1 - time.time() % 1):
                        await self._changed.wait()
        finally:
            reconnecting.cancel()
            self._held.close()

    async def _reconnect(self, following: Awaitable[None]) -> None:
        """The last picture stays, marked as old, until there is a new one."""
        marked, retry = None, Retry(give_up_s=math.inf, pause_s=_RETRY_S, every_error=True)
        while True:
            async with retry:
                try:
                    await following
                except OSError as error:
                    if marked is not self._board:
                        marked, since = self._board, time.strftime("%H:%M:%S")
                        marked.notice = f"out of date since {since}, retrying: {describe(error)}"
                    raise
            self._feeds = Feeds(self._on_news, self._feeds.queue)
            following = self._feeds.follow()

    def _on_news(self) -> None:
        if self._feeds.has_nodes:
            self._board = self._feeds.board
            self._changed.set()

    def _take_terminal(self) -> None:
        if sys.stdin.isatty():
            loop, modes = asyncio.get_running_loop(), termios.tcgetattr(0)
            tty.setcbreak(0, termios.TCSANOW)
            self._held.callback(_restore, modes)
            loop.add_reader(0, self._on_keys)
            self._held.callback(loop.remove_reader, 0)
        self._held.enter_context(self._console.screen())
        self._draw_afresh()

    def _draw(self) -> None:
        """Only the lines that changed are sent."""
        width, height = os.get_terminal_size()
        lines = frame(self._board, width or 80, height or 24, time.time())
        for row, (old, new) in enumerate(zip_longest(self._shown, lines, fillvalue=Text())):
            if old != new and row < (height or 24):
                sys.stdout.write(f"{Control.move_to(0, row)}{_ERASE_LINE}")
                sys.stdout.write(_encode(self._console, new))
        sys.stdout.flush()
        self._shown = lines

    def _draw_afresh(self) -> None:
        sys.stdout.write(str(Control.clear()))
        self._shown = []
        self._changed.set()

    def _on_keys(self) -> None:
        try:
            keys = os.read(0, 1024).lower()
        except OSError:  # The terminal is gone.
            keys = b""
        if not keys or b"q" in keys:
            self._quit()
        elif _CTRL_L in keys:
            self._draw_afresh()

    def _suspend(self) -> None:
        self._held.close()
        os.kill(os.getpid(), signal.SIGSTOP)
        self._take_terminal()

    def _quit(self) -> None:
        self._is_over = True
        self._changed.set()


def _restore(modes: list[Any]) -> None:
    with contextlib.suppress(termios.error):  # The terminal is gone.
        termios.tcsetattr(0, termios.TCSAFLUSH, modes)
