"""Turns what rank 0 sees into events: who is online, what probes find, and who awaits a check."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fluxres.broker.changed import Changed
from fluxres.broker.module import Context
from fluxres.broker.tree import Report
from fluxres.model import rankmap
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import intersection
from fluxres.model.sources import known_ranks, with_probes
from fluxres.modules.resource import events
from fluxres.modules.resource.cleanup import Cleanup
from fluxres.modules.resource.eventlog import Draft, Log, post_up_and_down
from fluxres.modules.resource.health.checker import Checker
from fluxres.modules.resource.health.sick import SickNodes
from fluxres.modules.resource.prober import Prober
from fluxres.modules.resource.verify import Verifier


class Availability:
    def __init__(self, context: Context, log: Log) -> None:
        self._tree, self._site, self._log = context.tree, context.config.site, log
        self.changed = Changed()  # The state has changed, or something has been observed.
        self.prober = Prober(context, self._site.hwloc.timeout_s, self._on_probe)
        self.sick = SickNodes(context, log, self._look_again)
        self.checker = Checker(context, log, self.sick, self._look_again, self.changed)
        self._verifier = Verifier(self._site.verify, self.prober, log, self._look_again)
        # Brokers that outlive rank 0 may have tasks of jobs that it has given up. After a reload
        # of this module, it is no longer known who was away or pending.
        may_have_tasks = MAX_HOSTS if self._tree.is_system_instance else 0
        may_have_tasks = may_have_tasks or context.is_reload * len(self._tree.hosts)
        self._cleanup = Cleanup(context, IdSet.below(may_have_tasks) - IdSet([0]), self._look_again)
        self._left: dict[str, IdSet] = {}
        self._outside: dict[str, IdSet] = {}
        self._probes_seen, self._is_demanded = 0, False
        # Brokers that were forked with rank 0 have its input, so they need not be asked for it.
        are_alike = not (context.is_spread or self._site.hwloc.is_folder or context.is_reload)
        self._like_rank_0 = IdSet.below(context.config.settings.size if are_alike else 1)
        self._members = self._tree.report
        self.on_inventory()
        self._tree.watch(self._on_members)
        log.on_published.append(lambda *_: self.changed.notify())
        context.spawn(self._verifier.run())
        context.spawn(self.checker.run())

    def probed_by_rank_0(self) -> IdSet:
        return self._log.state.nodes.ranks if self._site.simulate else self._like_rank_0

    def demand(self) -> None:
        """Somebody needs resources, so the ranks that no source describes get probed."""
        self._is_demanded, state = True, self._log.state
        self.prober.want(state.ranks - known_ranks(state.inventory.given))

    def on_inventory(self) -> None:
        state, inventory = self._log.state, self._log.state.inventory
        self._tree.grow(state.nodes.hosts_of(IdSet.below(inventory.targets.brokers)))
        self._verifier.expect(inventory.described.select(state.ranks - state.excluded))
        self._probes_seen = -1 if self.prober.found else self._probes_seen
        if self._is_demanded:
            self.demand()
        self._on_members(self._members._replace(left={}))

    def hold(self, draft: Draft) -> None:
        """For a draft that brings ranks back: they await their health check before they are up."""
        state = draft.state
        if ranks := (self.checker.pending(state) & state.online) - state.pending:
            draft.post(events.Pending(ranks))

    def _on_members(self, report: Report) -> None:
        if self._site.simulate and report.online:
            report = report._replace(online=self._log.state.nodes.ranks)
        left, lively = IdSet.union_of(report.left.values()), report.online - report.torpid
        self._members, self._like_rank_0 = report, self._like_rank_0 - left
        self._left = rankmap.group([*self._left.items(), *report.left.items()])
        self._verifier.on_left(left)
        self.checker.on_left(left)
        self._cleanup.on_members(lively, left)
        self.prober.on_members(lively, left)
        self._look_again()

    def _on_probe(self) -> None:
        self._verifier.on_probe()
        self._look_again()

    def _look_again(self) -> None:
        self._log.observe(self._observe)

    def _observe(self, draft: Draft) -> None:
        prober, left, self._left = self.prober, self._left, {}
        is_fresh, self._probes_seen = prober.version != self._probes_seen, prober.version
        unchecked = self._verifier.unverified | self._cleanup.unclean | self.sick.suspects
        seen = Observation(
            self._members.online,
            self._members.torpid,
            left,
            self._tree.has_quorum and bool(self._members.online),
            unchecked | self.checker.pending(draft.state),
            self._probed_resources() if is_fresh else None,
            prober.failures | self._outside,
        )
        observe(draft, seen)
        self.changed.notify()

    def _probed_resources(self) -> ResourceSet:
        """In a nested instance, only what the parent has granted counts."""
        probed, limit = self.prober.resources(self._log.state.nodes), self._site.limit
        if limit is None:
            return probed
        within = intersection(probed, limit)._replace(memory={})
        outside = probed.ranks - known_ranks(within)
        self._outside = rankmap.group([("hwloc finds none of the allocation's cores", outside)])
        return within.select(probed.ranks - outside)


class Observation(NamedTuple):
    online: IdSet
    torpid: IdSet
    left: Mapping[str, IdSet]  # Since the last observation, by cause.
    has_quorum: bool
    unchecked: IdSet
    probed: ResourceSet | None  # All that hwloc has found, if that has changed.
    failures: Mapping[str, IdSet]


def observe(draft: Draft, seen: Observation) -> None:
    """A rank that left and is back already still goes offline first."""
    for cause, ranks in [*seen.left.items(), ("link closed", draft.state.online - seen.online)]:
        if ranks := ranks & draft.state.online:
            draft.post(events.Offline(ranks, cause))
    post_up_and_down(draft)
    state, pending = draft.state, seen.unchecked & seen.online
    for kind, ranks in [
        (events.Online, seen.online - state.online),
        (events.Torpid, seen.torpid - state.torpid),
        (events.Lively, state.torpid - seen.torpid),
        (events.Pending, pending - state.pending),
        (events.Checked, state.pending - pending),
    ]:
        if ranks:
            draft.post(kind(ranks))
    _observe_probes(draft, seen)
    post_up_and_down(draft)


def _observe_probes(draft: Draft, seen: Observation) -> None:
    before, given = draft.state, draft.state.inventory.given
    if seen.probed is not None:
        found = with_probes(given, seen.probed).select(seen.probed.ranks & before.ranks)
        if changed := found.differences_from(before.resources):
            draft.post(events.Discover(changed))
            resources = before.resources.updated(found.select(changed))
            draft.state = replace(draft.state, resources=resources)
    for reason, ranks in seen.failures.items():
        if fresh := ranks - before.failures.get(reason, EMPTY):
            draft.post(events.ProbeFailed(fresh, reason))
    if draft.state.failures != seen.failures:  # A failure is forgotten when its rank leaves.
        draft.state = replace(draft.state, failures=seen.failures)
    state, failed = draft.state, IdSet.union_of(seen.failures.values())
    awaited = ((state.online - state.torpid) & state.unknown) - failed
    if not state.complete and seen.has_quorum and not awaited:
        method = "configuration" if known_ranks(given) else "dynamic-discovery"
        draft.post(events.ResourceDefine(method), None, {"R": encode_r(state.resources)})
