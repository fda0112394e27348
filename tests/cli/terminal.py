"""A real terminal, with bash in it, on a tmux server of its own."""

import shlex
import shutil
import time

import pytest

from tests.instance import run, wait_for

_RETRY_S = 10.0

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not on PATH")


class Terminal:
    def __init__(self, folder, env, shell="bash --norc"):
        self._tmux = "tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"
        env = env | {"HOME": str(folder), "LC_ALL": "C.UTF-8", "NO_COLOR": "", "TMUX": ""}
        size = "-x", 80, "-y", 24
        run(*self._tmux, "new-session", "-d", *size, *shlex.split(shell), env=env, cwd=folder)

    def tmux(self, *args):
        return run(*self._tmux, *args).stdout

    def type(self, text, *keys):
        self.tmux("send-keys", "-l", "--", text, ";", "send-keys", *keys or ["Enter"])

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def shows(self, *texts, without=None, retry=None):
        """The screen, once it has all of these. Until then `retry` is called now and then."""
        screen, tried = "", time.monotonic()

        def is_so():
            nonlocal screen, tried
            if retry and time.monotonic() - tried > _RETRY_S:
                retry()
                tried = time.monotonic()
            screen = self.screen()
            return all(text in screen for text in texts) and not (without and without in screen)

        try:
            wait_for(is_so)
        except AssertionError:
            pytest.fail(f"no {texts} on the screen:\n{screen}")
        return screen

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
