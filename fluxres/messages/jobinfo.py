"""What Flux's job tools read: `job-list` (RFC 43), `job-info` (RFC 41) and the journal."""

from typing import Annotated, Any

from msgspec import Meta, field

from fluxres.wire.typed import Count, Rpc, Strict, Struct

Json = dict[str, Any]
Attrs = Annotated[list[str], Meta(max_length=1000)]

ANY_ID = -1

WAITCREATE, INITIAL_SENTINEL = 1, 2  # The flags of `EventlogWatch`.
JSON_DECODE, CURRENT = 1, 2  # The flags of `Lookup`.


class JobPage(Struct, omit_defaults=True):
    jobs: list[Json]
    version: int = 0  # 1 in the first response of a stream.


class ListJobs(Rpc[JobPage]):
    """Pending jobs by priority, then running and then ended ones, the latest first."""

    topic = "job-list.list"
    attrs: Attrs
    max_entries: Count  # 0 for no limit.
    since: float = 0.0  # Leave out the jobs that had ended by then.
    constraint: Json | None = None


class OneJob(Struct):
    job: Json


class ListId(Rpc[OneJob]):
    """One job, with Flux's attributes."""

    topic = "job-list.list-id"
    id: int
    attrs: Attrs
    state: int = 0  # Wait until the job has reached this state.


class ListAttrs(Rpc[Json]):
    """The attributes that `job-list` can tell of a job."""

    topic = "job-list.list-attrs"


class JobStats(Rpc[Json]):
    """As a stream, it is answered again after each change."""

    topic = "job-list.job-stats"


class Ids(Struct):
    jobs: list[int]


class History(Rpc[Ids]):
    """A Python slice, such as "[:3]", of the caller's jobs. The newest comes first."""

    topic = "job-manager.history.get"
    slice: str


class Lookup(Rpc[Json]):
    """A job's jobspec, R or eventlogs, by Flux's keys."""

    topic = "job-info.lookup"
    id: int
    keys: Annotated[list[str], Meta(max_length=100)]
    flags: Annotated[int, Meta(ge=0, le=3)] = 0


class Entry(Struct):
    event: str  # One line of RFC 18.


class EventlogWatch(Rpc[Entry]):
    """Follow one of a job's eventlogs, as Flux's tools do."""

    topic = "job-info.eventlog-watch"
    id: int
    path: str
    flags: Annotated[int, Meta(ge=0, le=3)] = 0


class UpdateWatch(Rpc[Json]):
    """A job's `R` or `jobspec`, at first and after each change."""

    topic = "job-info.update-watch"
    id: int
    key: str
    flags: Annotated[int, Meta(ge=0, le=0)] = 0


class JournalEntry(Struct, omit_defaults=True):
    id: int  # `ANY_ID`, with no events, marks the end of the history.
    events: list[Json]
    jobspec: Json | None = None
    R: Json | None = None


class Journal(Rpc[JournalEntry]):
    """The events of every job. The history has the active jobs, or with `full`, all jobs."""

    topic = "job-manager.events-journal"
    full: bool = False
    allow: Json | None = None  # The keys of these two are names of events.
    deny: Json = field(default_factory=dict)


class ShellStdin(Rpc[None]):
    """RFC 24's data, to the service that a job's `shell.init` event names."""

    topic = "job-shell.*.stdin"
    stream: str
    rank: str  # The tasks, or "all".
    data: str = ""
    encoding: str = "UTF-8"
    eof: bool = False


class WindowSize(Strict):
    rows: Count
    cols: Count


class ShellPty(Rpc[Json]):
    """The terminal of an interactive job. `attach` is a stream."""

    topic = "job-shell.*.pty"
    type: str  # attach, data, resize or detach.
    mode: str = "rw"
    winsize: WindowSize | None = None
    data: str = ""
    encoding: str = "UTF-8"
