"""Digests of the settings that the workers of a cluster should share, by which they compare."""

from flux.catalogue import declarations_of
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.crawling.settings_digests import settings_digest

# Keys that begin so say where a machine finds things, how large it is, or how long it runs.
_PER_MACHINE = (
    *(
        "crawl.dir",
        "crawl.parse",
        "crawl.writer.",
        "crawl.max.run.",
        "crawl.max.inactive.",
        "metrics.",
    ),
    *("topology.kafka.", "topology.worker", "topology.drain."),
    *("urlfrontier.address", "urlfrontier.fallback.", "urlfrontier.host", "urlfrontier.port"),
    *("urlfrontier.tls.", "urlfrontier.idle."),
    *("fetcher.threads.number", "fetcher.max.bytes.", "fetcher.max.pages.", "parser.memory."),
    *("http.dns.", "http.pool.", "http.proxy", "http.tls.ca.", "ftp.proxy", "ftps.ca."),
    *("render.browser.", "render.concurrency", "render.memory."),
)


def fingerprint(document: FluxDocument, saved: SavedSettings) -> dict[str, str]:
    """A digest for each setting that is not at its default, and of the filter files that it names.

    Secrets are left out, since a digest of a weak password would give it away.
    """
    secrets = [setting.key for setting in saved.settings if setting.secret]
    declarations = declarations_of([type(node.sample) for node in build(document).nodes])
    digests = {
        declared.key: settings_digest(document, [declared])
        for declared in declarations
        if any(map(declared.matches, document.config))
        and not (declared.secret or any(map(declared.matches, secrets)))
        and not declared.key.startswith(_PER_MACHINE)
    }
    default = settings_digest(document, [])
    return {key: digest for key, digest in digests.items() if digest != default}
