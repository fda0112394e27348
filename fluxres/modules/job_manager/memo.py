"""Memos: facts that a job's user notes on it, such as the URI of a child instance (RFC 21)."""

import json

from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import Memo
from fluxres.model.document import nests_deeper
from fluxres.model.errors import InputError
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.job import merged
from fluxres.modules.job_manager.jobs import Jobs

MAX_MEMO_BYTES = 4096  # All of one job's.
_MAX_DEPTH = 16


class Memos:
    def __init__(self, jobs: Jobs, access: Access) -> None:
        self._jobs, self._access = jobs, access

    @rpc(Memo, guests=True)
    async def memo(self, memo: Memo, request: Request) -> None:
        job = await self._access.find_active(memo.id, request)
        if nests_deeper(memo.memo, _MAX_DEPTH) or any(
            len(json.dumps(document)) > MAX_MEMO_BYTES
            for document in (memo.memo, merged(job.memo, memo.memo))
        ):
            limits = f"{MAX_MEMO_BYTES} bytes, nested {_MAX_DEPTH} deep"
            raise InputError(f"a job's memos may have {limits}: note less")
        self._access.check_may_change(job, request)
        self._jobs.post(job, ev.Memo(), memo.memo)
        await self._jobs.settled()
