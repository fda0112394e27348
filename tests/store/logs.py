"""Two small kinds of log: lamps, with an immutable state, and tasks, with an entry for each."""

import asyncio
import contextlib
import errno
import logging
import time

from msgspec import Struct

from fluxres.model.idset import IdSet
from fluxres.store.definition import Definition
from fluxres.store.eventlog import EventLog
from fluxres.store.events import Derived, Event


class On(Event, frozen=True):
    event_name = "on"
    ids: IdSet
    note: str = ""
    until: float = 0.0


class Off(Event, frozen=True):
    event_name = "off"
    ids: IdSet


def apply_to_lamps(lit, record):
    match record.event:
        case On(ids):
            return lit | ids
        case Off(ids):
            return lit - ids
    return lit


LAMPS = Definition(
    file="lamps",
    events=(On, Off),
    empty=IdSet,
    apply=apply_to_lamps,
    is_immutable=True,
    pack=lambda lit: {"lit": str(lit)},
    unpack=lambda packed: IdSet.parse(packed["lit"]),
    events_per_checkpoint=10,
    safer_kept=(On,),
)


def switch_on(id_, **more):
    def command(draft):
        seq = draft.post(On(IdSet([id_]), **more)).seq
        if id_ in draft.base or sum(id_ in r.event.ids for r in draft.records) > 1:
            raise OSError(errno.EEXIST, f"{id_} is on")
        return seq

    return command


def seen_off(id_):
    return lambda draft: draft.post(Off(IdSet([id_])))


class Add(Event, frozen=True):
    event_name = "add"
    name: str = ""


class Step(Event, frozen=True):
    event_name = "step"


class End(Event, frozen=True):
    event_name = "end"


class Task(Struct):
    name: str
    steps: int = 0


def apply_to_tasks(tasks, record):
    match record.event:
        case Add(name):
            tasks[record.subject] = Task(name)
        case Step():
            tasks[record.subject].steps += 1
        case End():
            del tasks[record.subject]
    return tasks


def ended_row(tasks, record):
    if type(record.event) is End:
        return record.subject, tasks[record.subject].steps
    return None


def convert(checkpoint, records, draft):
    for record in records:
        context = record.to_json()["context"]
        if record.name == "submit":
            draft.post(Add(context["mode"]), context["id"], timestamp=record.timestamp)
        elif record.name == "finish":
            draft.post(End(), context["id"])


TASKS = Definition(
    file="tasks",
    events=(Add, Step, End),
    empty=dict,
    apply=apply_to_tasks,
    pack=lambda tasks: {},
    unpack=lambda packed: {},
    events_per_checkpoint=10,
    entry=dict.get,
    entry_type=Task,
    restore=dict.__setitem__,
    derived=Derived("CREATE TABLE derived (subject INTEGER PRIMARY KEY, steps)", ended_row),
    upgrade=convert,
)


@contextlib.asynccontextmanager
async def running(definition, disk, *, crashes=False):
    log = EventLog(definition, disk, time.time, logging.getLogger("test"))
    await log.open()
    writer = asyncio.create_task(log.run())
    try:
        yield log
    finally:
        if not crashes:
            await log.close()
        writer.cancel()
        await asyncio.gather(writer, return_exceptions=True)


async def history(log):
    records = []
    while page := await log.read(records[-1].seq if records else 0):
        records += page
    return records
