"""Hashes groups of settings, so that a folder can tell when they have changed."""

import contextlib
import hashlib
from collections.abc import Iterable
from dataclasses import replace

from crawlkit.discovery.settings import FeedSettings, SitemapSettings
from crawlkit.links.policy import LinkSettings
from crawlkit.parsing.settings import ParserSettings
from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.protocols.http.settings import AgentSettings
from flux.loading.document import FluxDocument
from flux.loading.filter_files import filter_files
from topology.settings import Declaration, Settings, SettingsError


def link_digest(document: FluxDocument) -> str:
    """It changes with the settings by which links are judged."""
    return settings_digest(document, _declared([LinkSettings]))


def parser_digest(document: FluxDocument) -> str:
    """It changes with the settings by which pages are read."""
    # Discovery takes robots.txt, which is not archived.
    of_requests = _declared([AgentSettings, CredentialSettings])
    unrelated = {
        "sitemap.discovery",
        "sitemap.guess",
        "urlfilters.config.file",  # A change to it is a matter of links, and they are judged again.
        *(declaration.key for declaration in of_requests),
    }
    declared = _declared([ParserSettings, SitemapSettings, FeedSettings])
    return settings_digest(document, [each for each in declared if each.key not in unrelated])


def _declared(groups: Iterable[type[Settings]]) -> list[Declaration]:
    by_key = {
        declaration.key: declaration
        for group in groups
        for declaration in group.declarations()
        if not declaration.secret
    }
    return [by_key[key] for key in sorted(by_key)]


def settings_digest(document: FluxDocument, keys: list[Declaration]) -> str:
    """A hash of the settings that are not at their defaults, and of the files that they name."""
    digest, config = hashlib.sha256(), document.config
    given = [key for key in keys if any(map(key.matches, config))]
    for key in given:
        with contextlib.suppress(SettingsError):  # Only an earlier release's value can be bad.
            if (value := key.value_in(config)) != key.default:
                digest.update(ascii((key.key, value)).encode())
    entries = [entry for entry in document.entries if any(key.matches(entry.key) for key in given)]
    for _, file in sorted(filter_files(replace(document, entries=entries, members={})).items()):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:20]
