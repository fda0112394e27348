"""Everything that the flags and the config say about an instance's resources, read and merged."""

import json
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fluxres.config.bootstrap import Bootstrap
from fluxres.config.files import opened, read_text
from fluxres.config.health import Health, Sickness, health_warnings, read_health, read_sickness
from fluxres.config.hwloc import DEFAULT_TIMEOUT_S, HwlocInput
from fluxres.config.masked import within_masks
from fluxres.config.metrics import Metrics, read_metrics
from fluxres.config.nested import within_parent
from fluxres.config.policy import JobPolicy, absent_properties, read_policy, with_queue_hosts
from fluxres.config.pools import Pool, read_pools
from fluxres.config.sched import read_sched
from fluxres.config.scripts import Script, read_scripts, script_warnings
from fluxres.config.static import read_entries
from fluxres.config.table import Config, load_config
from fluxres.config.unused import overruled, unread_by
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, inert
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.model.pools import Supply
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import renumber
from fluxres.model.sources import Merged, Source, known_ranks, merge
from fluxres.model.verify import DEFAULT_TOLERANCE, Policy

if TYPE_CHECKING:
    from fluxres.model.graph import Document, Graph

_MAX_OPAQUE_BYTES = 2**20


class Site(NamedTuple):
    """An instance's resources and policies, as its config and flags give them."""

    config: dict[str, Any]
    merged: Merged
    graph: "Graph | None"
    excluded: IdSet
    hwloc: HwlocInput
    verify: Policy | None
    simulate: bool
    warnings: list[str]
    limit: ResourceSet | None = None  # The parent's allocation. What hwloc finds is cut down to it.
    # The fields from here on are filled in only on rank 0.
    pools: Mapping[str, Pool] = {}
    policy: JobPolicy = JobPolicy()
    scripts: Mapping[str, Script] = {}
    health: Health | None = None
    sickness: Sickness = Sickness()
    metrics: Metrics | None = None
    sched: str = ""  # The value of sched.name.
    named: Nodes = Nodes()  # The nodes that the config or a flag names.
    bootstrap: Bootstrap | None = None  # Set if [bootstrap] gave the ranks.
    again: Callable[[], "Site"] | None = None  # Reads the same files again, with the same flags.

    @property
    def nodes(self) -> Nodes:
        return self.merged.given.nodes

    @property
    def supplies(self) -> dict[str, Supply]:
        return {name: pool.supply for name, pool in self.pools.items()}

    def warnings_for(self, scheduler: str | None) -> list[str]:
        """The warnings that hold if `scheduler` runs in place of the one that the config names."""
        if not scheduler:
            return self.warnings
        outdated = unread_by(self.sched, self.config)
        kept = [warning for warning in self.warnings if warning not in outdated]
        return kept + unread_by(scheduler, self.config)

    def following(self, new: "Site", excluded: IdSet) -> "Site":
        """The site after `config reload`.

        It keeps the old resources and graph, because ranks keep their numbers. The resource module
        holds the current set.
        """
        return new._replace(merged=self.merged, graph=self.graph, excluded=excluded)


def load_site(
    path: str | None = None,
    settings: Sequence[str] = (),
    *,
    size: int = 1,
    hosts: Hostlist | None = None,
    hwloc_xml: str | None = None,
    simulate: bool = False,
    parent: ResourceSet | None = None,
) -> Site:
    """Read the config and the files that it names.

    A fault raises an InputError with the file, the place in it and the fix.
    """
    config = load_config(path, settings)
    return site_of(
        config, size=size, hosts=hosts, hwloc_xml=hwloc_xml, simulate=simulate, parent=parent
    )


def site_of(
    config: Config,
    *,
    size: int,
    hosts: Hostlist | None = None,
    hwloc_xml: str | None = None,
    simulate: bool = False,
    parent: ResourceSet | None = None,
    only_rank: int | None = None,
    forks_ranks: bool = False,
) -> Site:
    """Make the site of a config that is loaded already.

    `only_rank` says that this process runs just that one broker. Ranks other than 0 then skip the
    resource files, which only rank 0 needs. `forks_ranks` says that this process starts every
    broker, so that its own GPU masks hold for them all.
    """
    flags: dict[str, Any] = {"size": size, "hosts": hosts, "hwloc_xml": hwloc_xml}
    flags |= {"simulate": simulate, "forks_ranks": forks_ranks}
    bootstrap = Bootstrap(config) if hosts is None and config.get("bootstrap.hosts") else None
    hosts = bootstrap.nodes.hosts if bootstrap else hosts
    simulate = simulate or "fake-resources" in config.table
    warnings = list(config.warnings)
    if config.table.get("bootstrap") and not config.get("bootstrap.hosts"):
        warnings.append("ignoring [bootstrap]: it has no hosts")
    elif config.get("bootstrap.hosts") and bootstrap is None and only_rank is None:
        warnings.append("ignoring [bootstrap]: --hosts names the ranks")
    sources, graph = ([], None) if only_rank else _read_sources(config, warnings)
    hosts = hosts or (parent.hosts if parent else Hostlist())
    merged, limit = merge(sources, hosts, size=size, filler=socket.gethostname()), None
    if parent:
        limit = renumber(parent, merged.given.nodes)
        rediscover = config.get("resource.rediscover", False)
        merged = within_parent(merged, limit, len(hosts), rediscover=rediscover)
    if not only_rank:
        merged = merged._replace(given=with_queue_hosts(config, merged.given))
    given, known = merged.given, known_ranks(merged.given)
    with config.checking("resource.exclude"):
        excluded = given.nodes.resolve("" if only_rank else config.get("resource.exclude", ""))
    hwloc = _hwloc_input(config, hwloc_xml or config.get("fake-resources.hwloc-xml-path"))
    here = IdSet.below(size) if only_rank is None else IdSet([only_rank])
    hwloc.check(given.ranks if simulate else here)
    if forks_ranks and not simulate:
        merged = within_masks(merged, here, hwloc, os.environ)
    warnings += merged.warnings
    if graph or (config.table.get("topology") and not only_rank):
        from fluxres.config.racks import with_topology

        graph = with_topology(config, graph, given.nodes, excluded, warnings)
    if sources and (unknown := (limit or given).ranks - known):
        warnings.append(f"no source gives cores to {name_ranks(unknown)}: hwloc will be asked")
    verify = None if simulate else _verify_policy(config)
    warnings += overruled(
        config.table, simulate=simulate, verifies=bool(verify), nested=bool(parent)
    )
    site = Site(config.table, merged, graph, excluded, hwloc, verify, simulate, warnings, limit)
    if only_rank:
        return site
    named = IdSet.below(len(hosts)) | IdSet.union_of(s.resources.ranks for s in merged.sources)
    pools, health, read_again = read_pools(config), read_health(config), config.again
    policy, scripts = read_policy(config, warnings), read_scripts(config)
    warnings += absent_properties(policy, given.properties)
    warnings += script_warnings(scripts)
    return site._replace(
        pools=pools,
        policy=policy,
        scripts=scripts,
        health=health,
        sickness=read_sickness(config),
        warnings=[*warnings, *health_warnings(None if simulate else health)],
        metrics=read_metrics(config),
        sched=read_sched(config),
        named=given.nodes.select(named),
        bootstrap=bootstrap,
        again=None if parent or not read_again else lambda: site_of(read_again(), **flags),
    )


def _read_sources(config: Config, warnings: list[str]) -> "tuple[list[Source], Graph | None]":
    """Read every source of resources, and the graph. A graph that is not used adds a warning."""
    sources: list[Source] = []
    if entries := config.get("resource.config"):
        origin = ", ".join(dict.fromkeys(config.entry_origins))
        with config.checking("resource.config"):
            sources.append(Source("config", origin, read_entries(entries)))
    documents: list[tuple[str, Document]] = []  # The first one with a graph gives the graph.
    for key in ("jgf", "scheduling", "path"):
        if (path := config.get(f"resource.{key}")) is not None:
            try:
                documents.append((inert(path), _read_document(key, path)))
            except InputError as error:
                raise InputError(f"{error} (resource.{key} names this file)") from None
    if "fake-resources" in config.table:
        from fluxres.config.fake import fake_document

        documents.append(("[fake-resources]", fake_document(config)))
    sources += [Source("R", origin, one.r) for origin, one in documents if one.r is not None]
    graphs = [(Source("JGF", o, one.jgf), one.graph) for o, one in documents if one.jgf is not None]
    if not graphs:
        return sources, None
    (source, graph), *others = graphs
    warnings += [
        f"ignoring the graph in {other.origin}: {source.origin} gives the graph"
        for other, _ in others
        if other.origin != source.origin
    ]
    return [*sources, source], graph


def _read_document(key: str, path: str) -> "Document":
    from fluxres.model.graph import Document, read_document, read_jgf

    with opened(path) as file:
        if key == "path":
            return read_document(file)
        if key == "scheduling" and 0 < os.fstat(file.fileno()).st_size <= _MAX_OPAQUE_BYTES:
            if (opaque := _opaque_object(read_text(file, _MAX_OPAQUE_BYTES))) is not None:
                return Document(ResourceSet(scheduling=opaque), None, None)
            file.seek(0)
        return Document(None, *read_jgf(file))


def _opaque_object(text: str) -> dict[str, Any] | None:
    """The JSON object in `text`, if it is some scheduler's own data and neither JGF nor R.

    Anything else goes to the JGF reader, which explains what is wrong with it.
    """
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not value.keys() & {"graph", "execution"} else None


def _hwloc_input(config: Config, path: str | None) -> HwlocInput:
    timeout_s = parse_typed_duration(config.get("resource.probe-timeout", str(DEFAULT_TIMEOUT_S)))
    if not 0 < timeout_s <= 86400:
        raise config.fault("resource.probe-timeout", 'use more than 0 and up to 1d, such as "30s"')
    path = os.path.abspath(path) if path else ""
    return HwlocInput(path, os.path.isdir(path), not config.get("resource.norestrict"), timeout_s)


def _verify_policy(config: Config) -> Policy | None:
    verify = config.get("resource.verify")
    if verify is False or config.get("resource.noverify"):
        return None
    tolerance = config.get("resource.memory-tolerance", DEFAULT_TOLERANCE)
    if verify is None:
        return Policy.implicit(tolerance) if "bootstrap" in config.table else None
    policy = Policy.from_table({} if verify is True else verify, tolerance)
    return policy if policy.compares_anything else None
