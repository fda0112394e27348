"""Show all that is known of a job: what it ran, where and when, what it used, and why it ended.

With KEY, print one of its documents instead: jobspec, R, eventlog, or a batch job's script.
"""

import os
import shlex
import sys
import time
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.console import describe_failure
from fluxres.cli.job.ids import add_id
from fluxres.cli.job.listing import estimate
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, count_of, inert
from fluxres.model.jobid import format_f58
from fluxres.model.jobspec import decode_jobspec
from fluxres.model.size import format_size
from fluxres.model.templates import id_values, render
from fluxres.model.timestamp import format_time
from fluxres.process.users import user_name
from fluxres.wire.message import Json

EXAMPLE = "fluxres job info 12\nfluxres job info 12 jobspec"

_SCRIPT = "{{tmpdir}}/script"

Lines = Iterator[tuple[str, object]]


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add("key KEY", "a document of the job", nargs="?")
    parser.add_flag(
        "-o", "--original", help="the jobspec as it was submitted, with its environment"
    )
    parser.add_flag("-b", "--base", help="the document as it was before any update")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        if args.key not in (None, "jobspec", "script") or (args.key == "jobspec" and args.base):
            is_current = args.key == "R" and not args.base
            request = {"id": args.id, "keys": [args.key], "flags": 2 * is_current}
            print(client.rpc("job-info.lookup", request)[args.key].rstrip("\n"))
            return
        details = client.rpc("job-manager.lookup", {"id": args.id, "environment": args.original})
    if args.key == "script":
        sys.stdout.buffer.write(_script_in(details))
        return
    if args.key or args.json:
        print_json(details[args.key] if args.key else details)
        return
    for part in (_what, _where, _when, _how):
        for title, value in part(details):
            if value:
                print(inert(f"{title + ':':<15}{value}"))


def _script_in(details: Json) -> bytes:
    for file in decode_jobspec(details["jobspec"]).files if details["jobspec"] else ():
        if file.name == "script":
            return file.data
    raise InputError(f"job {details['row']['id']} has no script: only those of 'batch' have one")


def _what(details: Json) -> Lines:
    row = details["row"]
    yield "job", f"{row['id']} ({format_f58(row['id'])}), {row['name']}"
    yield "state", row["state"] + (f": {row['reason']}" if row["reason"] else "")
    yield "first failure", row["first_failure"] and describe_failure(row["first_failure"])
    yield "user", user_name(row["userid"])
    yield "queue", row["queue"]
    yield "urgency", row["urgency"] != 16 and str(row["urgency"])
    if not (jobspec := details["jobspec"]):
        return
    system, command = jobspec["attributes"]["system"], jobspec["tasks"][0]["command"]
    values = id_values(row["id"]) | {"cc": row["cc"], "item": row["item"]}
    words = [command] if isinstance(command, str) else command
    if _SCRIPT in words and "script" in system.get("files", {}):
        yield "script", f"see 'fluxres job info {row['id']} script'"
        words = ["SCRIPT", *words[words.index(_SCRIPT) + 1 :]]
    yield "command", shlex.join(render(word, values) for word in words)
    yield "folder", system.get("cwd")
    wanted = (f"{one['scheme']}:{one.get('value', '')}" for one in system.get("dependencies", ()))
    yield "depends on", ", ".join(text.rstrip(":") for text in wanted)


def _where(details: Json) -> Lines:
    row, tasks = details["row"], details["tasks"]
    if tasks:
        is_kept = details["mode"] == "detached"
        unfiled = f"see 'fluxres job attach {row['id']}'" if is_kept else "to its command"
        yield "output", _file(tasks["output"], row) or unfiled
        yield "error", tasks["error"] != tasks["output"] and (_file(tasks["error"], row) or unfiled)
    counts = {"task": row["ntasks"], "node": row["nnodes"], "core": row["ncores"]}
    if _is_instance(details["jobspec"]):  # Its tasks are brokers, which its user did not ask for.
        del counts["task"]
    parts = [count_of(n, noun) for noun, n in (counts | {"GPU": row["ngpus"]}).items() if n]
    parts += [f"{format_size(row['memory_bytes'])} of memory"] if row["memory_bytes"] else []
    yield (
        "resources",
        ", ".join([*parts, *(f"{n} {pool}" for pool, n in row.get("pools", {}).items())]),
    )
    yield "hosts", row["nodelist"]


def _is_instance(jobspec: Json) -> bool:
    command = jobspec["tasks"][0]["command"] if jobspec else []
    return command[:2] in (["fluxres", "nest"], ["flux", "broker"])


def _file(path: str, row: Json) -> str:
    """The default file is made by the first byte."""
    is_default = os.path.basename(path).startswith(f"fluxres-{row['id']}.")
    return f"{path} (if there was any)" if is_default and not os.path.exists(path) else path


def _when(details: Json) -> Lines:
    row, now = details["row"], time.time()
    started, ended, expected = row["t_start"], row["t_end"], row["t_estimate"]
    yield "submitted", format_time(row["t_submit"])
    yield "expected", expected and f"{format_time(expected)}, {estimate(expected, now)}"
    for number, attempt in enumerate(details["attempts"], 1):
        span = (
            f"{format_time(attempt['t_start'])} for {_length(attempt['t_start'], attempt['t_end'])}"
        )
        yield f"attempt {number}", f"on {attempt['nodelist']} at {span}: {attempt['reason']}"
    yield (
        "started",
        started and f"{format_time(started)}, after {_length(row['t_submit'], started)}",
    )
    yield "ended", ended and format_time(ended)
    yield "run time", started and _length(started, ended or now)
    limit_s = details["jobspec"].get("attributes", {}).get("system", {}).get("duration")
    yield "time limit", limit_s and format_duration(limit_s)


def _length(start: float, end: float) -> str:
    return format_duration(round(max(end - start, 0), 3))


def _how(details: Json) -> Lines:
    row, peak_bytes, cpu_s = details["row"], details["peak_memory_bytes"], details["cpu_s"]
    if cpu_s is not None and details["tasks"]:
        core_s = ((row["t_end"] or time.time()) - row["t_start"]) * row["ncores"]
        share = f", {cpu_s / core_s:.0%} of its cores" if core_s > 0 else ""
        yield "CPU time", format_duration(round(cpu_s, 3)) + share
    if peak_bytes:
        yield "peak memory", format_size(round(peak_bytes / 2**20) * 2**20 or peak_bytes)
    elif cpu_s:
        yield "peak memory", "too little to measure"
    yield "status", row["status"] is not None and str(row["status"])
