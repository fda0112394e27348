"""What runs around each job: `[job-manager.prolog]`, `.epilog` and `.housekeeping`."""

import codecs
import contextlib
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fluxres.config.table import Config
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import quote

_DEFAULT_TIMEOUTS = {"prolog": "30m", "epilog": "0", "housekeeping": "0"}  # As in Flux.
_DEFAULT_GRACE_S = 60.0


class Script(NamedTuple):
    command: tuple[str, ...]  # It runs as the instance's owner.
    as_root: str  # In place of a command: the name that the root service knows it by.
    per_rank: bool  # Otherwise it runs once, on rank 0.
    timeout_s: float | None
    grace_s: float  # From SIGTERM to SIGKILL.
    exit_on_first_error: bool
    cancel_on_exception: bool = True
    release_after_s: float = math.inf  # From the first clean node, until clean ones are free.


def read_scripts(config: Config) -> dict[str, Script]:
    tables = config.table.get("job-manager", {})
    return {name: _read(config, name) for name in _DEFAULT_TIMEOUTS if name in tables}


def script_warnings(scripts: Mapping[str, Script]) -> Iterator[str]:
    """Warn of each program that this machine cannot run. The nodes may have other files."""
    for name, script in scripts.items():
        if script.command and (fault := _why_unfit(program := script.command[0])):
            yield f"job-manager.{name}.command: {quote(program)} {fault}"


def _why_unfit(program: str) -> str:
    if not (path := shutil.which(program)):
        return "is no program here: check its name and mode, and give each word its own string"
    with contextlib.suppress(OSError), open(path, "rb") as file:  # A program need not be readable.
        first = file.readline(256)
        if first.startswith(codecs.BOM_UTF8) or (first[:2] == b"#!" and first[-2:] == b"\r\n"):
            return "cannot run with a byte order mark or CRLF: save it without"
    return ""


def _read(config: Config, name: str) -> Script:
    table, key = config.get(f"job-manager.{name}"), f"job-manager.{name}.command"
    command: tuple[str, ...] = tuple(table.get("command", ("flux-imp", "run", name)))
    as_root = ""
    if not command or not command[0].strip() or "\0" in "".join(command):
        raise config.fault(key, 'name a program, such as ["/etc/fluxres/prolog"]')
    if os.path.basename(command[0]) == "flux-imp":
        if len(command) != 3 or command[1] != "run":
            raise config.fault(
                key, f'the root service takes a name alone: write ["flux-imp", "run", "{name}"]'
            )
        as_root, command = command[2], ()
    elif "/" in command[0]:
        command = (config.locate(key, command[0]), *command[1:])
    timeout_s = parse_typed_duration(table.get("timeout", _DEFAULT_TIMEOUTS[name]))
    return Script(
        command,
        as_root,
        per_rank=name == "housekeeping" or table.get("per-rank", False),
        timeout_s=timeout_s if 0 < timeout_s < math.inf else None,
        grace_s=table.get("kill-timeout", _DEFAULT_GRACE_S),
        exit_on_first_error=table.get("exit-on-first-error", False),
        cancel_on_exception=table.get("cancel-on-exception", True),
        release_after_s=parse_typed_duration(table.get("release-after", "inf"))
        if name == "housekeeping"
        else math.inf,
    )
