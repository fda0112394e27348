"""The `content` service, which carries blobs between ranks by their digests."""

from fluxres.wire.typed import Rpc

MAX_BLOBS_PER_FETCH = 256


class Fetch(Rpc[bytes]):
    """Each response is msgpack of a digest and its blob, or else the text of an error."""

    topic = "content.fetch"
    blobs: dict[str, int]  # The rank that holds each digest.
