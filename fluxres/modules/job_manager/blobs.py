"""Jobspecs and environments. The store has each once, and memory has only the latest few."""

import errno
import functools
import json
from collections import OrderedDict

from fluxres.model.jobspec import Jobspec, decode_jobspec
from fluxres.modules.job_manager.events import Submission
from fluxres.modules.job_manager.table import JobTable
from fluxres.store.eventlog import EventLog
from fluxres.store.events import Blob
from fluxres.wire.message import Json

_CACHE_BYTES = 8 * 2**20


def blob_of(document: Json) -> Blob:
    """This JSON is ASCII, and keeps the bytes of an argument that is not UTF-8."""
    return Blob.of(json.dumps(document, separators=(",", ":")).encode())


class Blobs:
    def __init__(self, log: EventLog[JobTable]) -> None:
        self._log = log
        self._cache: OrderedDict[str, str] = OrderedDict()  # The least recently used comes first.
        self._cached_bytes = 0

    def cached(self, digest: str) -> str | None:
        if (text := self._cache.get(digest)) is not None:
            self._cache.move_to_end(digest)
        return text

    async def read(self, digest: str) -> str:
        """JSON text. If it is in the cache, this returns without a pause."""
        if (text := self.cached(digest)) is not None:
            return text
        if (data := await self._log.read_blob(digest)) is None:
            raise OSError(errno.EIO, "the store has lost a part of the job's jobspec")
        return self.remember(digest, data)

    async def document(self, submission: Submission, *, environment: bool = False) -> Json:
        """A job's jobspec. It is empty for a job that had ended in a store of format 1 or 2."""
        jobspec: Json = (
            json.loads(await self.read(submission.jobspec)) if submission.jobspec else {}
        )
        if environment and jobspec:
            variables = json.loads(await self.read(submission.environment))
            jobspec["attributes"]["system"]["environment"] = variables
        return jobspec

    async def jobspec(self, submission: Submission) -> Jobspec | None:
        """`document`, decoded, if it can be."""
        return _decoded(await self.read(submission.jobspec)) if submission.jobspec else None

    def remember(self, digest: str, data: bytes) -> str:
        if (text := self.cached(digest)) is None:
            text = self._cache[digest] = data.decode()
            self._cached_bytes += len(text)
            while self._cached_bytes > _CACHE_BYTES and len(self._cache) > 1:
                self._cached_bytes -= len(self._cache.popitem(last=False)[1])
        return text


@functools.lru_cache(8)
def _decoded(text: str) -> Jobspec | None:
    try:
        return decode_jobspec(json.loads(text))
    except ValueError:
        return None
