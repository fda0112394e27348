"""Collects what rank 0 sees (members, probes, checks) for the eventlog's writer."""

from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module
from fluxres.broker.tree import Report
from fluxres.model import rankmap
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import intersection
from fluxres.model.sources import known_ranks
from fluxres.modules.resource.reslog import Observer, Reslog
from fluxres.modules.resource.sensing.checker import Checker
from fluxres.modules.resource.sensing.observe import Observation, observe
from fluxres.modules.resource.sensing.prober import Prober
from fluxres.modules.resource.sensing.settler import Settler
from fluxres.modules.resource.sensing.verifier import Verifier
from fluxres.modules.resource.values.state import Draft


class Lookout:
    def __init__(self, module: Module, reslog: Reslog) -> None:
        self._broker, self._site, self._reslog = module.broker, module.broker.settings.site, reslog
        overlay = self._broker.overlay
        self.prober = Prober(module, self._site.hwloc.timeout_s, self._on_probe)
        self._verifier = Verifier(self._site.verify, self.prober)
        # Brokers that outlive rank 0 may have tasks of jobs that it has given up.
        survivors = (
            IdSet.from_ranges([(1, MAX_HOSTS)]) if overlay.endpoints.is_system_instance else EMPTY
        )
        if overlay.members.online:  # A reload: who was away or pending is no longer known.
            survivors |= IdSet.below(len(overlay.hosts)) - IdSet([0])
        self._settler = Settler(module, survivors, reslog.look_again)
        self.checker = Checker(module, reslog)
        self._left: dict[str, IdSet] = {}
        self._outside: dict[str, IdSet] = {}
        self._probed, self._probes_seen = Changed(), 0
        self._is_demanded = False
        settings = self._broker.settings
        are_twins = not (settings.endpoints or self._site.hwloc.is_folder or overlay.members.online)
        # Brokers that were forked with rank 0 have its input, so they need not be asked for it.
        self.twins = IdSet.below(settings.size if are_twins else 1)
        self._members = overlay.members.last_report
        self.on_roster()
        overlay.listeners.append(self._on_members)
        module.spawn(self._verifier.run(reslog, self._probed))
        module.spawn(self.checker.run())

    def close(self) -> None:
        self._broker.overlay.listeners.remove(self._on_members)

    def demand(self) -> None:
        """Somebody needs resources, so the ranks that no source describes get probed."""
        self._is_demanded, state = True, self._reslog.state
        self.prober.want(state.ranks - state.roster.described)

    def on_roster(self) -> None:
        state, roster = self._reslog.state, self._reslog.state.roster
        self._broker.overlay.grow(str(state.nodes.hosts_of(IdSet.below(roster.brokers))))
        self._verifier.expect(roster.given.select(roster.described - state.excluded))
        self._probes_seen = -1 if self.prober.found else self._probes_seen
        self._probed.notify()
        if self._is_demanded:
            self.demand()
        self._on_members(self._members._replace(left={}))

    def _on_members(self, report: Report) -> None:
        if self._site.simulate and report.online:
            report = report._replace(online=self._reslog.state.nodes.ranks)
        left, lively = IdSet.union_of(report.left.values()), report.online - report.torpid
        self._members, self.twins = report, self.twins - left
        self._left = rankmap.group([*self._left.items(), *report.left.items()])
        self._verifier.on_left(left)
        self.checker.on_left(left)
        self._settler.on_members(lively, left)
        self.prober.on_members(lively, left)
        self._reslog.look_again()

    def _on_probe(self) -> None:
        self._probed.notify()
        self._reslog.look_again()

    def hold(self, draft: Draft) -> None:
        """For a draft that ends an exclusion, before it is settled: the ranks await their check."""
        state = draft.state
        if ranks := (self.checker.pending(state) & state.online) - state.pending:
            draft.log("pending", idset=str(ranks))
            draft.update(pending=state.pending | ranks)

    def look(self) -> Observer:
        prober, left, self._left = self.prober, self._left, {}
        fresh, self._probes_seen = prober.version != self._probes_seen, prober.version
        seen = Observation(
            self._members.online,
            self._members.torpid,
            left,
            self._broker.has_quorum and bool(self._members.online),
            self._verifier.unverified
            | self._settler.unsettled
            | self.checker.pending(self._reslog.state),
            self._probed_resources() if fresh else None,
            prober.failures | self._outside,
        )
        return partial(observe, seen=seen)

    def _probed_resources(self) -> ResourceSet:
        """In a nested instance, only what the parent has granted counts."""
        probed, limit = self.prober.resources(self._reslog.state.nodes), self._site.limit
        if limit is None:
            return probed
        within = intersection(probed, limit)._replace(memory={})
        outside = probed.ranks - known_ranks(within)
        self._outside = rankmap.group([("hwloc finds none of the allocation's cores", outside)])
        return within.select(probed.ranks - outside)
