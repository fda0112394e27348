"""What a job takes over from its submitter: variables, limits, umask and folder.

The rules of --env and --rlimit are those of flux-submit(1). They apply in order.
"""

import fnmatch
import os
import re
import resource
from collections.abc import Iterable, Mapping

from fluxres.model.environment import without_enclosing_job
from fluxres.model.errors import InputError, describe, quote
from fluxres.model.shell_options import RLIMITS, UNLIMITED
from fluxres.process.environment import given_environment

# A site raises these on its compute nodes, so a login node's values would do harm there.
_SITE_RLIMITS = ("memlock", "msgqueue", "nice", "rtprio", "rttime", "sigpending")
_MAX_FILE_DEPTH = 10
_MAX_FILE_CHARS = 4 * 2**20


class Environment:
    def __init__(self) -> None:
        self._own = given_environment()
        self.variables = without_enclosing_job(self._own)
        self.templates: dict[str, str] = {}  # Variables with tags, which the job's shell fills.

    def apply(self, rule: str, depth: int = 0) -> None:
        name, equals, value = rule.partition("=")
        if name != name.rstrip():  # Spaces around the "=" belong to neither side.
            name, value = name.rstrip(), value.lstrip()
        if rule.startswith("-"):
            for table in (self.variables, self.templates):
                for found in _matching(table, rule[1:]):
                    del table[found]
        elif rule.startswith("^"):
            self._apply_file(rule[1:], depth)
        elif not equals:
            found_names = _matching(self._own, rule)
            self.variables = {name: self._own[name] for name in found_names} | self.variables
        elif name.split() != [name]:
            raise InputError(f"{quote(rule)} names no variable: write NAME=VALUE")
        elif "{{" in value:
            self.templates[name] = value
        elif not without_enclosing_job({name: ""}):  # The shell would drop it as inherited.
            self.templates[name] = self._expanded(value)
        else:
            self.templates.pop(name, None)
            self.variables[name] = self._expanded(value)

    def _apply_file(self, path: str, depth: int) -> None:
        if depth >= _MAX_FILE_DEPTH:
            raise InputError(f"{quote(path)} is {depth} files deep: does a file name itself?")
        for line in read_text(os.path.expanduser(path)).split("\n"):
            if (rule := line.strip()) and not rule.startswith("#"):
                self.apply(rule, depth + 1)

    def _expanded(self, value: str) -> str:
        import string

        try:
            return string.Template(value).substitute(self._own | self.variables)
        except KeyError as error:
            raise InputError(f"{quote(value)} uses ${error.args[0]}, which is not set") from None
        except ValueError:
            raise InputError(f"{quote(value)} has a stray $: write $$ for a dollar sign") from None


def read_text(path: str) -> str:
    """A small file that a flag names."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_FILE_CHARS + 1)
    except OSError as error:
        raise InputError(f"cannot read {describe(error)}") from None
    if len(text) > _MAX_FILE_CHARS:
        raise InputError(f"{quote(path)} is over 4 MiB, which is the most that a job can carry")
    if "\0" in text:
        raise InputError(f"{quote(path)} has a NUL, so it is not UTF-8 text: save it as UTF-8")
    return text


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    """`pattern` is a glob, or a /regular expression/."""
    is_regex = pattern.startswith("/")
    try:
        regex = re.compile(pattern[1:].rstrip("/") if is_regex else fnmatch.translate(pattern))
    except re.error as error:
        raise InputError(f"{quote(pattern)} is not a regular expression: {error}") from None
    return list(filter(regex.match, names))


def rlimits(rules: Iterable[str]) -> Mapping[str, int]:
    limits = {name: _soft_limit(name) for name in RLIMITS if name not in _SITE_RLIMITS}
    for rule in (rule.strip().lower() for text in rules for rule in text.split(",")):
        pattern, equals, value = rule.removeprefix("-").partition("=")
        if not (names := _matching(RLIMITS, pattern)):
            raise InputError(f"no limit {quote(pattern)}: use one of {', '.join(RLIMITS)}")
        for name in names:
            if rule.startswith("-"):
                limits.pop(name, None)
            else:
                limits[name] = _limit(value) if equals else _soft_limit(name)
    return limits


def _soft_limit(name: str) -> int:
    return resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0]


def _limit(text: str) -> int:
    if text in ("unlimited", "infinity", "inf"):
        return UNLIMITED
    if not re.fullmatch("[0-9]{1,18}", text):
        raise InputError(f"{quote(text)} is no limit: write a whole number, or unlimited")
    return int(text)


def umask() -> int:
    """`os.umask` reads it only by changing it, which another thread could notice."""
    with open("/proc/self/status", "rb") as file:
        return next(int(line.split()[1], 8) for line in file if line.startswith(b"Umask:"))


def working_folder(path: str = "") -> str:
    """`path`, which may be relative to this process's folder."""
    try:
        return path if os.path.isabs(path) else os.path.abspath(path)
    except FileNotFoundError:
        raise InputError("the current folder was removed: cd to one that the job can use") from None
