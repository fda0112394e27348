"""The resource module without I/O, in virtual time."""

import msgpack

from fluxres.model import Hostlist, IdSet, decode_r
from fluxres.model.idset import EMPTY
from fluxres.modules.resource import availability, drain, timers, undrain
from fluxres.modules.resource.eventlog import DEFINITION, Draft
from fluxres.modules.resource.restart import Start, restart
from fluxres.modules.resource.state.drains import combined
from fluxres.modules.resource.state.inventory import Inventory, Targets
from fluxres.store.events import Codec

SIZE = 6


def resources(hosts):
    entry = {"rank": str(IdSet.below(len(hosts))), "children": {"core": "0-3"}}
    execution = {"R_lite": [entry], "nodelist": [str(Hostlist(hosts))]}
    return decode_r({"version": 1, "execution": execution})


def inventory_of(given):
    return Inventory(given, Targets(given.ranks, len(given.ranks)), configured=given)


def first_run(given, pools=None):
    """The command that begins a run on these resources."""
    return lambda draft: restart(draft, inventory_of(given), EMPTY, pools or {}, Start())


class Site:
    """The pure parts of the resource module, with a checkpoint and a list of rows for a store."""

    def __init__(self, pools=None):
        self.pools, self.now, self.seq, self.state = pools or {}, 1.0, 0, DEFINITION.empty()
        self.checkpoint()
        self.restart([f"n{rank}" for rank in range(SIZE)])

    def restart(self, hosts, excluded=EMPTY):
        self.hosts, self.told_up = hosts, EMPTY
        self.state = DEFINITION.unpack(msgpack.unpackb(self.packed))
        for record in map(Codec(DEFINITION.events).decode, self.rows):
            self.state = DEFINITION.apply(self.state, record)
        self.do(restart, inventory_of(resources(hosts)), excluded, self.pools, Start())

    def checkpoint(self):
        self.packed, self.rows = msgpack.packb(DEFINITION.pack(self.state)), []

    def draft(self):
        return Draft(DEFINITION, self.state, self.seq, self.now)

    def commit(self, draft):
        """It takes no checkpoint, so whatever outlasts a restart has followed from events."""
        self.state, self.seq, self.now = draft.state, draft.seq, self.now + 1
        for record in draft.records:
            self.rows.append(record.row)
            if record.name in ("up", "down"):
                ranks = record.event.idset
                assert ranks & self.told_up == (ranks if record.name == "down" else EMPTY)
                self.told_up ^= ranks
        return [record.name for record in draft.records]

    def see(self, online, torpid=EMPTY, left=EMPTY):
        seen = availability.Observation(online, torpid, {"silent": left}, True, EMPTY, None, {})
        return self.do(availability.observe, seen)

    def order(self, verb, ranks, reason="", mode="", source="admin", only=None, **more):
        """Whether it was accepted."""
        draft, order = self.draft(), drain.Order(ranks, 0, reason, mode, source, **more)
        try:
            if verb in ("undrain", "overrule"):
                undrain.undrain(draft, order, only=only, overrule=verb == "overrule")
            else:
                drain.drain(draft, order, stop=verb == "down")
        except OSError:
            assert not draft.records
            return False
        self.commit(draft)
        return True

    def do(self, command, *args):
        """The names of the events that `command(draft, *args)` logs."""
        command(draft := self.draft(), *args)
        return self.commit(draft)

    def wait_until(self, end):
        """Run each timer at its time, or at once if that has passed."""
        names = []
        while (due := timers.next_due(self.state)) <= end:
            self.now = now = max(due, self.now)
            names += (logged := self.do(timers.run_due))
            assert logged  # A draft with no event is not published, so the timer would spin.
            self.now = now
        self.now = end
        return names

    def drains(self):
        """For each host and source, the reason that is shown, and whether it is a stop."""
        drains = self.state.drains
        return {
            (self.hosts[rank], source): (combined(stack).reason, combined(stack).stop)
            for source, held in drains.by_source.items()
            for stack, ranks in drains.stacks(source, held)
            for rank in ranks
        }
