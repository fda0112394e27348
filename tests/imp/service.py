"""A real root service for tests, with its config in a folder of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fluxres.imp.config import check_only_root_may_change
from tests.imp.installed import pythonpath

# Other users must be able to run the Python, which the one of a virtual environment need not be.
PYTHON = f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}"


def _obstacle():
    if os.getuid() != 0:
        return "only root can run the root service"
    try:
        check_only_root_may_change(PYTHON)
    except OSError as error:
        return f"the root service would not start: {error}"
    return ""


needs_root_service = pytest.mark.skipif(bool(_obstacle()), reason=_obstacle())


class RootService:
    """`config` may have {folder}. Use it with `with`."""

    def __init__(self, config, pass_fds=()):
        self._pass_fds = pass_fds
        self.folder = Path(tempfile.mkdtemp(prefix="imp-"))
        self.folder.chmod(0o755)
        self.socket = f"{self.folder}/socket"
        text = f'socket = "{self.socket}"\n' + config.replace("{folder}", str(self.folder))
        (self.folder / "imp.toml").write_text(text)
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [PYTHON, "-m", "fluxres", "imp", "--config", self.folder],
            env={"PYTHONPATH": pythonpath()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=self._pass_fds,
            text=True,
        )
        assert self.process.stdout.readline().startswith("listening at")

    def stop(self):
        with self.process:
            self.process.terminate()

    def script(self, name, text):
        (path := self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
