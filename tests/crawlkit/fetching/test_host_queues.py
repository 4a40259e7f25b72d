from types import SimpleNamespace

from crawlkit.fetching.host_queues import COLD_TURN, ContextSlot, HostQueues
from crawlkit.fetching.politeness import HostPace, PolitenessSettings


def test_hosts_with_an_open_connection_go_first_but_leave_turns_to_the_others():
    hosts, now = HostQueues(lambda _key: HostPace(0)), 100
    for kind, last_end in (("cold", 0), ("warm", now - 1)):
        for number in range(2 * COLD_TURN):
            host = hosts[f"{kind} {number}"]
            host.pace.last_end = last_end
            host.join(SimpleNamespace(slot=ContextSlot(PolitenessSettings(), 1, 0)), 0)
            hosts.schedule(host, now)

    order = []
    while host := hosts.next_ready(now):
        hosts.count_turn()
        order.append(host.key.split()[0])

    assert order[: 2 * COLD_TURN] == (["warm"] * (COLD_TURN - 1) + ["cold"]) * 2
    assert (len(order), hosts.wake_at()) == (4 * COLD_TURN, None)
