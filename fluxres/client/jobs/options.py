"""The options of a job, named as the long flags are, and a reader for each kind of value.

A value is text as it is typed after the flag, or else a number in seconds or bytes.
"""

import json
import os
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from fluxres.client.jobs.inheritance import read_text
from fluxres.model.constraint import Constraint, decode_constraint, parse_query
from fluxres.model.document import Field
from fluxres.model.duration import parse_time_limit, parse_typed_duration
from fluxres.model.errors import InputError, describe, located, quote
from fluxres.model.jobfiles import JobFile
from fluxres.model.jobid import parse_job_ids
from fluxres.model.jobspec import MAX_COUNT, Demand, Dependency, decode_demand
from fluxres.model.shell_options import WarningSignal
from fluxres.model.size import parse_size

T = TypeVar("T")
Number = int | str | None
Duration = float | str | None
Path = str | os.PathLike[str] | None
Several = str | Sequence[str] | None

_MAX_LIMIT_S = 100 * 365 * 86400.0
MAX_FILE_BYTES = 2 * 2**20  # In base64, that leaves room in a jobspec for the environment.
_URGENCIES = {"hold": 0, "default": 16, "expedite": 31}  # RFC 30.
_SHAPE = r"""(?x)(?:(?P<node>node(?:=\d+)?)(?P<whole>\{\+?(?:x|exclusive)(?::true)?\})?/)?
    (?P<slot>slot(?:=\d+)?)(?:\{\w+\})?/
    (?P<open>\[)?(?P<core>core(?:=\d+)?)(?(open)(?:;(?P<gpu>gpu(?:=\d+)?))?\])"""
_FLAGS = {"debug": 2, "waitable": 4, "novalidate": 8}


class Options(NamedTuple):
    nodes: Number = None
    ntasks: Number = None
    cores_per_task: Number = None
    gpus_per_task: Number = None
    cores: Number = None
    tasks_per_node: Number = None
    tasks_per_core: Number = None
    gpus_per_node: Number = None
    exclusive: bool = False
    resources_shape: str | None = None
    resources_json: Path = None
    mem: Number = None
    time_limit: Duration = None
    requires: Several = None
    pool: Several = None
    queue: str | None = None
    bank: str | None = None
    job_name: str | None = None
    urgency: Number = None
    flags: Several = None
    dependency: Several = None
    begin_time: Duration = None  # A number is seconds since the epoch.
    cwd: Path = None
    env: Several | Mapping[str, str] = None  # Rules, or all of the job's variables.
    rlimit: Several = None
    input: Path = None
    output: Path = None
    error: Path = None
    label_io: bool = False
    unbuffered: bool = False
    signal: str | None = None
    grace: Duration = None
    requeue: Number = None
    retry: Number = None
    exit_on_error: bool = False
    taskmap: str | None = None
    add_file: Several = None
    setopt: Several = None
    setattr: Several = None

    def read(self, name: str, parse: Callable[[Any], T], default: T) -> T:
        """One option's value. An error names the flag."""
        if (value := getattr(self, name)) is None:
            return default
        with located(f"--{name.replace('_', '-')}"):
            return parse(value)

    def read_all(self, name: str, parse: Callable[[str], T]) -> list[T]:
        """The values of an option that may be repeated."""
        return self.read(name, lambda texts: list(map(parse, several(texts))), [])


def options_from(keywords: Mapping[str, Any]) -> Options:
    """The options that a caller of the Python API has named."""
    for name in keywords.keys() - Options._fields:
        import difflib

        # `max_workers` is what the standard library's executors call `max_jobs`.
        meant = difflib.get_close_matches(name, Options._fields, 1)
        meant = ["max_jobs"] if name == "max_workers" else meant
        mend = f"did you mean '{meant[0]}'?" if meant else f"use {', '.join(Options._fields)}"
        raise TypeError(f"there is no option {quote(name)}: {mend}")
    return Options(**keywords)


def several(texts: Several) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts or []


def count(least: int, most: int = MAX_COUNT) -> Callable[[object], int]:
    def parse(value: object) -> int:
        text = str(value).strip()
        if re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most:
            return int(text)
        raise InputError(f"{quote(value)} is not a whole number from {least} to {most}")

    return parse


def size(value: int | str) -> int:
    return parse_size(value if isinstance(value, str) else f"{value}B")


def duration(value: float | str) -> float:
    return parse_typed_duration(str(value))


def time_limit(value: float | str) -> float:
    """0 for none."""
    seconds = parse_time_limit(value) if isinstance(value, str) else duration(value)
    return 0.0 if seconds > _MAX_LIMIT_S else seconds


def path(value: str | os.PathLike[str]) -> str:
    if not (text := os.fspath(value)):
        raise InputError("the path is empty: name a file or a folder")
    return text


def urgency(value: int | str) -> int:
    if (number := _URGENCIES.get(str(value).strip().lower())) is not None:
        return number
    try:
        return count(0, 31)(value)
    except InputError as error:
        raise InputError(f"{error}, nor one of {', '.join(_URGENCIES)}") from None


def submit_flags(texts: Several) -> int:
    names = {name.strip().lower() for text in several(texts) for name in text.split(",")}
    if unknown := names - _FLAGS.keys():
        raise InputError(f"no flag {quote(min(unknown))}: use one of {', '.join(_FLAGS)}")
    return sum(_FLAGS[name] for name in names)


def constraint(text: str) -> Constraint:
    if not text.lstrip().startswith("{"):
        return parse_query(text)
    return decode_constraint(Field(_json(text, quote(text))))


def _json(text: str, source: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}") from None


def shape(text: str) -> Demand:
    """Those shapes of RFC 46 that a jobspec of version 1 can have."""
    if not (match := re.fullmatch(_SHAPE, "".join(text.split()))):
        raise InputError(
            f"{quote(text)} is no shape of jobspec version 1: write one such as "
            "node=2{x}/slot=4/[core=2;gpu], where only slot and core are needed"
        )
    nodes, slots, cores, gpus = (
        count(1)(match[kind].partition("=")[2] or 1) if match[kind] else 0
        for kind in ("node", "slot", "core", "gpu")
    )
    return Demand(slots * (nodes or 1), cores, gpus, nodes=nodes, exclusive=bool(match["whole"]))


def resources_in(file: str | os.PathLike[str]) -> Demand:
    """The file has a jobspec's `resources`, alone or under that key."""
    document = _json(read_text(path(file)), quote(file))
    resources = document.get("resources") if isinstance(document, dict) else document
    return decode_demand({"version": 1, "resources": resources, "attributes": {"system": {}}})[0]


def dependencies(text: str) -> list[Dependency]:
    """RFC 26's SCHEME:VALUE, and Slurm's lists such as afterok:1:2,singleton."""
    if "?" in text:
        raise InputError(f"{quote(text)} has a '?': a job waits for all that it names, and no more")
    found = []
    for entry in re.split(r",\s*(?=after|singleton|begin-time)", text, flags=re.IGNORECASE):
        scheme, _, value = entry.partition(":")
        if not (scheme := scheme.strip().lower()).startswith("after"):
            found.append(Dependency(scheme, value.strip()))
        elif not value.strip():
            raise InputError(f"{quote(entry)} names no job: write {scheme}:ID")
        else:
            found += [Dependency(scheme, str(n)) for n in parse_job_ids([value.replace(":", ",")])]
    return found


def begin_time(value: float | str) -> list[Dependency]:
    from fluxres.model.timestamp import parse_time

    when = parse_time(value, time.time(), ahead=True) if isinstance(value, str) else value
    return [Dependency("begin-time", str(when))]


def signal_number(text: str) -> int:
    name = text.strip().upper()
    number = signal.Signals.__members__.get(f"SIG{name.removeprefix('SIG')}", 0)
    if (number := int(name) if re.fullmatch("[0-9]{1,3}", name) else number) not in range(1, 65):
        raise InputError(f"no signal {quote(text)}: 'kill -l' lists them")
    return int(number)


def warning_signal(text: str) -> WarningSignal:
    """[SIGNAL][@TIME]"""
    name, _, left = text.partition("@")
    usual = WarningSignal()
    if (left_s := duration(left) if left else usual.timeleft_s) > _MAX_LIMIT_S:
        raise InputError(f"{quote(left)} is longer than any time limit: give less")
    return WarningSignal(signal_number(name) if name else usual.signum, left_s)


def job_file(text: str) -> JobFile:
    """[NAME[:PERMISSIONS]=]PATH. With a newline in it, PATH is the file's text."""
    name, equals, source = text.partition("=")
    name, source = (name, source) if equals else (os.path.basename(text), text)
    named = re.fullmatch("(.+):(0?[0-7]{3})", name)
    if equals and "\n" in source:
        data, mode = os.fsencode(source), 0o600
    else:
        try:
            with open(source, "rb") as file:
                data, mode = file.read(MAX_FILE_BYTES + 1), os.fstat(file.fileno()).st_mode
        except OSError as error:
            raise InputError(f"cannot read {describe(error)}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{quote(source)} is over 2 MiB, which is the most that a job can carry")
    return JobFile(named[1], int(named[2], 8), data) if named else JobFile(name, mode & 0o777, data)


def key_and_value(text: str) -> tuple[str, object]:
    """KEY[=VALUE], where VALUE is JSON, else text, and 1 by default; or ^KEY=FILE of JSON."""
    key, equals, value = text.partition("=")
    if key.startswith("^"):
        return key[1:].strip(), _json(read_text(value), quote(value))
    try:
        # Python would read NaN and Infinity, which are no JSON, as numbers.
        return key.strip(), json.loads(value, parse_constant=str) if equals else 1
    except (ValueError, RecursionError):
        return key.strip(), value
