"""A jobspec's `attributes.system.shell.options`, as flux-shell-options(7) spells them."""

import math
import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from fluxres._regex import lazy_regex
from fluxres.model.document import Field
from fluxres.model.duration import parse_duration
from fluxres.model.errors import InputError
from fluxres.model.jobspec_fields import (
    known_keys,
    one_of,
    path_template,
    positive_count,
    variables,
)
from fluxres.model.size import parse_size

if TYPE_CHECKING:  # The commands that submit jobs start without it.
    from fluxres.model.idset import IdSet

RLIMITS = (
    *("as", "core", "cpu", "data", "fsize", "memlock", "msgqueue", "nice", "nofile"),
    *("nproc", "rss", "rtprio", "rttime", "sigpending", "stack"),
)
UNLIMITED = -1
OUTPUT_LIMIT_BYTES, MAX_OUTPUT_LIMIT_BYTES = 64 * 2**20, 2**30  # For each stream that is kept.
GUEST_OUTPUT_LIMIT_BYTES = 10 * 2**20

_OPTIONS = (
    *("output", "input", "per-resource", "rlimit", "signal", "pty", "exit-on-error"),
    *("exit-timeout", "cpu-affinity", "gpu-affinity", "env-expand", "mpi", "verbose"),
    *("pmi", "pmi-simple", "taskmap", "oom"),
)
_OUTPUT_OPTIONS = ("stdout", "stderr", "mode", "limit", "batch-timeout", "client")
_MASK = lazy_regex(r"0x[0-9a-f]{1,1024}(,(0x[0-9a-f]{1,8})?){0,128}")
_MOST_OOM_ADJUST = 1000
_AFFINITIES = ("per-task", "on", "off")


class Stream(NamedTuple):
    """What becomes of stdout or of stderr."""

    path: str = ""  # A template. Without one, output goes to the client or to the default file.
    label: bool = False
    buffer: str = ""  # "line", "none", or "" to keep lines whole only where they could mix.


class PerResource(NamedTuple):
    """So many tasks for each "node" or "core" that the job was granted."""

    type: str
    tasks: int = 1


class WarningSignal(NamedTuple):
    signum: int = signal.SIGUSR1
    timeleft_s: float = 60.0


class Pty(NamedTuple):
    tasks: "IdSet | None" = None  # The tasks that get a terminal; None for all.
    interactive: bool = False  # Whether task 0's terminal takes the client's input.


class Mpi(NamedTuple):
    """How tasks find each other."""

    pmi: str = ""  # "off", "simple" or "pmix", if the job names one.
    is_instance: bool = False  # Flux's mpi=none: the tasks are brokers, and no MPI program.
    fanout: int = 16  # Of the tree of shells.
    has_map: bool = True  # Whether PMI-1 tells which tasks share a node.


class ShellOptions(NamedTuple):
    stdout: Stream = Stream()
    stderr: Stream = Stream()
    stderr_apart: bool = False  # Whether stderr without a path stays out of stdout's file.
    append: bool = False
    stdin: str = ""  # A template for the path of a file.
    per_resource: PerResource | None = None
    rlimits: Mapping[str, int] = {}  # Soft limits, by their names in RLIMITS.
    warning: WarningSignal | None = None
    pty: Pty | None = None
    exit_on_error: bool = False
    exit_timeout_s: float | None = None  # How long the other tasks may outlive the first to end.
    cpu_affinity: str = "per-task"  # Or "on", for all of the job's cores on the node, or "off".
    gpu_affinity: str = "per-task"
    env_expand: Mapping[str, str] = {}  # Variables whose values are templates.
    output_limit_bytes: int = OUTPUT_LIMIT_BYTES
    verbose: int = 0  # If it is not 0, `flux job attach` also tells where the tasks run.
    mpi: Mpi = Mpi()
    cyclic: int = 0  # If it is not 0, tasks are dealt out to the nodes so many at a time.
    cpu_map: tuple["IdSet", ...] = ()  # By a task's number on its node. Maps win over affinities.
    gpu_map: tuple["IdSet", ...] = ()
    oom_adjust: int | None = None


def encode_options(options: ShellOptions) -> dict[str, Any]:
    """Only what differs from the defaults."""
    stderr = _encode_stream(options.stderr)
    output = {
        "stdout": _encode_stream(options.stdout),
        "stderr": {"type": "kvs"} | stderr if options.stderr_apart else stderr,
        "mode": options.append and "append",
        "limit": options.output_limit_bytes != OUTPUT_LIMIT_BYTES and options.output_limit_bytes,
    }
    per, warning, pty = options.per_resource, options.warning, options.pty
    timeout_s, mpi = options.exit_timeout_s, options.mpi
    exchange = mpi.fanout != Mpi().fanout and {"k": mpi.fanout}
    return given(
        {
            "output": given(output),
            "input": options.stdin and {"stdin": {"type": "file", "path": options.stdin}},
            "per-resource": per and {"type": per.type, "count": per.tasks},
            "rlimit": dict(options.rlimits),
            "signal": warning and {"signum": int(warning.signum), "timeleft": warning.timeleft_s},
            "pty": pty and _encode_pty(pty),
            "exit-on-error": int(options.exit_on_error),
            "exit-timeout": timeout_s is not None and f"{timeout_s}s",
            "cpu-affinity": _encode_affinity(options.cpu_affinity, options.cpu_map),
            "gpu-affinity": _encode_affinity(options.gpu_affinity, options.gpu_map),
            "env-expand": dict(options.env_expand),
            "verbose": options.verbose,
            "oom": options.oom_adjust is not None and {"adjust": options.oom_adjust},
            "pmi": mpi.pmi,
            "mpi": mpi.is_instance and "none",
            "pmi-simple": given({"exchange": exchange, "nomap": int(not mpi.has_map)}),
            "taskmap": options.cyclic and {"scheme": "cyclic", "value": str(options.cyclic)},
        }
    )


def given(table: Mapping[str, Any]) -> dict[str, Any]:
    """`table` without its empty values."""
    return {key: value for key, value in table.items() if value}


def _encode_stream(stream: Stream) -> dict[str, Any]:
    path, label, buffer = stream
    return given(
        {
            "type": path and "file",
            "path": path,
            "label": label,
            "buffer": buffer and {"type": buffer},
        }
    )


def _encode_affinity(affinity: str, map_: tuple["IdSet", ...]) -> str:
    if map_:
        return f"map:{';'.join(map(str, map_))}"
    return "" if affinity == "per-task" else affinity


def _encode_pty(pty: Pty) -> dict[str, Any]:
    ranks = "all" if pty.tasks is None else str(pty.tasks)
    return given({"ranks": ranks, "interactive": int(pty.interactive)})


def decode_options(table: Field) -> ShellOptions:
    if not known_keys(table, _OPTIONS).value:
        return ShellOptions()
    output = known_keys(table.get("output", {}), _OUTPUT_OPTIONS)
    input_ = known_keys(table.get("input", {}), ("stdin", "batch-timeout"))
    for streams in (output, input_):  # Nothing is held back, so every timeout is met.
        _seconds(streams.get("batch-timeout", 0))
    for _, mark in known_keys(output.get("client", {}), ("lwm", "hwm")).members():
        mark.count()  # They bound what waits in a shell, as our own window of bytes does.
    cpu_affinity, cpu_map = _decode_affinity(table.get("cpu-affinity", "per-task"))
    gpu_affinity, gpu_map = _decode_affinity(table.get("gpu-affinity", "per-task"))
    stderr, timeout = output.get("stderr", {}), table.get("exit-timeout", "none")
    timeout_s = math.inf if timeout.value == "none" else _seconds(timeout)
    return ShellOptions(
        stdout=_decode_stream(output.get("stdout", {})),
        stderr=_decode_stream(stderr),
        stderr_apart=stderr.get("type", "").value == "kvs",
        append=one_of(output.get("mode", "truncate"), "truncate", "append") == "append",
        stdin=_decode_path(known_keys(input_.get("stdin", {}), ("type", "path")), "service"),
        per_resource=_decode_per_resource(table.get("per-resource", None)),
        rlimits=_decode_rlimits(table.get("rlimit", {})),
        warning=_decode_warning(table.get("signal", None)),
        pty=_decode_pty(table.get("pty", 0)),
        exit_on_error=_switch(table.get("exit-on-error", 0)),
        exit_timeout_s=timeout_s if math.isfinite(timeout_s) else None,
        cpu_affinity=cpu_affinity,
        gpu_affinity=gpu_affinity,
        env_expand=variables(table.get("env-expand", {})),
        output_limit_bytes=_decode_limit(output.get("limit", OUTPUT_LIMIT_BYTES)),
        verbose=table.get("verbose", 0).count(),
        mpi=_decode_mpi(table),
        cyclic=_decode_taskmap(table.get("taskmap", {})),
        cpu_map=cpu_map,
        gpu_map=gpu_map,
        oom_adjust=_decode_oom(known_keys(table.get("oom", {}), ("adjust",)).get("adjust", None)),
    )


def _decode_oom(adjust: Field) -> int | None:
    if adjust.value is not None and abs(adjust.expect(int)) > _MOST_OOM_ADJUST:
        adjust.fail(f"use -{_MOST_OOM_ADJUST} to {_MOST_OOM_ADJUST}")
    return None if adjust.value is None else adjust.expect(int)


def _decode_affinity(field: Field) -> tuple[str, tuple["IdSet", ...]]:
    """A map has a list such as 0-3, or a mask such as 0xf, for each task."""
    if not field.text().startswith("map:"):
        return one_of(field, *_AFFINITIES, "map:LIST"), ()
    from fluxres.model.idset import IdSet

    sets = []
    for entry in field.text().removeprefix("map:").lower().replace(" ", "").split(";"):
        if _MASK.fullmatch(entry):  # hwloc puts commas between words of 32 bits.
            words = (word.removeprefix("0x").zfill(8) for word in entry.split(","))
            mask = int("".join(words), 16)
            sets.append(IdSet(bit for bit in range(mask.bit_length()) if mask >> bit & 1))
        else:
            sets.append(Field(entry, field.path).idset(strict=False))
    if not all(sets):
        field.fail("an entry of the map is empty: write it as in map:0-1;2-3")
    return "per-task", tuple(sets)


def _decode_mpi(options: Field) -> Mpi:
    mpi, pmi = options.get("mpi", None), options.get("pmi", None)
    names = [] if pmi.value is None else pmi.text().replace(" ", "").lower().split(",")
    for name in names:
        one_of(Field(name, pmi.path), "simple", "pmi1", "pmi2", "pmix", "off")
    if "off" in names and len(names) > 1:
        pmi.fail("'off' goes with no other name")
    simple = known_keys(options.get("pmi-simple", {}), ("nomap", "exchange"))
    return Mpi(
        next((name for name in ("off", "pmix") if name in names), "simple" if names else ""),
        mpi.value is not None and one_of(mpi, "none") == "none",
        positive_count(known_keys(simple.get("exchange", {}), ("k",)).get("k", Mpi().fanout)),
        not _switch(simple.get("nomap", False)),
    )


def _decode_taskmap(table: Field) -> int:
    """Flux's --taskmap gives a table, and -o taskmap=cyclic:2 text."""
    if isinstance(table.value, str):
        scheme, _, value = table.value.partition(":")
        table = Field({"scheme": scheme, "value": value}, table.path)
    scheme = one_of(
        known_keys(table, ("scheme", "value")).get("scheme", "block"), "block", "cyclic"
    )
    stride = table.get("value", "")
    text = str(stride.value).strip()
    if text and not (scheme == "cyclic" and text.isdecimal() and len(text) < 9 and int(text)):
        stride.fail("use block, cyclic, or cyclic:N with a whole number N from 1")
    return int(text or scheme == "cyclic")


def _decode_limit(field: Field) -> int:
    """A number without a unit counts bytes."""
    text = str(field.value).strip()
    try:
        size_bytes = parse_size(f"{text}B" if text.isdecimal() else text)
    except InputError as error:
        field.fail(error)
    if not size_bytes:
        field.fail("use a size above 0, or --output=/dev/null to keep nothing")
    if size_bytes > MAX_OUTPUT_LIMIT_BYTES:
        field.fail("at most 1G is kept: write more than that to a file, with --output")
    return size_bytes


def _switch(field: Field) -> bool:
    """`-o NAME` sets an option to 1."""
    return field.value if isinstance(field.value, bool) else bool(field.count())


def _seconds(field: Field) -> float:
    if not isinstance(field.value, str):
        return field.number()
    try:
        return parse_duration(field.value)
    except InputError as error:
        field.fail(error)


def _decode_path(stream: Field, usual_type: str) -> str:
    path = path_template(stream.get("path", ""))
    kind = one_of(stream.get("type", "file" if path else usual_type), "file", usual_type)
    if (kind == "file") != bool(path):
        stream.fail('the type "file" and a path go together: give both or neither')
    return path


def _decode_stream(stream: Field) -> Stream:
    known_keys(stream, ("type", "path", "label", "buffer"))
    buffer = known_keys(stream.get("buffer", {}), ("type",)).get("type", None)
    return Stream(
        _decode_path(stream, "kvs"),
        _switch(stream.get("label", False)),
        "" if buffer.value is None else one_of(buffer, "line", "none"),
    )


def _decode_per_resource(table: Field) -> PerResource | None:
    if table.value is None:
        return None
    kind = one_of(known_keys(table, ("type", "count")).get("type"), "node", "core")
    return PerResource(kind, positive_count(table.get("count", 1)))


def _decode_rlimits(table: Field) -> dict[str, int]:
    return {
        name: UNLIMITED if limit.value == UNLIMITED else limit.count()
        for name, limit in known_keys(table, RLIMITS).members()
        if limit.value is not None
    }


def _decode_warning(table: Field) -> WarningSignal | None:
    if table.value is None:
        return None
    usual = WarningSignal()
    if type(table.value) is int:
        return usual if table.value else None
    signum = known_keys(table, ("signum", "timeleft")).get("signum", int(usual.signum))
    if signum.expect(int) not in signal.valid_signals():
        signum.fail("there is no such signal: 'kill -l' lists them")
    return WarningSignal(signum.expect(int), _seconds(table.get("timeleft", usual.timeleft_s)))


def _decode_pty(table: Field) -> Pty | None:
    if not isinstance(table.value, dict):
        return Pty() if _switch(table) else None
    known_keys(table, ("ranks", "capture", "interactive"))
    if not _switch(capture := table.get("capture", True)):
        capture.fail("what a task writes to its terminal is always output: leave this out")
    interactive = _switch(table.get("interactive", False))
    ranks = table.get("ranks", "0" if interactive else "all")
    if ranks.value == "all":
        return Pty(None, interactive)
    from fluxres.model.idset import IdSet

    tasks = Field(str(ranks.value), ranks.path).idset(strict=False)
    return Pty(tasks | IdSet([0]) if interactive else tasks, interactive)
