"""Sitemaps as test data."""

from tests.web import Reply

NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"


def urlset(*urls, root="urlset", tag="url"):
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>\n" for url in urls)
    head = f'<?xml version="1.0" encoding="UTF-8"?>\n<{root} xmlns="{NAMESPACE}">'
    return f"{head}{entries}</{root}>".encode()


def index(*urls):
    return urlset(*urls, root="sitemapindex", tag="sitemap")


def xml(body, **headers):
    return Reply(body, content_type="application/xml", headers=headers)
