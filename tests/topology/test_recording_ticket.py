import pytest

from topology import Failure
from topology.testing import RecordingTicket


def test_a_parked_ticket_can_be_acked_only_after_its_release():
    ticket = RecordingTicket()
    ticket.when_last(lambda: ticket.ack("done"))
    assert ticket.parked
    with pytest.raises(RuntimeError):
        ticket.ack()
    ticket.release()
    assert (ticket.parked, ticket.acked, ticket.note) == (False, True, "done")


async def test_finished_waits_for_an_ack_or_a_failure_until_the_deadline():
    ticket = RecordingTicket(timeout_s=0.01)
    with pytest.raises(TimeoutError):
        await ticket.finished()
    ticket.fail("outage", own_fault=False)
    await ticket.finished()
    assert ticket.failure == Failure("outage", own_fault=False)
