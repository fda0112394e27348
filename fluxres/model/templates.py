"""Tags in a job's paths, command and name, such as {{id}}, {cc} and %j.

Every spelling of a tag stands for one named value. Flux's mustache tags, {cc} and {} are replaced
everywhere. {id} and Slurm's % tags are replaced in paths only, since commands often hold them for
other programs.
"""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, quote
from fluxres.model.jobid import ID_FORMS

NODE_VALUES = frozenset(
    f"node.{name}" for name in ("id", "name", "broker_rank", "cores", "gpus", "ncores", "resources")
)
TASK_VALUES = frozenset({"task.id", "task.index"})
ID_VALUES = frozenset(f"id.{form}" for form in ID_FORMS)

MAX_NAME_CHARS = 1024  # Of a job.

_MAX_FILLED_CHARS = 2**20  # Far more than Linux takes in one argument, variable or path.
_MUSTACHE = {
    **{name: name for name in ("name", "nnodes", "size", *ID_VALUES, *NODE_VALUES, *TASK_VALUES)},
    **{f"job{name}": name for name in ID_VALUES},
    "tmpdir": "tmpdir",
    "nodelist": "nodelist",
    "array.id": "array.id",
    "id": "id.f58",
    "jobid": "id.f58",
    "ntasks": "size",
    "taskid": "task.id",
    "task.rank": "task.id",
    "task.localid": "task.index",
}
_ANYWHERE = {"{cc}": "cc", "{}": "item"} | {f"{{{{{t}}}}}": name for t, name in _MUSTACHE.items()}
_SLURM = {
    "j": "id.dec",
    "J": "id.dec",
    "A": "array.id",
    "a": "cc",
    "x": "name",
    "u": "user",
    "N": "node.name",
    "n": "node.id",
    "t": "task.id",
}
_IN_PATHS = _ANYWHERE | {"{id}": "id.dec"} | {f"%{t}": name for t, name in _SLURM.items()}

_TEXT_TAG = lazy_regex(r"\{\{[\w.]+\}\}|\{(?:cc)?\}")
_PATH_TAG = lazy_regex(r"\{\{[^{}]*\}\}|\{[\w.]*\}|%%|%(?P<width>[0-9]{0,2})(?P<letter>[A-Za-z])")
_OWN_STREAM = lazy_regex(r"/+(dev/(std(in|out|err)|tty|fd/.*)|proc/(thread-)?self/fd/.*)")


def render(template: str, values: Mapping[str, object], *, is_path: bool = False) -> str:
    """Replace each tag that has a value, and leave the rest. A value is never read for tags."""
    room = _MAX_FILLED_CHARS

    def replace(tag: re.Match[str]) -> str:
        nonlocal room
        if tag[0] == "%%":
            return "%"
        if (value := values.get(_name_of(tag))) is None:
            return tag[0]
        width = int(tag["width"] or 0) if is_path and isinstance(value, int) else 0
        if (room := room - len(text := str(value).zfill(width))) < 0:
            limit = f"over {_MAX_FILLED_CHARS} characters"
            raise InputError(f"the tags of {quote(template)} stand for {limit}: use fewer")
        return text

    return (_PATH_TAG if is_path else _TEXT_TAG).sub(replace, template)


def with_array_id(template: str, array_id: int, *, is_path: bool) -> str:
    """Replace only the tags of the array's id. The result is still a template."""

    def replace(tag: re.Match[str]) -> str:
        is_due = _name_of(tag) == "array.id"
        return render(tag[0], {"array.id": array_id}, is_path=is_path) if is_due else tag[0]

    return (_PATH_TAG if is_path else _TEXT_TAG).sub(replace, template)


def render_name(template: str, job_id: int, cc: int | None, item: str | None) -> str:
    """A job's name, which is cut if a long item makes it too long."""
    values = id_values(job_id) | {"cc": cc, "item": item and item[:MAX_NAME_CHARS]}
    return render(template, values)[:MAX_NAME_CHARS]


def _name_of(tag: re.Match[str]) -> str:
    """The value that a tag stands for, or "" if the tag is unknown."""
    return _IN_PATHS.get(f"%{tag['letter']}" if tag.lastgroup == "letter" else tag[0], "")


def has_tags(template: str, *, is_path: bool = False) -> bool:
    """If not, `render` would return the template as it is."""
    return (_PATH_TAG if is_path else _TEXT_TAG).search(template) is not None


def values_in(template: str, *, is_path: bool = False) -> set[str]:
    """The names of the values that `render` would look up."""
    return set(map(_name_of, (_PATH_TAG if is_path else _TEXT_TAG).finditer(template))) - {""}


def is_per_task(template: str, *, is_path: bool = False) -> bool:
    """Whether it has a tag whose value differs between a job's tasks or nodes."""
    return not values_in(template, is_path=is_path).isdisjoint(NODE_VALUES | TASK_VALUES)


def check_path(path: str) -> str:
    """Returns `path`, if a job's shell can make sense of it."""
    for tag in _PATH_TAG.finditer(path):
        if tag[0] != "%%" and not _name_of(tag):
            raise InputError(
                f"{quote(path)} has the unknown tag {quote(tag[0])}: use one such as {{id}}, "
                "{cc}, {{name}}, {{task.id}} or %j, and write %% for a percent sign"
            )
    if _OWN_STREAM.fullmatch(os.path.normpath(path)):
        raise InputError(
            f"{quote(path)} is a stream of your command, which a job cannot open: "
            "name a file, or use 'run' and redirect that"
        )
    return path


def id_values(job_id: int) -> dict[str, object]:
    """A job's id in the forms of RFC 19."""
    return {f"id.{form}": _Id(job_id, form) for form in ID_FORMS} | {"id.dec": job_id}


class _Id(NamedTuple):
    """Written out only if a template asks for it."""

    number: int
    form: str

    def __str__(self) -> str:
        return ID_FORMS[self.form](self.number)
