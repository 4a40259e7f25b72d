import pytest

from crawlstore.database import StoreError, open_for_writing, reading


def test_an_older_format_is_not_relabelled_without_an_upgrade(tmp_path):
    path = tmp_path / "store.sqlite"
    open_for_writing(path, "CREATE TABLE IF NOT EXISTS a (x);", 1, sync=False).close()

    with pytest.raises(StoreError, match="has format 1"):
        open_for_writing(path, "CREATE TABLE IF NOT EXISTS a (x, y);", 2, sync=False)

    with reading(path, 1) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (1,)
