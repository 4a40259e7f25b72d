from topology.lru import LruCache, SizedLruCache


def test_the_least_recently_used_entry_goes_and_a_plain_get_is_no_use():
    evicted = []
    cache = LruCache(2, evicted.append)
    cache.put("a", 1)
    cache.put("b", 2)
    assert (cache.use("a"), cache.get("b"), cache.use("missing")) == (1, 2, None)
    assert cache.put("c", 3) == 3
    assert (list(cache), evicted) == (["a", "c"], ["b"])


def test_a_replaced_or_removed_entry_gives_its_bytes_back():
    cache = SizedLruCache(10)
    cache.put("a", 1, 6)
    cache.put("a", 2, 6)
    cache.put("b", 3, 4)
    assert cache.use("a") == 2
    cache.put("c", 4, 4)
    assert (cache.pop("b"), cache.pop("a")) == (None, 2)
    cache.put("d", 5, 6)
    assert (cache.use("c"), cache.use("d")) == (4, 5)
    cache.put("huge", 6, 11)
    assert not cache
