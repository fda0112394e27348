"""The resource module without I/O, in virtual time."""

import msgpack

from fluxres.model import Hostlist, IdSet, decode_r
from fluxres.model.idset import EMPTY
from fluxres.modules.resource.commands import orders, timers, undraining
from fluxres.modules.resource.sensing import observe
from fluxres.modules.resource.values.drains import combined
from fluxres.modules.resource.values.restart import restart
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft
from fluxres.store.database import Checkpoint, Contents

SIZE = 6


def resources(hosts):
    entry = {"rank": str(IdSet.below(len(hosts))), "children": {"core": "0-3"}}
    execution = {"R_lite": [entry], "nodelist": [str(Hostlist(hosts))]}
    return decode_r({"version": 1, "execution": execution})


class Site:
    """The pure parts of the resource module, with a list for a store."""

    def __init__(self, pools=None):
        self.pools = pools or {}
        self.now, self.stored = 1.0, Contents("epoch", 0, None, [])
        self.restart([f"n{rank}" for rank in range(SIZE)])

    def restart(self, hosts, excluded=EMPTY):
        self.hosts, self.given, self.told_up = hosts, resources(hosts), EMPTY
        roster = Roster(self.given, self.given)
        options = {"lasting": False, "pools": self.pools}
        self.commit(restart(self.stored, roster, excluded, 0, self.now, **options)[0])
        self.checkpoint()

    def checkpoint(self):
        packed = Checkpoint(self.state.seq, msgpack.unpackb(msgpack.packb(self.state.pack())))
        self.stored = self.stored._replace(checkpoint=packed, records=[])

    def commit(self, draft):
        self.state, self.now = draft.state, self.now + 1
        for record in draft.records:
            assert record.seq == record.event.context["seq"] == self.stored.reserved + 1
            self.stored = self.stored._replace(reserved=record.seq)
            self.stored.records.append(record)
            if record.event.name in ("up", "down"):
                ranks = IdSet.parse(record.event.context["idset"])
                assert ranks & self.told_up == (ranks if record.event.name == "down" else EMPTY)
                self.told_up ^= ranks
        if draft.needs_checkpoint:
            self.checkpoint()
        return [record.event.name for record in draft.records]

    def see(self, online, torpid=EMPTY, left=EMPTY):
        seen = observe.Observation(online, torpid, {"silent": left}, True, EMPTY, None, {})
        observe.observe(draft := Draft(self.state, self.now), seen)
        return self.commit(draft)

    def order(self, verb, ranks, reason="", mode="", source="admin", only=None, **more):
        """Whether it was accepted."""
        draft = Draft(self.state, self.now)
        order = orders.Order(ranks, 0, reason, mode, source, **more)
        try:
            if verb in ("undrain", "overrule"):
                undraining.undrain(draft, order, only=only, overrule=verb == "overrule")
            else:
                orders.drain(draft, order, stop=verb == "down")
        except OSError:
            assert not draft.records
            return False
        self.commit(draft)
        return True

    def do(self, command, *args):
        """The names of the events that `command(draft, *args)` logs."""
        command(draft := Draft(self.state, self.now), *args)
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
