"""The fields that flux-jobs(1) has for -o, worked out from a job's attributes (RFC 43)."""

import json
import os
import signal
import time
from collections.abc import Callable, Mapping

from fluxres.cli.formatfield import FormatField
from fluxres.model.jobid import ID_FORMS
from fluxres.process.users import user_name
from fluxres.wire.message import Json

# By bit: the name, the short name and the emoji.
_STATES = {1: "NEW N 🎁", 2: "DEPEND D 🛑", 4: "PRIORITY P 🚦", 8: "SCHED S 📅", 16: "RUN R 🏃"}
_STATES |= {32: "CLEANUP C 🗑", 64: "INACTIVE I 💀"}
_RESULTS = {1: "COMPLETED CD 😀", 2: "FAILED F 💩", 4: "CANCELED CA 💥", 8: "TIMEOUT TO ⌛"}
DEPEND, PRIORITY, SCHED, RUN, INACTIVE = 2, 4, 8, 16, 64

_TIMES = ("t_submit", "t_depend", "t_priority", "t_sched", "t_run", "t_cleanup", "t_inactive")
_ZERO_IF_UNSET = (*_TIMES, "duration", "expiration")
_BLANK_IF_UNSET = ("name", "cwd", "queue", "project", "bank", "ntasks", "ncores", "nnodes")
_BLANK_IF_UNSET_TOO = (
    "ranks",
    "nodelist",
    "success",
    "userid",
    "urgency",
    "priority",
    "waitstatus",
)
_STATUS_WORDS = {126: "Command invoked cannot execute", 127: "command not found"}
_STATUS_WORDS |= {128: "Invalid argument to exit"}


def _state(job: Json, form: int) -> str:
    return _STATES[job["state"]].split()[form]


def _result(job: Json, form: int) -> str:
    return _RESULTS[job["result"]].split()[form] if "result" in job else ""


def _runtime(job: Json) -> float:
    return float((job.get("t_cleanup") or time.time()) - job["t_run"]) if "t_run" in job else 0.0


def _remaining(job: Json) -> float:
    return float(max(job.get("expiration", 0) - time.time(), 0.0)) if job["state"] == RUN else 0.0


def _returncode(job: Json) -> int | str:
    if "waitstatus" in job:
        return os.waitstatus_to_exitcode(job["waitstatus"])
    return {"CANCELED": -128, "FAILED": 1}.get(_result(job, 0), "")


def _dependencies(job: Json) -> str:
    def shown(description: str) -> str:
        kind, _, value = description.partition("=")
        if kind != "begin-time":
            return description
        when = time.localtime(float(value))
        day = "" if when[:3] == time.localtime()[:3] else "%b%d-"
        return time.strftime(f"begin@{day}%H:%M{':%S' if when.tm_sec else ''}", when)

    return ",".join(map(shown, job.get("dependencies", ())))


def _info(job: Json) -> str:
    if job["state"] == SCHED and (estimate := annotation(job, "sched.t_estimate")):
        left_s = float(str(estimate)) - time.time()
        return f"eta:{FormatField('', 'F').show(left_s) if left_s > 0 else 'now'}"
    if job["state"] == SCHED:
        return "held" if job["urgency"] == 0 else ""
    waits = {PRIORITY: "priority-wait", DEPEND: f"depends:{_dependencies(job)}"}
    return waits.get(job["state"]) or str(job.get("nodelist", ""))


def _inactive_reason(job: Json) -> str:
    result, status = _result(job, 0), _returncode(job)
    kind, note = job.get("exception_type", "exec"), job.get("exception_note")
    if result == "CANCELED":
        return f"Canceled: {note}" if note else "Canceled"
    if result == "FAILED" and kind != "exec" and not job["exception_severity"]:
        return f"Exception: type={kind}" + (f" note={note}" if note else "")
    if result in ("", "TIMEOUT"):
        return result.title()
    if isinstance(status, int) and status - 128 in signal.valid_signals():
        return str(signal.strsignal(status - 128))
    return _STATUS_WORDS.get(int(status or 0), f"Exit {status}")


def annotation(job: Json, path: str) -> object:
    """The value at a dotted path, or ""."""
    value = job.get("annotations", {})
    for key in filter(None, path.split(".")):
        value = value.get(key, "") if isinstance(value, dict) else ""
    return (json.dumps(value) if value else "") if isinstance(value, dict) else value


def _local_uri(job: Json) -> str:
    uri = str(annotation(job, "user.uri"))
    return uri and f"local:///{uri.split('/', 3)[-1]}"


Getter = Callable[[Json], object]

_FIELDS: dict[str, tuple[str, Getter]] = {
    "id": ("JOBID", lambda job: job["id"]),
    "username": ("USER", lambda job: user_name(job["userid"])),
    "state": ("STATE", lambda job: _state(job, 0)),
    "state_single": ("S", lambda job: _state(job, 1)),
    "state_emoji": ("STATE", lambda job: _state(job, 2)),
    "result": ("RESULT", lambda job: _result(job, 0)),
    "result_abbrev": ("RS", lambda job: _result(job, 1)),
    "result_emoji": ("RESULT", lambda job: _result(job, 2)),
    "status": ("STATUS", lambda job: _result(job, 0) or _state(job, 0)),
    "status_abbrev": ("ST", lambda job: _result(job, 1) or _state(job, 1)),
    "status_emoji": ("STATUS", lambda job: _result(job, 2) or _state(job, 2)),
    "runtime": ("RUNTIME", _runtime),
    "t_remaining": ("T_REMAINING", _remaining),
    "returncode": ("RC", _returncode),
    "dependencies": ("DEPENDENCIES", _dependencies),
    "contextual_info": ("INFO", _info),
    "contextual_time": ("TIME", lambda j: j["duration"] if j["state"] < RUN else _runtime(j)),
    "inactive_reason": ("INACTIVE-REASON", _inactive_reason),
    "uri": ("URI", lambda job: annotation(job, "user.uri")),
    "uri.local": ("URI", _local_uri),
}
_EXCEPTION = [f"exception.{key}" for key in ("occurred", "severity", "type", "note")]
_COUNTS = {"ncores": "CORES", "ngpus": "GPUS", "nnodes": "NODES"}
_RESOURCES = {"up": "UP", "down": "DOWN", "allocated": "USED", "free": "FREE", "all": ""}

HEADINGS = {
    **{name: name.upper() for name in (*_ZERO_IF_UNSET, *_BLANK_IF_UNSET, *_BLANK_IF_UNSET_TOO)},
    "userid": "UID",
    "urgency": "URG",
    "priority": "PRI",
    "waitstatus": "WSTATUS",
    **{name: heading for name, (heading, _) in _FIELDS.items()},
    **{f"id.{form}": "JOBID" for form in ID_FORMS},
    **{name: name.upper().replace(".", "-") for name in _EXCEPTION},
    "annotations": "ANNOTATIONS",
    "sched": "SCHED",
    "user": "USER",
    **{
        f"{prefix}sched.{key}": heading
        for key, heading in [("t_estimate", "T_ESTIMATE"), ("reason_pending", "REASON")]
        for prefix in ("", "annotations.")
    },
    "instance.stats": "STATS",
    "instance.stats.total": "NJOBS",
    "instance.progress": "PROG",
    "instance.utilization": "CORE%",
    "instance.gpu_utilization": "GPU%",
    **{
        f"instance.resources.{state}.{count}": heading or usual
        for state, heading in _RESOURCES.items()
        for count, usual in _COUNTS.items()
    },
}


def value_of(job: Json, name: str, instance: Mapping[str, object]) -> object:
    """`instance` has the fields of the job's child instance, if it has one."""
    head, _, rest = name.partition(".")
    if name in _FIELDS:
        return _FIELDS[name][1](job)
    if head == "id":
        return ID_FORMS[rest](job["id"])
    if head in ("annotations", "sched", "user"):
        return annotation(job, rest if head == "annotations" else name)
    if head == "instance":
        return instance.get(rest, "")
    return job.get(name.replace(".", "_"), 0.0 if name in _ZERO_IF_UNSET else "")
