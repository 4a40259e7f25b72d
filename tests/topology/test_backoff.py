from topology.backoff import backoff_s


def test_the_pause_grows_to_its_limit_and_stays_there():
    assert [backoff_s(retries, 1, 5) for retries in (0, 1, 2, 3, 10**6)] == [1, 2, 4, 5, 5]
    assert backoff_s(2, 1, 100, factor=3) == 9
    assert backoff_s(10**6, 0, 5) == 0
