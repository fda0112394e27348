"""The content module. A blob travels from its holder hop by hop, and is cached on each."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator

import msgpack

from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.messages.content import MAX_BLOBS_PER_FETCH, Fetch
from fluxres.model.errors import InputError, brief, describe
from fluxres.modules.content.cache import Cache, digest_of
from fluxres.wire.message import Json

_Outcome = asyncio.Future[bytes | str]  # The blob, or why it cannot be had.


class ContentModule(Module):
    async def start(self) -> None:
        self._cache = Cache()
        self._arriving: dict[tuple[str, bool], _Outcome] = {}  # By digest, and whether from above.
        self._counts: Counter[str] = Counter()
        self._received: Counter[str] = Counter()  # By neighbour.

    @stream("hold")
    async def hold(self, request: Request) -> AsyncGenerator[Json, None]:
        """Keep the payload here until the caller cancels. The one response is its digest."""
        blob = request.message.payload or b""
        digest = digest_of(blob)
        self._cache.hold(digest, blob)
        try:
            yield {"digest": digest}
            await asyncio.Future()
        finally:
            self._cache.release(digest)

    @stream(Fetch)
    async def fetch(self, fetch: Fetch, request: Request) -> AsyncGenerator[bytes, None]:
        blobs = fetch.blobs
        if len(blobs) > MAX_BLOBS_PER_FETCH or not all(map(str.isascii, blobs)):
            raise InputError(f"blobs must map up to {MAX_BLOBS_PER_FETCH} digests to ranks")
        asker = (request.message.routes or ("",))[0].partition(".")[0]
        batches: dict[int, dict[str, int]] = {}
        outcomes = {digest: self._seek(digest, holder, batches) for digest, holder in blobs.items()}
        for hop, batch in batches.items():
            self.spawn(self._pull(hop, batch))
        for digest, outcome in outcomes.items():
            blob = await asyncio.shield(outcome)  # Others may be waiting for it too.
            self._counts["served"] += isinstance(blob, bytes) and asker != str(self.rank)
            yield msgpack.packb([digest, blob])

    def _seek(self, digest: str, holder: int, batches: dict[int, dict[str, int]]) -> _Outcome:
        outcome: _Outcome = asyncio.get_running_loop().create_future()
        hop = self.context.tree.next_hop(holder)
        from_above = hop == self.context.tree.parent_rank
        if (blob := self._cache.get(digest)) is not None:
            outcome.set_result(blob)
        elif hop == self.rank or (from_above and holder != 0):
            outcome.set_result(f"rank {holder} does not hold {brief(digest)}, or is offline")
        elif (digest, from_above) in self._arriving:
            return self._arriving[digest, from_above]
        else:
            self._arriving[digest, from_above] = outcome
            batches.setdefault(hop, {})[digest] = holder
        return outcome

    async def _pull(self, hop: int, batch: dict[str, int]) -> None:
        from_above, due = hop < self.rank, set(batch)
        problem = f"rank {hop} left it out"
        self._counts["requests"] += 1
        try:
            async with self.context.client.call_stream(Fetch(batch), rank=hop) as responses:
                async for response in responses:
                    digest, blob = msgpack.unpackb(response)
                    outcome = self._accept(hop, digest, blob)
                    due.remove(digest)
                    self._arriving.pop((digest, from_above)).set_result(outcome)
        except (OSError, ValueError, TypeError, KeyError) as error:
            problem = f"cannot fetch it from rank {hop}: {describe(error)}"
        finally:
            for digest in due:
                self._arriving.pop((digest, from_above)).set_result(problem)

    def _accept(self, hop: int, digest: str, blob: object) -> bytes | str:
        if not isinstance(blob, bytes):
            return str(blob)
        self._received[str(hop)] += 1
        if digest_of(blob) != digest:
            self._counts["refused"] += 1
            self.log.warning("refused a blob from rank %d that fails its digest %s", hop, digest)
            return f"the blob from rank {hop} fails its digest"
        self._cache.put(digest, blob)
        return blob

    @rpc("stats-get")
    def stats(self, request: Request) -> Json:
        return {
            "blobs": len(self._cache),
            "cached_bytes": self._cache.size_bytes,
            "max_bytes": self._cache.max_bytes,
            "received": dict(self._received),
        } | {name: self._counts[name] for name in ("requests", "served", "refused")}
