"""No secret lies in a service's files, and a missing or wrong key changes nothing."""

import base64
import contextlib
import gzip
import json
import shutil
import sqlite3

import pytest

from crawlstore.database import StoreError
from fluxcrawl.errors import UsageError
from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.download_links import SigningKey
from fluxcrawl.service.state.sqlite import SqliteStateStore
from tests.command import ROOT, fluxcrawl, free_port
from tests.service.serving import Service
from tests.service.test_state_store import Note
from tests.web import flat_site, page

VARIABLE = "FLUXCRAWL_SECRET_KEY"


def files_with(folder, *secrets):
    found = []
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            content = path.read_bytes()
            found += [(path.name, secret) for secret in secrets if secret.encode() in content]
    return found


@contextlib.asynccontextmanager
async def opened(folder, config=None):
    store = make_state_store("test", {"crawl.dir": str(folder)} | (config or {}))
    await store.open()
    try:
        yield store
    finally:
        await store.close()


def test_a_jobs_secrets_are_in_no_file_and_still_work_after_a_kill(tmp_path, web):
    site, public = web.site(flat_site(1)), web.site(flat_site(1))
    public.pages["/"].headers["Set-Cookie"] = "session=cookie-from-a-site"
    config = {
        "http.basicauth.user": "reader",
        "http.basicauth.password": "password-of-a-job",
        "http.custom.headers": ["X-Api-Key=header-of-a-job"],
        "http.custom.cookies": ["sid=cookie-of-a-job"],
        "http.credentials.allow.insecure": True,
    }
    proxied = {"http.proxy": f"http://me:password-of-a-proxy@127.0.0.1:{free_port()}"}
    with Service(tmp_path) as service:
        api = service.api
        api.wait_for(job := api.create(site.url(), config=config))
        api.wait_for(api.create(public.url()))
        api.call("DELETE", f"/jobs/{api.create(site.url(), config=proxied)}")
        api.call("PUT", "/me/notification", json={"callback": public.url("/token-of-a-hook")})
        secret = api.call("GET", "/me/callback-secret")
    login = base64.b64encode(b"reader:password-of-a-job").decode()

    assert files_with(tmp_path, job)
    assert not files_with(tmp_path, "-of-a-", "cookie-from-a-site", '"secret"', login)
    archived = b"".join(gzip.decompress(path.read_bytes()) for path in tmp_path.rglob("*.warc.gz*"))
    assert site.url("/p0").encode() in archived
    assert b"-of-a-" not in archived and login.encode() not in archived
    assert (tmp_path / "secret.key").stat().st_mode & 0o777 == 0o600

    (tmp_path / "secret.key").rename(tmp_path / "moved")
    refused = fluxcrawl("serve", "--dir", tmp_path, "--address", free_port(), expect=2)
    assert "secret key is missing" in refused.stderr
    assert not (tmp_path / "secret.key").exists()
    assert "with secret.key in it reveals jobs' passwords" in service.log
    assert f"`fluxcrawl export` still reads each folder in {tmp_path / 'jobs'}" in refused.stderr
    assert site.url("/p0") in fluxcrawl("export", tmp_path / "jobs" / job).stdout

    # To start afresh in the same folder would sweep away all results, as those of no job.
    (tmp_path / "service.sqlite").rename(tmp_path / "aside")
    refused = fluxcrawl("serve", "--dir", tmp_path, "--address", free_port(), expect=2)
    assert "a new service would delete the results" in refused.stderr
    (tmp_path / "aside").rename(tmp_path / "service.sqlite")

    with Service(tmp_path, env={VARIABLE: (tmp_path / "moved").read_text()}) as service:
        assert service.api.call("GET", "/me/callback-secret") == secret
        service.api.call("POST", f"/jobs/{job}/seeds", json={"seeds": [site.url("/later")]})
        service.api.wait_for(job)
    [later] = [hit for hit in site.hits if hit.path == "/later"]
    assert later.headers["Authorization"] == f"Basic {login}"


def use_a_login_in_every_way(client, web):
    """Tries, creates, changes, reruns and downloads a job whose secrets all have `-of-a-`."""
    form = '<form method="post" action="/in"><input name="user"><input name="pw" type="password">'
    site = web.site(flat_site(1) | {"/login": page(body=form), "/in": page(body="Log out")})
    site.pages["/in"].headers["Set-Cookie"] = "session=cookie-of-a-login"
    login = {"url": site.url("/login"), "fields": {"user": "me", "pw": "password-of-a-form"}}
    config = {
        "http.login": login,
        "http.custom.headers": ["X-Api-Key=header-of-a-job"],
        "http.credentials.allow.insecure": True,
        "content.markdown": True,
    }
    titles = {"extractors": {"titles": {"fields": {"title": "//title"}}}}
    spec = {"seeds": [site.url()], "config": config}
    answers = [client.call("POST", "/jobs/try", json=spec | titles)]
    assert answers[0]["extractors"][0]["total"] == 1

    job = client.call("POST", "/jobs", json=spec, headers={"Idempotency-Key": "once"})["id"]
    client.wait_for(job)
    seeds = f"{site.url('/p0')}\nhttp://me:pw-of-a-seed@a.test/\nme:pw-of-a-bare-seed@a.test/"
    text = {"content": seeds, "headers": {"Content-Type": "text/plain"}}
    answers.append(client.call("POST", f"/jobs/{job}/seeds", **text))
    assert answers[-1]["skipped_count"] == 2
    answers.append(client.call("PATCH", f"/jobs/{job}", json=titles))
    again = client.call("POST", f"/jobs/{job}/rerun")["id"]
    answers += [client.wait_for(job), client.wait_for(again), client.items(f"/jobs/{again}/seeds")]
    for path in ("skipped-seeds", "export", "export?format=report", "export?format=markdown"):
        answers.append(client.get(f"/jobs/{job}/{path}").raise_for_status().content)

    assert "-of-a-" not in repr(answers)
    with_session = [hit for hit in site.hits if "of-a-login" in hit.headers.get("Cookie", "")]
    assert len(with_session) >= 5  # One of the trial, and two of each job.


def test_no_use_of_a_job_leaves_its_login_in_a_file_a_log_or_an_answer(tmp_path, web):
    with Service(tmp_path) as service:
        use_a_login_in_every_way(service.new_client(), web)

    assert "-of-a-" not in service.log
    assert not files_with(tmp_path, "-of-a-")
    archived = b"".join(gzip.decompress(path.read_bytes()) for path in tmp_path.rglob("*.warc.gz*"))
    assert b"/p0" in archived and b"-of-a-" not in archived


async def test_what_a_node_of_format_1_writes_late_is_encrypted_at_the_next_start(tmp_path):
    async with opened(tmp_path) as store:
        await store._write("note", "late", b'{"id": "late", "text": "written-late"}')
    assert files_with(tmp_path, "written-late")

    async with opened(tmp_path) as store:
        assert not files_with(tmp_path, "written-late")
        assert store.get(Note, "late").text == "written-late"


async def test_a_wrong_or_short_key_is_refused_and_the_right_one_still_works(tmp_path, monkeypatch):
    folder, config = tmp_path / "service", {"service.encryption.key.file": str(tmp_path / "key")}
    folder.mkdir()
    async with opened(folder, config) as store:
        await store.put(Note(id="a"))
    key = (tmp_path / "key").read_text().strip()
    assert not files_with(folder, key)

    for text, words in ("x" * 32, f"{VARIABLE} is not this service's"), ("short", "32 characters"):
        monkeypatch.setenv(VARIABLE, text)
        with pytest.raises(UsageError, match=words):
            await opened(folder, config).__aenter__()

    monkeypatch.delenv(VARIABLE)
    (tmp_path / "key").write_text(f"\ufeff{key}\r\n", encoding="utf-8")
    async with opened(folder, config) as store:
        assert store.all(Note) == {"a": Note(id="a")}


async def test_an_entry_that_was_changed_is_named(tmp_path):
    async with opened(tmp_path) as store:
        await store.put(Note(id="a"))
    with contextlib.closing(sqlite3.connect(tmp_path / "service.sqlite")) as sql, sql:
        sql.execute("UPDATE entries SET id = 'b' WHERE kind = 'note'")

    async with opened(tmp_path) as store:
        with pytest.raises(StoreError, match="note/b is damaged"):
            store.all(Note)


@pytest.mark.parametrize("interrupted_at", ["never", "a write", "the erasure"])
async def test_plain_text_of_format_1_leaves_the_file_and_its_log(
    tmp_path, monkeypatch, interrupted_at
):
    old, folder = tmp_path / "old", tmp_path / "service"
    old.mkdir()
    shutil.copy(ROOT / "tests/releases/0.1.0/service/service.sqlite", old)
    with contextlib.closing(sqlite3.connect(old / "service.sqlite", isolation_level=None)) as sql:

        def put(kind, name, **fields):
            body = json.dumps({"id": name, **fields}).encode()
            sql.execute("REPLACE INTO entries VALUES (NULL, ?, ?, 0, ?)", (kind, name, body))

        sql.execute("PRAGMA secure_delete = OFF")
        put("note", "deleted", text="in-free-pages " * 9000)
        sql.execute("DELETE FROM entries WHERE id = 'deleted'")
        sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        put("note", "kept", text="in-the-log")
        put("note", "kept", text="in-a-row")
        put("signing-key", "1", secret=(signing := base64.b64encode(b"s" * 32).decode()))
        shutil.copytree(old, folder)  # As a kill leaves it.
    secrets = "in-free-pages", "in-the-log", "in-a-row", signing
    assert {secret for _, secret in files_with(folder, *secrets)} == set(secrets)

    write = SqliteStateStore._write

    async def write_up_to_the_note(store, kind, *rest):
        await write(store, kind, *rest)
        if kind == "note":  # The signing key comes after it.
            raise ZeroDivisionError

    if interrupted_at != "never":
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            if interrupted_at == "a write":
                patched.setattr(SqliteStateStore, "_write", write_up_to_the_note)
            else:
                patched.setattr(SqliteStateStore, "_erase_old_versions", lambda _: 1 / 0)
            await opened(folder).__aenter__()
    async with opened(folder) as store:
        assert not files_with(folder, *secrets)
        assert store.all(Note) == {"kept": Note(id="kept", text="in-a-row")}
        assert store.get(SigningKey, "1").secret == b"s" * 32
