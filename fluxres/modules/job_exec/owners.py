"""Lets a guest reach the input and output of their own jobs only."""

import errno

from fluxres.broker.module import Request
from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages.exec import Key
from fluxres.messages.jobinfo import ListId
from fluxres.modules.job_exec.recent import RecentSet


class Owners:
    """Output outlasts its run and its broker, so only the job manager knows whose it is."""

    def __init__(self, client: ModuleClient) -> None:
        self._client = client
        self._allowed: RecentSet[tuple[Key, int]] = RecentSet()  # Each with a user.

    async def check(self, key: Key, request: Request) -> None:
        if request.is_owner or (key, request.userid) in self._allowed:
            return
        job = (await self._client.call(ListId(key[0], ["userid", "t_submit"]), rank=0)).job
        # An older run of that id is another job's, from before the job log was started anew.
        if job["userid"] != request.userid or key[1] < job["t_submit"] - 60:
            raise OSError(errno.EPERM, f"job {key[0]} is another user's")
        self._allowed.add((key, request.userid))
