"""Jobs with requisites each keep an archive that is whole by itself."""

import random

from tests.command import fluxcrawl
from tests.crawlstore.warc.archives import records_in
from tests.service.serving import Service
from tests.web import Reply, page, robots

FILM = random.Random(1).randbytes(50_000)


def test_each_job_archives_its_own_requisites(site, tmp_path):
    cdn = site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /closed"),
            "/s.css": Reply("p { background: url(closed.gif) }" * 50, content_type="text/css"),
            "/v.mp4": Reply(FILM, content_type="video/mp4"),
        }
    )
    needs = f"<base href={cdn.url()}><link rel=stylesheet href=s.css><video src=v.mp4></video>"
    front = site({"/": page("/further", body=needs + "<img src=ad.gif>")})
    config = {"crawl.requisites": True, "http.content.limit": 10_000}
    config["filters.requisites"] = {"not": {"pattern": "/ad"}}
    login = {"http.basicauth.user": "ann", "http.credentials.allow.insecure": True}
    with Service(tmp_path / "service", config=config) as service:
        client = service.new_client()
        for own in (login, {"filters.requisites": {"pattern": "."}}):
            job = client.create(front.url(), config={"crawl.max.pages": 1, **own})
            client.wait_for(job)
            rows, folder = client.export(job), service.directory / "jobs" / job

            fluxcrawl("export", folder, "--mirror", tmp_path / job)

            assert rows[cdn.url("/closed.gif")]["error"] == "denied by robots.txt"
            assert next(tmp_path.glob(f"{job}/*/v.mp4")).read_bytes() == FILM
            assert "revisit" not in [record.kind for record in records_in(folder / "warc")]
    assert set(cdn.paths) == {"/s.css", "/v.mp4"}
    assert not any("Authorization" in hit.headers for hit in cdn.hits)
