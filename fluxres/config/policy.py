"""Who may run what: `[queues]`, `[policy]` (RFC 33), `[users]`, `[accounts]` and `[priority]`."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from fluxres.config.queues import ALL_HOSTS, required_by
from fluxres.config.table import Config
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.fairshare import Weights
from fluxres.model.hostlist import Hostlist
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import check_property
from fluxres.model.size import parse_size
from fluxres.process.users import userid_of
from fluxres.wire.errors import with_facts

Table = dict[str, Any]

_DEFAULTS = "jobspec.defaults.system"
_LIMIT_KEYS = ("max-running-jobs", "max-active-jobs", "max-cores", "max-gpus")


class Sizes(NamedTuple):
    """-1 is no limit."""

    nnodes: int = -1
    ncores: int = -1
    ngpus: int = -1


class Limits(NamedTuple):
    """On all the jobs of a user or an account. -1 is no limit."""

    running_jobs: int = -1
    active_jobs: int = -1
    cores: int = -1
    gpus: int = -1


class Members(NamedTuple):
    userids: frozenset[int] = frozenset()
    groups: frozenset[str] = frozenset()


class KeptNodes(NamedTuple):
    """Only a job that asks for these GPUs, or this memory on one node, gets these nodes."""

    property: str
    min_gpus: float
    min_memory_bytes: float


class QueuePolicy(NamedTuple):
    """A queue's own keys, over its parent's, over those of `[policy]`."""

    name: str = ""
    parent: str = ""
    requires: tuple[str, ...] = ()
    default_duration_s: float = 0.0  # This and the next two are 0 for none.
    memory_per_core_bytes: int = 0
    max_duration_s: float = 0.0
    least: Sizes = Sizes()
    most: Sizes = Sizes()
    allowed: Members | None = None  # None for everybody.
    kept: tuple[KeptNodes, ...] = ()
    user_limits: Limits = Limits()  # On a user's jobs in this queue, and in its virtual queues.


class Account(NamedTuple):
    members: Members
    shares: float
    limits: Limits


class User(NamedTuple):
    shares: float = 1.0
    limits: Limits = Limits()


class JobPolicy(NamedTuple):
    """Without `[queues]` there is one queue, whose name is empty."""

    queues: Mapping[str, QueuePolicy] = {"": QueuePolicy()}
    default_queue: str = ""
    any_user: User = User()
    users: Mapping[int, User] = {}
    accounts: Mapping[str, Account] = {}
    weights: Weights | None = None  # None without fair share.
    # For a job that names no queue, if there is no default one and no queue has a policy to dodge.
    outside: QueuePolicy | None = None

    def queue(self, name: str) -> QueuePolicy:
        """The queue that somebody has typed, or the default one."""
        if found := self.queues.get(_spelled(name, self.queues) or self.default_queue):
            return found
        if self.outside and not name:
            return self.outside
        known = brief(", ".join(self.queues), 400)
        if not name:
            raise InputError(
                f"no queue specified, and none is the default: use --queue with {known}"
            )
        advice = f"use one of {known}" if known else "there are none, so leave it out"
        error = InputError(f"{quote(name)} is not a valid queue: {advice}")
        raise with_facts(error, unknown_queue=True)

    def lineage(self, name: str) -> tuple[str, ...]:
        """A job's queue, and that queue's parent if it has one."""
        queue = self.queues.get(name)
        return (name, queue.parent) if queue and queue.parent else (name,)

    def account_named(self, name: str) -> str:
        if (spelled := _spelled(name, self.accounts)) not in self.accounts:
            raise InputError(
                f"no account {quote(name)}: use one of {brief(', '.join(self.accounts), 400)}"
            )
        return spelled

    def user(self, userid: int) -> User:
        return self.users.get(userid, self.any_user)


def _spelled(name: str, known: Iterable[str]) -> str:
    if name in known:
        return name
    return next((one for one in known if one.lower() == name.strip().lower()), name)


def read_policy(config: Config, warnings: list[str]) -> JobPolicy:
    table, names = config.table, _UserNames(warnings)
    general, named = table.get("policy", {}), table.get("queues", {})
    queues = {name: _queue(config, name, names) for name in named or [""]}
    default = _spelled(_at(general, _DEFAULTS).get("queue", ""), named)
    if default and default not in named:
        problem = f"there is no [queues.{brief(default)}]: add it, or name another queue"
        raise config.fault(f"policy.{_DEFAULTS}.queue", problem)
    is_stock = config.get("sched.name", "").strip().startswith("flux:")
    if is_stock and any(queue.memory_per_core_bytes for queue in queues.values()):
        problem = "Flux's schedulers deny jobs with memory: choose another, or drop memory-per-core"
        raise config.fault("sched.name", problem)
    everybody = _at(general, "limits.user")
    users = {
        userid: User(entry.get("shares", 1.0), _limits(everybody | entry.get("limits", {})))
        for name, entry in table.get("users", {}).items()
        for userid in names.resolve([name], "users")
    }
    accounts = {
        name: Account(
            names.members(entry, "users", "groups", f"accounts.{name}"),
            entry.get("shares", 1.0),
            _limits(entry.get("limits", {})),
        )
        for name, entry in table.get("accounts", {}).items()
    }
    for kind in ("queues", "accounts"):
        for name in table.get(kind, {}):
            if not name or not name.isprintable() or {" ", ","} & set(name):
                raise config.fault(
                    kind, f"{quote(name)} is no name: use a word with no space or comma"
                )
    has_rules = default or not named or any("policy" in queue for queue in named.values())
    outside = None if has_rules else _queue(config, "", names)
    return JobPolicy(
        queues, default, User(limits=_limits(everybody)), users, accounts, _weights(config), outside
    )


def with_queue_hosts(config: Config, given: ResourceSet) -> ResourceSet:
    """Gives the nodes that a queue's `hosts` names the property that stands for the queue."""
    properties = dict(given.properties)
    for name, queue in config.table.get("queues", {}).items():
        if "hosts" not in queue:
            continue
        with config.checking(f"queues.{name}.hosts"):
            if other := queue.keys() & {"requires", "parent"}:
                raise InputError(f"{min(other)} chooses the queue's nodes too: keep one of them")
            if queue["hosts"].strip().lower() == ALL_HOSTS:
                continue
            if not (hosts := Hostlist.parse(queue["hosts"].strip())):
                raise InputError(f'it names no host: give some, or "{ALL_HOSTS}"')
            if unknown := hosts.unique().minus(given.hosts):
                raise InputError(f"the cluster has no host {brief(unknown)}: check the names")
            properties[f"+{name}"] = given.nodes.ranks_of(hosts)
    return given._replace(properties=properties)


def absent_properties(policy: JobPolicy, present: Collection[str]) -> list[str]:
    """A warning for each property that the policy names and no node has. One may join later."""
    places: dict[str, str] = {}
    for name, queue in policy.queues.items():
        for word in queue.requires:
            places.setdefault(word.removeprefix("^"), f"queues.{queue.parent or name}.requires")
        for kept in queue.kept:
            places.setdefault(kept.property, "policy.keep-nodes")
    return [
        f"{place}: no node has the property {quote(name)}: give it in [[resource.config]]"
        for name, place in places.items()
        if name not in present
    ]


def _queue(config: Config, name: str, names: "_UserNames") -> QueuePolicy:
    named, place = config.table.get("queues", {}), f"queues.{name}." if name else ""
    own = base = named.get(name, {})
    if parent := own.get("parent", ""):
        if parent not in named or named[parent].get("parent"):
            problem = f"{quote(parent)} is no queue with nodes of its own: name one that is"
            raise config.fault(f"{place}parent", problem)
        base = named[parent]
    layers = [config.table.get("policy", {}), base.get("policy", {}), own.get("policy", {})]

    def merged(path: str) -> Table:
        return {key: value for layer in layers for key, value in _at(layer, path).items()}

    defaults, access = merged(_DEFAULTS), merged("access")
    with config.checking(f"queues.{parent or name}.requires"):
        requires = tuple(required_by(parent or name, base))
        for word in requires:
            check_property(word.removeprefix("^"))
    with config.checking(f"{place}policy.keep-nodes"):
        kept = tuple(_kept(*entry) for entry in merged("keep-nodes").items())
    default_s, max_s = (_seconds(one.get("duration", "0")) for one in (defaults, merged("limits")))
    has_access = access.keys() & {"allow-user", "allow-group"}
    where = f"{place}policy.access"
    return QueuePolicy(
        name,
        parent,
        requires,
        min(default_s, max_s or default_s),  # A default must not have the queue refuse its jobs.
        parse_size(defaults["memory-per-core"]) if "memory-per-core" in defaults else 0,
        max_s,
        _sizes(merged("limits.job-size.min")),
        _sizes(merged("limits.job-size.max")),
        names.members(access, "allow-user", "allow-group", where) if has_access else None,
        kept,
        _limits(_at(own, "policy.limits.user")),
    )


def _at(table: Table, path: str) -> Table:
    for key in path.split("."):
        table = table.get(key, {})
    return table


def _seconds(text: str) -> float:
    return 0.0 if (seconds := parse_typed_duration(text)) == math.inf else seconds


def _sizes(table: Table) -> Sizes:
    return Sizes(*(table.get(key, -1) for key in Sizes._fields))


def _limits(table: Table) -> Limits:
    return Limits(*(table.get(key, -1) for key in _LIMIT_KEYS))


def _kept(name: str, table: Table) -> KeptNodes:
    if not table:
        raise InputError(
            f"{quote(name)} does not say which jobs get it: add min-gpus or min-memory"
        )
    check_property(name)
    memory = parse_size(table["min-memory"]) if "min-memory" in table else math.inf
    return KeptNodes(name, table.get("min-gpus", math.inf), memory)


def _weights(config: Config) -> Weights | None:
    """Any mention of shares or accounts turns fair share on."""
    table, default = config.table, Weights()
    has_shares = any("shares" in user for user in table.get("users", {}).values())
    if not ("priority" in table or table.get("accounts") or has_shares):
        return None

    def span(key: str, default_s: float) -> float:
        if (text := config.get(key)) is None:
            return default_s
        if not 0 < (seconds := parse_typed_duration(text)) < math.inf:
            raise config.fault(key, 'use a time that is over 0 and finite, such as "7d"')
        return seconds

    weights = Weights(
        config.get("priority.fairshare-weight", default.fairshare),
        config.get("priority.age-weight", default.age),
        span("priority.max-age", default.max_age_s),
        span("priority.half-life", default.half_life_s),
        config.get("priority.cores-per-gpu", default.cores_per_gpu),
    )
    return weights if weights.fairshare or weights.age else None


class _UserNames:
    """A user who has left the site must not keep the cluster from starting: that is a warning."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings, self._unknown = warnings, set[str]()

    def members(self, table: Table, users_key: str, groups_key: str, place: str) -> Members:
        groups = frozenset(name.strip() for name in table.get(groups_key, []))
        return Members(frozenset(self.resolve(table.get(users_key, []), place)), groups)

    def resolve(self, names: list[str], place: str) -> list[int]:
        found = []
        for name in names:
            try:
                found.append(userid_of(name))
            except InputError:
                if name not in self._unknown:
                    self._unknown.add(name)
                    self._warnings.append(
                        f"ignoring {quote(name)} in {place}: there is no such user"
                    )
        return found
