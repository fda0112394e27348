"""Prints jobs in a format of flux-jobs(1), and in its order."""

import contextlib
import re
from collections.abc import Mapping

from fluxres.cli.formatconfig import Format, FormatConfig
from fluxres.cli.job import fields
from fluxres.cli.job.children import connect_to
from fluxres.cli.job.filters import COLORS
from fluxres.cli.template import LINE_COLOR, Template
from fluxres.client import Client
from fluxres.model.errors import InputError
from fluxres.model.rformat import decode_r
from fluxres.wire.message import Json

_ID = "{id.f58:>12} ?:{queue:<8.8} "
_WHOSE = _ID + "+:{username:<8} {name:<10.10+} "
_SIZE = " {ntasks:>6} {nnodes:>6h} "
_END = "{contextual_time!F:>8h} {contextual_info}"
_USUAL = _WHOSE + "{status_abbrev:>2.2}" + _SIZE + _END
_FORMATS = {
    "default": Format("As stock Flux lists jobs", _USUAL),
    "cute": Format("With emoji", _WHOSE + "{status_emoji:>5.5}" + _SIZE + _END),
    "long": Format(
        "With the time of submission, and the time left",
        _WHOSE + "{status:>9.9}" + _SIZE + "{t_submit!d:%b%d %R::>12} {t_remaining!F:>12h} " + _END,
    ),
    "deps": Format(
        "Urgency, priority and dependencies",
        _ID + "{name:<10.10+} {urgency:<3} {priority:<12} {state:<8.8} {dependencies}",
    ),
    "endreason": Format(
        "Why each job ended",
        _WHOSE + "{status_abbrev:>2.2} {t_inactive!d:%b%d %R::>12h} {inactive_reason}",
    ),
}
PGREP_FORMATS = _FORMATS | {"default": Format("Ids", "{id.f58}"), "full": _FORMATS["default"]}

_MAX_ONE_BY_ONE = 200
_OPEN_FIELD = re.compile(r"\{(?:annotations\.)?((?:sched|user)\.[\w.]+|(?<=\.)[\w.]+)")


def template_for(
    name: str, sort: str | None = None, built_in: Mapping[str, Format] = _FORMATS
) -> Template | None:
    """None if `name` asked for help, which has been printed."""
    if (text := FormatConfig("flux-jobs", {"": built_in}).choose(name)) is None:
        return None
    annotations = {found[0][1:]: found[1].upper() for found in _OPEN_FIELD.finditer(text)}
    if sort:
        text = f"sort:{sort} {re.sub(r'^sort:[^{ ]+ ?', '', text)}"
    return Template(text, annotations | fields.HEADINGS)


def print_jobs(
    client: Client, template: Template, rows: list[Json], *, header: bool, color: bool = False
) -> None:
    wants_instances = any(name.startswith("instance.") for name in template.fields)
    colors = {row["id"]: COLORS.get(row["state"], "") for row in rows if color}
    lines = []
    for job in sorted(attributes_of(client, rows), key=_place):
        instance = _instance_fields(job) if wants_instances else {}
        lines.append({name: fields.value_of(job, name, instance) for name in template.fields})
        if color:
            is_instance = fields.annotation(job, "user.uri")
            lines[-1][LINE_COLOR] = colors[job["id"]] or ("blue" if is_instance else "")
    template.print(lines, header=header)


def attributes_of(client: Client, rows: list[Json]) -> list[Json]:
    if len(rows) <= _MAX_ONE_BY_ONE:
        requests = ({"id": row["id"], "attrs": ["all"]} for row in rows)
        return [client.rpc("job-list.list-id", request)["job"] for request in requests]
    ids, first = {row["id"] for row in rows}, min(row["t_submit"] for row in rows)
    query = {"attrs": ["all"], "max_entries": 0, "constraint": {"t_submit": [f">={first - 1}"]}}
    pages = client.stream("job-list.list", query)
    return [job for page in pages for job in page["jobs"] if job["id"] in ids]


def _place(job: Json) -> tuple[float, ...]:
    """Jobs that wait come first, by priority. Then those that run and have ended, latest first."""
    if job["state"] < fields.RUN:
        return 0, -job.get("priority", 0), job["id"]
    if job["state"] < fields.INACTIVE:
        return 1, -job.get("t_run", 0), -job["id"]
    return 2, -job["t_inactive"], -job["id"]


def _instance_fields(job: Json) -> Json:
    """Empty for a job that has no child instance, or one that cannot be reached."""
    if job["state"] != fields.RUN or not (uri := fields.annotation(job, "user.uri")):
        return {}
    with contextlib.suppress(OSError, InputError), connect_to(str(uri)) as child:
        stats, status = child.rpc("job-list.job-stats"), child.rpc("resource.sched-status")
        return _stats_fields(stats) | _resource_fields(status)
    return {}


def _stats_fields(stats: Json) -> Json:
    states = stats["job_states"]
    running, total = states["run"] + states["cleanup"], states["total"]
    pending = total - running - states["inactive"]
    failed = states["inactive"] - stats["successful"]
    return {
        "stats": f"PD:{pending} R:{running} CD:{stats['successful']} F:{failed}",
        "stats.total": total,
        "progress": states["inactive"] / total if total else "",
    }


def _resource_fields(status: Json) -> Json:
    from fluxres.model.setops import difference

    sets = {state: decode_r(status[state]) for state in ("all", "down", "allocated")}
    sets["up"] = difference(sets["all"], sets["down"])
    sets["free"] = difference(sets["up"], sets["allocated"])
    every, used = sets["all"], sets["allocated"]
    return {
        f"resources.{state}.{count}": getattr(resources, count)
        for state, resources in sets.items()
        for count in ("ncores", "ngpus", "nnodes")
    } | {
        "utilization": used.ncores / every.ncores if every.ncores else "",
        "gpu_utilization": used.ngpus / every.ngpus if every.ngpus else "",
    }
