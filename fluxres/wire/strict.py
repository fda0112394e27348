"""Keeps a broker from obeying half of a request that is newer than it is.

A handler refuses a key that it does not know (see `typed.py`). The brokers of the first release
ignore such a key, and may still run on rank 0 during an upgrade. So a request with a key that they
do not know is sent to TOPIC.strict. They have no such method, and later brokers take it for TOPIC.
"""

import errno

from fluxres.wire.message import Json, Message

SUFFIX = ".strict"

_ORDER = "reason mode source by deadline duration dry_run"
_DISCOVER = "format ranks eager follow since"

# The keys that the first release reads, by topic. This table never changes.
FIRST_RELEASE_KEYS = {
    topic: frozenset(keys.split())
    for topic, keys in {
        "broker.dmesg": "follow",
        "broker.shutdown": "",
        "config.reload": "force dry_run",
        "health.run": "command timeout",
        "job-manager.attach": "id after",
        "job-manager.cancel": "ids all",
        "job-manager.kill": "id signum",
        "job-manager.list": "ids all",
        "job-manager.sched-use": "name",
        "job-manager.stdin": "id data number",
        "job-manager.submit": "jobspec mode cc stdin",
        "job-manager.wait": "id count",
        "job-manager.watch": "ranks rows batch",
        "module.load": "name",
        "module.reload": "name",
        "module.remove": "name",
        "pool.acquire": "pools ttl key holder since held detached",
        "pool.list": "",
        "pool.release": "key",
        "pool.renew": "key",
        "resource.discover": _DISCOVER,
        "resource.discover-by-digest": _DISCOVER,
        "resource.down": f"targets {_ORDER}",
        "resource.drain": f"targets {_ORDER}",
        "resource.explain": "targets",
        "resource.health": "",
        "resource.history": "targets",
        "resource.join": "host named rank",
        "resource.journal": "since",
        "resource.maintenance-add": f"targets start end {_ORDER}",
        "resource.maintenance-cancel": f"ids {_ORDER}",
        "resource.maintenance-list": "",
        "resource.monitor": "batch since",
        "resource.pool-drain": f"pool items {_ORDER}",
        "resource.pool-undrain": f"pool items {_ORDER}",
        "resource.reconfigure": "force dry_run userid",
        "resource.reload": "R graph origin force path xml",
        "resource.remove": f"targets {_ORDER}",
        "resource.report": "since until",
        "resource.status": "drains",
        "resource.status-at": "time",
        "resource.status-by-digest": "drains",
        "resource.supply": "pool size items dry_run",
        "resource.undrain": f"targets only {_ORDER}",
    }.items()
}


def topic_for(topic: str, payload: Json | None) -> str:
    """The topic under which to send this payload."""
    if not payload or (known := FIRST_RELEASE_KEYS.get(topic)) is None:
        return topic
    is_newer = any(payload[key] is not None for key in payload.keys() - known)
    return topic + SUFFIX if is_newer else topic


def error_of(response: Message) -> OSError:
    """An error response as an exception, with the first release's refusal put in plain words."""
    error, topic = response.error(), response.topic.removesuffix(SUFFIX)
    if topic != response.topic and f"has no method {response.topic}" in str(error):
        text = (
            f"{topic}: the broker that serves it is too old for this request: "
            "upgrade fluxres on that rank, which is usually rank 0"
        )
        return OSError(errno.EPROTO, text)
    return error
