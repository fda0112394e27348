"""The `since` key, by which a stream takes up where an earlier one stopped."""

import errno

from fluxres.broker.module import Request
from fluxres.modules.resource.reslog import Reslog


def since(request: Request, reslog: Reslog) -> int | None:
    """The reader's last sequence number, if it gave one that belongs to this log."""
    if request.payload.get("since") is None:
        return None
    place = request.get("since", dict)
    epoch, seq = place.get("epoch"), place.get("seq")
    if type(epoch) is not str or type(seq) is not int:
        raise OSError(errno.EPROTO, 'since must be {"epoch": STRING, "seq": INTEGER}')
    return seq if epoch == reslog.epoch and 0 <= seq <= reslog.state.seq else None
