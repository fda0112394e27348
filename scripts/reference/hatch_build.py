"""The build hook that puts man pages into the wheel."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ManPages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from scripts.reference import commands, config

        self._folder = tempfile.TemporaryDirectory()
        for name, text in [*commands.man_pages(), *config.man_pages()]:
            (path := Path(self._folder.name, name)).write_text(text)
            build_data["shared_data"][str(path)] = f"share/man/man{name[-1]}/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
