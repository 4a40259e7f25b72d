import pytest

from crawlkit.ack_notes import AckNote
from crawlkit.records import Status


@pytest.mark.parametrize(
    ("note", "text"),
    [
        (AckNote(Status.FETCHED, 1234), "FETCHED 1234"),
        (AckNote(Status.FETCH_ERROR, 0), "FETCH_ERROR 0"),
        (AckNote(Status.ERROR), "ERROR"),
        (AckNote(), "postponed"),
        (AckNote(replay_at=1798873200.25), "again 1798873200.25"),
    ],
)
def test_a_note_has_the_text_that_workers_and_users_spouts_expect(note, text):
    assert note.to_text() == text
    assert AckNote.from_text(text) == note


def test_no_note_differs_from_a_note_of_a_users_own():
    assert AckNote.from_text("") is None
    assert AckNote.from_text("stored twice") == AckNote.from_text("again later") == AckNote()
