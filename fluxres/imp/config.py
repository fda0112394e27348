"""The root service's own configuration, in the keys of Flux's IMP. Only root may change it."""

import errno
import glob
import os
import pwd
import stat
from typing import NamedTuple

from fluxres.imp.protocol import DEFAULT_SOCKET
from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.model.tomltext import parse_toml

DEFAULT_FOLDER = "/etc/fluxres/imp.d"

_MAX_LINKS = 40
_KEYS = {
    "": ("socket", "exec", "run", "sign"),
    # The shell is always ours, so Flux's list of shells is accepted and has no effect.
    "exec": ("allowed-users", "min-uid", "allowed-shells"),
    "run": ("allowed-users", "path", "allowed-environment"),
    "sign": ("max-ttl", "munge"),
    "munge": ("socket-path",),
}


class Program(NamedTuple):
    path: str
    allowed_uids: frozenset[int]
    allowed_environment: tuple[str, ...]  # Patterns of names.


class Config(NamedTuple):
    socket: str
    exec_uids: frozenset[int]  # The instance owners who may have shells started.
    min_uid: int  # No job runs as a user below this.
    programs: dict[str, Program]
    max_ttl_s: int  # How old a signature may be.
    munge_socket: str

    def serves(self, uid: int) -> bool:
        return uid in self.exec_uids or any(uid in p.allowed_uids for p in self.programs.values())


def check_only_root_may_change(path: str, links: int = 0) -> None:
    """That holds for the file, for each folder above it, and for what any link there leads to."""
    place = "/"
    for name in ["", *os.path.join(os.getcwd(), path).split("/")]:
        folder, place = place, os.path.normpath(os.path.join(place, name))
        about = os.lstat(place)
        # In a sticky folder, such as /tmp, nobody else can replace what root owns.
        is_sticky = stat.S_ISDIR(about.st_mode) and about.st_mode & stat.S_ISVTX
        is_open = about.st_mode & 0o022 and not (stat.S_ISLNK(about.st_mode) or is_sticky)
        if about.st_uid != 0 or is_open or links > _MAX_LINKS:
            raise OSError(errno.EPERM, f"others than root may change {place}: chown and chmod it")
        if stat.S_ISLNK(about.st_mode):
            check_only_root_may_change(os.path.join(folder, os.readlink(place)), links + 1)
            place = os.path.realpath(place)
    if os.stat(place).st_mode & 0o022:  # Others could add files to a sticky folder.
        raise OSError(errno.EPERM, f"others than root may write to {place}: chmod it")


def load(folder: str) -> Config:
    """Raises InputError or OSError. A table may stand in one file only."""
    check_only_root_may_change(folder)
    tables: dict[str, object] = {}
    programs: dict[str, Program] = {}
    for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*.toml"))):
        check_only_root_may_change(path)
        try:
            with open(path, encoding="utf-8-sig") as file:
                table = _known(Field(parse_toml(file.read())), "")
            own = {name: _program(entry) for name, entry in table.get("run", {}).members()}
            others = {key: value.value for key, value in table.members() if key != "run"}
            if twice := (own.keys() & programs.keys()) | (others.keys() & tables.keys()):
                raise InputError(f"an earlier file has {min(twice)} too: keep one")
            _config(Field(others), {})
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        tables, programs = tables | others, programs | own
    config = _config(Field(tables), programs)
    if not (config.exec_uids or programs):
        raise InputError(f"{folder}/*.toml allows nothing: set exec.allowed-users, or [run.NAME]")
    return config


def _config(table: Field, programs: dict[str, Program]) -> Config:
    exec_, sign = _known(table.get("exec", {}), "exec"), _known(table.get("sign", {}), "sign")
    return Config(
        socket=_absolute(table.get("socket", DEFAULT_SOCKET)),
        exec_uids=_uids(exec_.get("allowed-users", [])),
        min_uid=max(1, exec_.get("min-uid", 1000).count()),
        programs=programs,
        max_ttl_s=sign.get("max-ttl", 14 * 86400).count(),
        munge_socket=_known(sign.get("munge", {}), "munge").get("socket-path", "").text(),
    )


def _program(entry: Field) -> Program:
    patterns = _known(entry, "run").get("allowed-environment", []).items()
    uids = _uids(entry.get("allowed-users"))
    return Program(_absolute(entry.get("path")), uids, tuple(name.text() for name in patterns))


def _known(table: Field, kind: str) -> Field:
    for key, value in table.members():
        if key not in _KEYS[kind]:
            value.fail(f"the root service has no such key: use {', '.join(_KEYS[kind])}")
    return table


def _absolute(path: Field) -> str:
    if not path.text().startswith("/"):
        path.fail("write the full path")
    return path.text()


def _uids(names: Field) -> frozenset[int]:
    uids = set()
    for name in names.items():
        try:
            uids.add(pwd.getpwnam(name.text()).pw_uid)
        except KeyError:
            name.fail("there is no such user")
    return frozenset(uids)
