"""Keeps credentials that name no hosts to the seeds of one site."""

from collections.abc import Iterable

from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.urls import FILE_HOST, domain_of


class SeveralSitesError(Exception):
    """The message names two of the sites, and the setting that says which gets the credentials."""


class SeedSites:
    """A site is a registered domain. Give `add` the hosts of earlier runs' seeds too."""

    def __init__(self, settings: CredentialSettings) -> None:
        self.is_limited = settings.follow_seeds
        self._site = ""

    def add(self, hosts: Iterable[str]) -> None:
        """Raises `SeveralSitesError` at the first host of a second site."""
        if not self.is_limited:
            return
        for site in (domain_of(host) for host in hosts if host != FILE_HOST):
            self._site = self._site or site
            if site != self._site:
                raise SeveralSitesError(
                    f"the crawl has credentials, and seeds on several sites ({self._site} and "
                    f"{site}). Say in http.credentials.hosts which hosts may get them."
                )
