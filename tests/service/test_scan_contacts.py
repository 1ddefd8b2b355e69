import pytest

from clutterlib.service.messages import Contact, RefusedError, TrackRow
from clutterlib.service.scan_contacts import contact_page, contact_view, track_page
from clutterlib.storage import schemas
from clutterlib.storage.scan_folder import TRACKS, ScanFolder, read_table
from tests.report.linked_folders import Thing, link, scanned_folder

NAMES = ("a.npy", "b.npy")
THINGS = [Thing(3, expected_false=0.007), Thing(9, end_s=20, expected_false=1e-5), Thing(15, expected_false=1e-3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return link(scanned_folder(tmp_path_factory.mktemp("contacts"), NAMES), NAMES, THINGS)


def test_replies_have_the_columns_of_the_tables():
    assert set(Contact.model_fields) == {*schemas.CONTACTS.names, "time_unit"}
    assert set(TrackRow.model_fields) == set(schemas.TRACKS.names) - {"plot"}


def test_contacts_are_ranked_and_counted_for_the_whole_archive(folder):
    page = contact_page(folder, offset=1, limit=5)
    assert (page.found, page.total, [contact.contact for contact in page.contacts]) == (2, 3, [3, 1])
    assert page.contacts[0].page == f"pages/{folder.file('pages', 'a.npy').name}#contact-3"


@pytest.mark.parametrize("contact", [None, 2])
@pytest.mark.parametrize("limit", [3, 16])
def test_pages_of_tracks_join_into_the_table(folder, contact, limit):
    stored = read_table(folder.path / TRACKS).drop_columns("plot").to_pylist()
    wanted = [row for row in stored if contact in (None, row["contact"])]
    pages = [track_page(folder, contact, offset, limit) for offset in range(0, len(stored) + limit, limit)]
    assert [row.model_dump() for page in pages for row in page.tracks] == wanted
    assert {page.total for page in pages} == {len(wanted)}


def test_an_unknown_contact_is_refused(folder):
    with pytest.raises(RefusedError, match="no contact 4"):
        track_page(folder, 4, 0, 1)


def test_a_scan_that_has_not_linked_says_so_and_gives_no_empty_list(tmp_path):
    queued = ScanFolder(tmp_path / "absent")
    contacts, tracks = contact_page(queued, 0, 1), track_page(queued, 1, 0, 1)
    assert {contacts.contacts, contacts.found, contacts.total, tracks.tracks, contact_view(queued)["contacts"]} == {
        None
    }
    assert "not been linked" in contacts.note
