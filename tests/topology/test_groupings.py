from collections import Counter

import pytest

from topology.groupings import stable_task


@pytest.mark.parametrize("tasks", [2, 3, 8, 16])
def test_look_alike_keys_spread_evenly(tasks):
    shares = Counter(stable_task(f"host{n}.example.com", tasks) for n in range(500 * tasks))
    assert sorted(shares) == list(range(tasks))
    assert all(400 < share < 600 for share in shares.values())
