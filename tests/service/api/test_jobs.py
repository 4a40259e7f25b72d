from tests.web import maze


def test_a_job_crawls_a_site_and_counts_its_pages(client, web):
    site = web.site(maze(30))
    job = client.wait_for(client.create(site.url()))
    assert job["counts"] == {"fetched": 30, "redirected": 0, "failed": 0, "waiting": 0}
    assert (job["name"], job["owner"], job["error"]) == (site.host, client.id, None)
    assert job["ended_at"] > job["created_at"]
    assert client.items("/jobs") == [job]
    assert not site.repeats()
