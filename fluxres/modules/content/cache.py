"""Blobs by digest. The least recently used go first, and those that are held stay."""

import hashlib
from collections import Counter, OrderedDict

MAX_CACHE_BYTES = 64 * 2**20


def digest_of(blob: bytes) -> str:
    return "sha256-" + hashlib.sha256(blob).hexdigest()


class Cache:
    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.max_bytes, self.size_bytes = max_bytes, 0  # Held blobs are not counted.
        self._loose: OrderedDict[str, bytes] = OrderedDict()
        self._held: dict[str, bytes] = {}
        self._holders: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._loose) + len(self._held)

    def get(self, digest: str) -> bytes | None:
        if digest in self._loose:
            self._loose.move_to_end(digest)
        return self._loose.get(digest, self._held.get(digest))

    def put(self, digest: str, blob: bytes) -> None:
        if self.get(digest) is None and len(blob) <= self.max_bytes:
            self._loose[digest] = blob
            self.size_bytes += len(blob)
        while self.size_bytes > self.max_bytes:
            self.size_bytes -= len(self._loose.popitem(last=False)[1])

    def hold(self, digest: str, blob: bytes) -> None:
        self.size_bytes -= len(self._loose.pop(digest, b""))
        self._held[digest] = blob
        self._holders[digest] += 1

    def release(self, digest: str) -> None:
        self._holders[digest] -= 1
        if not self._holders[digest]:
            del self._holders[digest]
            self.put(digest, self._held.pop(digest))
