from fluxres.modules.content.cache import Cache


def kept(cache):
    return "".join(digest for digest in "abcd" if cache.get(digest) is not None)


def test_the_least_recently_used_go_first():
    cache = Cache(max_bytes=30)
    for digest in "abcc":
        cache.put(digest, bytes(10))
    cache.get("a")
    cache.put("d", bytes(10))
    assert (kept(cache), cache.size_bytes) == ("acd", 30)


def test_a_blob_that_cannot_fit_pushes_nothing_out():
    cache = Cache(max_bytes=30)
    cache.put("a", bytes(10))
    cache.put("b", bytes(31))
    assert (kept(cache), cache.size_bytes) == ("a", 10)


def test_a_held_blob_stays_until_its_last_holder_lets_go():
    cache = Cache(max_bytes=10)
    cache.put("a", bytes(10))
    cache.hold("a", bytes(10))
    cache.hold("a", bytes(10))
    cache.release("a")
    cache.put("b", bytes(10))
    assert (kept(cache), cache.size_bytes) == ("ab", 10)
    cache.release("a")
    cache.put("c", bytes(10))
    assert (kept(cache), cache.size_bytes) == ("c", 10)
