"""What is asked of the services that every broker has.

Flux has many of these topics too. Its tools may send keys that we have no use for, so those
requests take any key.
"""

from typing import Any

from fluxres.model.idset import IdSet
from fluxres.wire.typed import Rpc, Struct

Json = dict[str, Any]


class Attribute(Struct):
    value: str
    flags: int


class GetAttribute(Rpc[Attribute], forbid_unknown_fields=False):
    """One of a broker's attributes."""

    topic = "attr.get"
    name: str


class AttributeNames(Struct):
    names: list[str]


class ListAttributes(Rpc[AttributeNames], forbid_unknown_fields=False):
    """The names of a broker's attributes."""

    topic = "attr.list"


class GetConfig(Rpc[Json], forbid_unknown_fields=False):
    """The configuration. Guests get only the keys that hold no secret."""

    topic = "config.get"


class Subscribe(Rpc[None], forbid_unknown_fields=False, rename={"prefix": "topic"}):
    """Receive the events whose topics begin with this text."""

    topic = "event.subscribe"
    prefix: str


class Unsubscribe(Subscribe):
    """Undo one subscription."""

    topic = "event.unsubscribe"


class AddService(Rpc[None], forbid_unknown_fields=False):
    """Have the requests of a service sent to this client."""

    topic = "service.add"
    service: str


class RemoveService(AddService):
    """Stop serving a service that this client added."""

    topic = "service.remove"


class LoadedModule(Struct):
    name: str
    path: str  # PACKAGE.MODULE:CLASS.
    requests: int  # How many it has yet to answer.
    failure: str
    services: list[str]
    idle: int  # Seconds since its last request.
    status: int  # As in Flux: 1 while it runs, and 3 once it has failed.


class LoadedModules(Struct):
    mods: list[LoadedModule]


class ListModules(Rpc[LoadedModules], forbid_unknown_fields=False):
    """The modules that a broker has loaded."""

    topic = "module.list"


class LoadModule(Rpc[None], forbid_unknown_fields=False):
    """Load a module on one broker."""

    topic = "module.load"
    name: str


class RemoveModule(Rpc[None], forbid_unknown_fields=False):
    """Unload a module."""

    topic = "module.remove"
    name: str
    force: bool = False  # Go on even if that ends jobs.


class ReloadModule(RemoveModule):
    """Unload a module, and load it again."""

    topic = "module.reload"


class Shutdown(Rpc[None]):
    """Answers once the store is closed, so that the caller may start on it again at once."""

    topic = "broker.shutdown"
    force: bool = False


class Leave(Rpc[None]):
    """This broker alone stops for good. Its children attach further up."""

    topic = "broker.leave"


class Dmesg(Rpc[Json]):
    """A stream of a broker's log entries."""

    topic = "broker.dmesg"
    follow: bool = False
    nobacklog: bool = False  # Leave out the entries that are there already.


class Syslog(Rpc[bytes], forbid_unknown_fields=False):
    """A stream of a broker's log as lines of RFC 5424, for `flux dmesg`."""

    topic = "log.dmesg"
    follow: bool = False
    nobacklog: bool = False


class ClearLog(Rpc[None], forbid_unknown_fields=False):
    """Empty a broker's log."""

    topic = "log.clear"


class LogEntry(Rpc[None]):
    """Add an entry to a broker's log."""

    topic = "broker.log"
    timestamp: float
    rank: int
    level: str
    name: str
    message: str


class Identity(Struct):
    process: str  # Differs between any two starts of a broker.


class Identify(Rpc[Identity]):
    """Which process a broker is, to tell a restart."""

    topic = "overlay.identify"


class Invitation(Struct):
    endpoint: str
    keys: tuple[str, str] | None
    config: Json
    hwloc_xml: str | None


class Invite(Rpc[Invitation]):
    """What `fluxres join` needs to attach here. The owner could read the key's file as well."""

    topic = "overlay.invite"


class Subtree(Struct):
    rank: int
    online: IdSet
    torpid: IdSet
    children: dict[str, IdSet]  # By the rank of each router.
    versions: dict[str, IdSet]  # The ranks that run each version of fluxres.


class OverlayStatus(Rpc[Subtree], forbid_unknown_fields=False):
    """A broker's view of its subtree. `children` and `versions` have the ranks in reach."""

    topic = "overlay.status"


class ChildHealth(Struct, omit_defaults=True):
    rank: int
    status: str  # As in Health, or offline, or lost if it left without a goodbye.
    duration: float
    error: str = ""  # Why it was lost.


class Health(Struct):
    rank: int
    status: str  # full; partial if ranks are offline; degraded if any is lost or torpid.
    duration: float  # Seconds since the last change.
    children: list[ChildHealth]


class GetHealth(Rpc[Health], forbid_unknown_fields=False):
    """The health of a broker's subtree. As a stream, it is sent again at each change."""

    topic = "overlay.health"


class Topology(Struct):
    rank: int
    size: int
    children: "list[Topology]"


class GetTopology(Rpc[Topology], forbid_unknown_fields=False):
    """The tree below a rank as it is now. Ranks that are not online are children of rank 0."""

    topic = "overlay.topology"
    rank: int


class Group(Struct):
    members: IdSet


class GetGroup(Rpc[Group], forbid_unknown_fields=False):
    """The ranks of broker.online or broker.torpid."""

    topic = "groups.get"
    name: str


class BrokerState(Struct):
    state: str  # quorum, run or shutdown.
    duration: float  # Seconds since the broker started.


class GetState(Rpc[BrokerState], forbid_unknown_fields=False):
    """Whether a broker waits for its quorum, runs, or shuts down."""

    topic = "state-machine.get"


class AwaitRun(Rpc[None], forbid_unknown_fields=False):
    """Answers once the broker's state is run."""

    topic = "state-machine.wait"
